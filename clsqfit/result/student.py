"""Student's t. SciPy is loaded on first use, since a plain table needs none of this."""

import math
from typing import Any

import numpy as np

from clsqfit.arrays import Floats


def _special() -> Any:
    import scipy.special

    return scipy.special


def critical_value(dof: float, tails: float) -> float:
    """The size that t exceeds with probability `tails`; NaN with no degrees of freedom."""
    return -float(_special().stdtrit(dof, tails / 2)) if dof > 0 else math.nan


def p_values(dof: float, t: Floats) -> Floats:
    return np.asarray(2 * _special().stdtr(dof, -np.abs(t))) if dof > 0 else np.full(len(t), np.nan)
