"""statsmodels' RLM with Huber's loss."""

import sys

import pandas as pd
import statsmodels.api as sm
from six_terms import design

x, y = pd.read_csv(sys.argv[1]).to_numpy().T
# By default it stops when the deviance changes by 1e-8, which on many rows takes needless rounds.
stop = {"conv": "coefs", "tol": 1e-7} if sys.argv[2:] == ["tuned"] else {}
print(sm.RLM(y, design(x), sm.robust.norms.HuberT()).fit(**stop).params.tolist())
