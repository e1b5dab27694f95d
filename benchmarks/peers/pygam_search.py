"""pyGAM's search for the strength of smoothing."""

import sys

import numpy as np
import pandas as pd
from pygam import LinearGAM, s

x, y = pd.read_csv(sys.argv[1]).to_numpy().T
model = LinearGAM(s(0, n_splines=44)).gridsearch(x[:, None], y, progress=False)
print([float(np.sqrt(np.mean((model.predict(x[:, None]) - y) ** 2)))])
