"""The sine and the cosine of one angle, for the price of one tangent."""

import numpy as np

from clsqfit.arrays import Floats

_LONG = 4096  # On fewer angles, the further calls cost more than is saved.


def sine_and_cosine(angle: Floats, sine: Floats, cosine: Floats) -> None:
    """Write them in place. Each is within a few units of rounding of 1, and the sine within as few
    of its own size."""
    if np.size(angle) < _LONG:
        sine[:], cosine[:] = np.sin(angle), np.cos(angle)
        return
    # With t the tangent of half the angle and w = 2 / (1 + t²), they are t·w and w − 1.
    np.tan(np.multiply(angle, 0.5, out=sine), out=sine)
    np.square(sine, out=cosine)
    cosine += 1
    np.divide(2, cosine, out=cosine)
    sine *= cosine
    cosine -= 1
