"""statsmodels' RLM with Huber's loss."""

import sys

import pandas as pd
import statsmodels.api as sm
from six_terms import design

x, y = pd.read_csv(sys.argv[1]).to_numpy().T
print(sm.RLM(y, design(x), sm.robust.norms.HuberT()).fit().params.tolist())
