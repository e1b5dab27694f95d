"""Predictions with intervals for each row of a file, written as CSV."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from six_terms import design

curve = json.loads(Path(sys.argv[1]).read_text())["curve"]
frame = pd.read_csv(sys.argv[2]).rename(columns={"y": "y_input"})
terms, t = design(frame["x"].to_numpy()), stats.t.ppf(0.975, curve["dof"])
y = terms @ curve["z"]
error = curve["scale"] * np.linalg.norm(terms @ np.array(curve["root"]), axis=1)
new = np.hypot(error, curve["scatter"])
frame = frame.assign(y=y, std_error=error, ci_low=y - t * error, ci_high=y + t * error)
frame = frame.assign(pi_low=y - t * new, pi_high=y + t * new)
frame.assign(extrapolated=~frame["x"].between(*curve["extent"])).to_csv(sys.stdout, index=False)
