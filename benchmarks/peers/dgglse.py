"""pandas and LAPACK's constrained solver, on one file, a folder, or the groups of a file."""

import json
import sys
from pathlib import Path

import pandas as pd
from scipy.linalg.lapack import dgglse
from six_terms import ROWS, VALUES, design


def fit(frame):
    return dgglse(design(frame["x"].to_numpy()), ROWS, frame["y"].to_numpy(), VALUES)[3].tolist()


path, options = Path(sys.argv[1]), json.loads(sys.argv[2]) if sys.argv[2:] else {}
if path.is_dir():
    print([fit(pd.read_csv(file)) for file in sorted(path.iterdir())])
elif by := options.pop("by", None):
    print([fit(group) for _, group in pd.read_csv(path).groupby(by, sort=False)])
else:
    frame = pd.read_csv(path, **options).dropna()
    if "parse_dates" in options:
        frame["x"] = (frame["x"] - frame["x"].min()) / pd.Timedelta(days=1)
    print(fit(frame))
