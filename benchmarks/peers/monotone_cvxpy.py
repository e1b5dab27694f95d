"""A spline whose slope is held non-negative on a grid, by cvxpy and Clarabel."""

import sys

import cvxpy
import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

x, y = pd.read_csv(sys.argv[1]).to_numpy().T
knots = np.pad(np.linspace(x.min(), x.max(), 32), 3, mode="edge")
slopes = BSpline(knots, np.eye(34), 3)(np.linspace(x.min(), x.max(), 1000), 1)
a = cvxpy.Variable(34)
objective = cvxpy.sum_squares(BSpline.design_matrix(x, knots, 3) @ a - y)
print([float(cvxpy.Problem(cvxpy.Minimize(objective), [slopes @ a >= 0]).solve("CLARABEL"))])
