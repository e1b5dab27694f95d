# Gavin's example, for gavin.csv: six terms, a point to pass through and a flat start.
basis:
  - 1
  - x
  - sin(pi*x)
  - cos(pi*x)
  - exp(-x)
  - x^2.5
constraints:
  - y(5) = 11
  - y'(0) = 0
# Not in the paper: how well the curve predicts rows that it has not seen.
cv:
  folds: 5
