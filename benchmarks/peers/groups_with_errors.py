"""pandas and numpy for each group of a file, with standard errors and statistics as CSV."""

import sys

import numpy as np
import pandas as pd
from six_terms import ROWS, VALUES, design

START, DIRECTIONS = np.linalg.lstsq(ROWS, VALUES)[0], np.linalg.svd(ROWS)[2][len(ROWS) :].T


def fit(group):
    terms, y = design(group["x"].to_numpy()), group["y"].to_numpy()
    q, r = np.linalg.qr(terms @ DIRECTIONS)
    root = DIRECTIONS @ np.linalg.inv(r)
    a = START + root @ ((y - terms @ START) @ q)
    residuals = y - terms @ a
    sse = residuals @ residuals
    spread = np.sqrt(sse / (len(y) - len(r)))
    figures = [sse, spread, np.abs(residuals).max(), 1 - sse / np.sum((y - y.mean()) ** 2)]
    return [*a, *(spread * np.linalg.norm(root, axis=1)), *figures]


groups = pd.read_csv(sys.argv[1]).groupby(sys.argv[2], sort=False)
table = pd.DataFrame([fit(group) for _, group in groups])
table.to_csv("out/peer-summary.csv")
print(table.iloc[:, :6].to_numpy().tolist())
