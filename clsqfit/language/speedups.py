"""Sines, cosines and small powers of long arrays, for which numpy calls libm a number at a time.

They are most of the work of a large fit. These forms take half the time or less, and are right to
about one unit in the last place.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clsqfit.arrays import Floats

_LONG = 4096
_STEPS = 2**13  # round the circle
# One step, as a part with few bits, whose multiples are exact, and the rest (Cody and Waite).
_STEP = float(np.float32(math.tau)) / _STEPS
_STEP_REST = (math.tau - _STEP * _STEPS + 2.4492935982947064e-16) / _STEPS
_LARGEST_ANGLE = 1e5
_LARGEST_EXPONENT = 4


def _is_long(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.size >= _LONG


def _is_within_reach(angle: Any) -> bool:
    return _is_long(angle) and angle.min() > -_LARGEST_ANGLE and angle.max() < _LARGEST_ANGLE


def sin(angle: Any) -> Any:
    return _rotated(angle, 0) if _is_within_reach(angle) else np.sin(angle)


def cos(angle: Any) -> Any:
    return _rotated(angle, _STEPS // 4) if _is_within_reach(angle) else np.cos(angle)


@cache
def _sines() -> Floats:
    """At each step of two turns."""
    main, rest = np.outer([_STEP, _STEP_REST], np.arange(_STEPS // 4))
    quarter = np.sin(main) + (np.cos(main) - np.sin(main) * rest / 2) * rest
    half = np.concatenate([quarter, [1.0], quarter[:0:-1]])
    return np.concatenate([half, -half, half, -half])


def _rotated(angle: Floats, lead: int) -> Floats:
    """The sine, `lead` steps on: Taylor's series to the fourth power, about the nearest step."""
    steps = np.rint(angle * (_STEPS / math.tau))
    places: NDArray[np.intp] = steps.astype(np.intp)
    places &= _STEPS - 1
    sine, cosine = _sines()[lead:].take(places), _sines()[lead + _STEPS // 4 :].take(places)
    rest = angle - steps * _STEP
    steps *= _STEP_REST
    rest -= steps
    # In Horner's form, and in place.
    total: Floats = sine * rest
    total *= 1 / 4
    total -= cosine
    total *= rest
    total *= 1 / 3
    total -= sine
    total *= rest
    total *= 1 / 2
    total += cosine
    total *= rest
    total += sine
    return total


def power(base: Any, exponent: Any) -> Any:
    is_small = _is_long(base) and np.ndim(exponent) == 0 and 1 < exponent <= _LARGEST_EXPONENT
    if not is_small or exponent % 0.5:
        return base**exponent
    product = base * np.sqrt(base) if exponent % 1 else base
    for _ in range(int(exponent) - 1):
        product = product * base
    return product
