"""The quickest script there is: a fast reader, and the KKT system on XᵀX."""

import sys

import numpy as np
from six_terms import ROWS, VALUES, design

if sys.argv[2] == "polars":
    import polars

    x, y = (column.to_numpy() for column in polars.read_csv(sys.argv[1]))
else:
    x, y = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1, unpack=True)
terms = design(x)
system = np.block([[2 * (terms.T @ terms), ROWS.T], [ROWS, np.zeros((2, 2))]])
print(np.linalg.solve(system, np.concatenate([2 * (y @ terms), VALUES]))[:6].tolist())
