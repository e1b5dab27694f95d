# For sinc.csv: 1, sin(x/2), cos(x/2), ..., cos(15x/2). Its 31 terms follow the noise.
basis: fourier(15, period=4*pi)
