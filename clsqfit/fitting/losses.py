"""Robust losses, by the weight ψ(u)/u that each gives a scaled residual u, and by ψ′(u)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clsqfit.arrays import Floats

# These give 95% efficiency on normal errors.
_HUBER = 1.345
_TUKEY = 4.685


class Loss(NamedTuple):
    weight: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]


def _tukey_share(u: Floats) -> Floats:
    return np.square(np.minimum(np.abs(u) / _TUKEY, 1))


LOSSES = {
    "huber": Loss(
        weight=lambda u: _HUBER / np.maximum(np.abs(u), _HUBER),
        slope=lambda u: np.where(np.abs(u) <= _HUBER, 1.0, 0.0),
    ),
    "tukey": Loss(
        weight=lambda u: np.square(1 - _tukey_share(u)),
        slope=lambda u: (1 - _tukey_share(u)) * (1 - 5 * _tukey_share(u)),
    ),
}
