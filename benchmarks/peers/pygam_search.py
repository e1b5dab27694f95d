"""pyGAM's search for the strength of smoothing."""

import sys
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
from pygam import LinearGAM, s

x, y = pd.read_csv(sys.argv[1]).to_numpy().T
# A linear model needs one round, and pyGAM would take another to confirm it.
with redirect_stdout(None):
    model = LinearGAM(s(0, n_splines=44), max_iter=1).gridsearch(x[:, None], y, progress=False)
print([float(np.sqrt(np.mean((model.predict(x[:, None]) - y) ** 2)))])
