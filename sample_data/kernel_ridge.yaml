# For sinc.csv: the same kernels, with (K'K + 0.1 I) a = K'y.
basis: gauss(width=0.3)
regularization:
  ridge: 0.1
