# For sinc.csv: every pair of width and penalty, scored by 5-fold cross-validation.
basis: gauss(width=[0.03, 0.3, 3])
regularization:
  ridge: [1e-4, 0.1, 100]
cv:
  folds: 5
