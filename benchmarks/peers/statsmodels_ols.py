"""statsmodels for each file of a folder, with the constraints made a change of variables."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from six_terms import ROWS, VALUES, design
from statsmodels.regression.linear_model import OLS

START, DIRECTIONS = np.linalg.lstsq(ROWS, VALUES)[0], np.linalg.svd(ROWS)[2][len(ROWS) :].T


def fit(file):
    frame = pd.read_csv(file)
    terms = design(frame["x"].to_numpy())
    result = OLS(frame["y"].to_numpy() - terms @ START, terms @ DIRECTIONS).fit()
    covariance = DIRECTIONS @ result.cov_params() @ DIRECTIONS.T
    return (START + DIRECTIONS @ result.params).tolist(), np.sqrt(covariance.diagonal())


print([fit(file)[0] for file in sorted(Path(sys.argv[1]).iterdir())])
