"""A spline of many knots whose slope is held non-negative on a grid, all in sparse matrices."""

import sys

import cvxpy
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.interpolate import BSpline

x, y = pd.read_csv(sys.argv[1]).to_numpy().T
knots = np.pad(np.linspace(x.min(), x.max(), int(sys.argv[2]) + 2), 3, mode="edge")
count, grid = len(knots) - 4, np.linspace(x.min(), x.max(), int(sys.argv[3]))
rates = 3 / (knots[4:-1] - knots[1:-4])
differences = sparse.diags_array([-rates, rates], offsets=[0, 1], shape=(count - 1, count))
slopes = BSpline.design_matrix(grid, knots[1:-1], 2) @ differences
a = cvxpy.Variable(count)
terms = BSpline.design_matrix(x, knots, 3)
objective = cvxpy.sum_squares(terms @ a - y)
if sys.argv[4:] == ["normal"]:
    objective = cvxpy.quad_form(a, terms.T @ terms, assume_PSD=True) - 2 * (y @ terms) @ a + y @ y
print([float(cvxpy.Problem(cvxpy.Minimize(objective), [slopes @ a >= 0]).solve("CLARABEL"))])
