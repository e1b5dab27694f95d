# For turbine.csv: no power below the cut-in speed, then a rise, then flat at rated power.
x: wind
y: power
range: [0, 20]
basis: spline(9)
constraints:
  - y = 0 on [0, 3]
  - y' >= 0
  - y' = 0 on [13, 20]
regularization:
  smooth: auto
