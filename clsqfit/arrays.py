"""Names for the kinds of array that pass between stages."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Bools: TypeAlias = NDArray[np.bool_]
# Records, held as one array for each field.
Columns: TypeAlias = dict[str, NDArray[Any]]

EPS = 2.0**-52
GOLDEN = 0.6180339887498949  # Steps of this share of a range fall in with no period.
