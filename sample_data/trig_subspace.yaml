# For sinc.csv: the same 31 terms, with the coefficients projected onto the first 11.
basis: fourier(15, period=4*pi)
regularization:
  subspace: first(11)
