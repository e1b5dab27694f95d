# For mixture.csv: a spectrum as a mix of three pure ones. The shares are the coefficients.
y: sample
basis: columns(quartz..clay)
constraints:
  - a >= 0
  - sum(a) = 1
