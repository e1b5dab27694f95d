"""2,000 fits with standard errors from arrays in one process: by clsqfit, or by statsmodels."""

import sys

import numpy as np
from six_terms import ROWS, VALUES, design

random = np.random.default_rng(0)
sets = [(x := random.uniform(0, 5, 200), np.sin(x) + random.normal(size=200)) for _ in range(2000)]
if sys.argv[1] == "clsqfit":
    import clsqfit

    keys = {
        "basis": "1, x, sin(pi*x), cos(pi*x), exp(-x), x^2.5",
        "constraints": "y(5) = 11, dy(0) = 0",
    }
    print([list(clsqfit.fit({"x": x, "y": y}, **keys).estimates.values()) for x, y in sets])
else:
    import statsmodels.api as sm

    print([sm.GLM(y, design(x)).fit_constrained((ROWS, VALUES)).params.tolist() for x, y in sets])
