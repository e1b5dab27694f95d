"""Robust losses ρ(u) of a residual u in units of the scale.

Each is given by ψ(u)/u, the weight of a row in reweighted least squares, and by ψ′(u), which its
standard errors need. Here ψ = ρ′.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clsqfit.arrays import Floats

# These give 95% efficiency on normal errors.
_HUBER = 1.345
_TUKEY = 4.685
MAD_OF_NORMAL = 0.6745  # the median of |z| for a standard normal z


class Loss(NamedTuple):
    """ψ(u)/u and ψ′(u)."""

    weight: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    value: Callable[[Floats], Floats]  # 2ρ(u), which is u² near zero


class ScaledLoss(NamedTuple):
    """A loss with the scale that the residuals showed, as functions of the residuals."""

    loss: Loss
    scale: float

    def weight(self, residuals: Floats) -> Floats:
        return self.loss.weight(residuals / self.scale)

    def slope(self, residuals: Floats) -> Floats:
        return self.loss.slope(residuals / self.scale)

    def total(self, residuals: Floats) -> float:
        """What takes the place of the sum of squares."""
        return float(self.loss.value(residuals / self.scale).sum()) * self.scale**2


def robust_scale(residuals: Floats) -> float:
    """The median size, in units that make it the standard deviation of normal errors."""
    sizes = np.abs(residuals)
    sizes.sort()  # numpy sorts a long array sooner than it finds the median.
    return float(sizes[(len(sizes) - 1) // 2] + sizes[len(sizes) // 2]) / 2 / MAD_OF_NORMAL


def _tukey_share(u: Floats) -> Floats:
    return np.square(np.minimum(np.abs(u) / _TUKEY, 1))


LOSSES = {
    "huber": Loss(
        weight=lambda u: _HUBER / np.maximum(np.abs(u), _HUBER),
        slope=lambda u: np.where(np.abs(u) <= _HUBER, 1.0, 0.0),
        value=lambda u: np.where(np.abs(u) <= _HUBER, u * u, _HUBER * (2 * np.abs(u) - _HUBER)),
    ),
    "tukey": Loss(
        weight=lambda u: np.square(1 - _tukey_share(u)),
        slope=lambda u: (1 - _tukey_share(u)) * (1 - 5 * _tukey_share(u)),
        value=lambda u: _TUKEY**2 / 3 * (1 - (1 - _tukey_share(u)) ** 3),
    ),
}
