# For sinc.csv: a Gaussian kernel at every x, with no penalty.
basis: gauss(width=0.3)
regularization:
  ridge: 0 # the least-norm fit, since 50 such kernels are dependent to rounding
