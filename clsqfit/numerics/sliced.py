"""Products of a large matrix with vectors, to about 24 digits, at the speed of BLAS.

Each column is rounded to a grid of 28 bits, and the vector is cut into slices so short that their
products with it, and the sums of those, are exact in doubles (Ozaki, Ogita, Oishi and Rump). What
is left is 2⁻²⁸ of the whole, so plain doubles serve for it. The error is about 2⁻⁸⁰ of the largest
terms. It takes a tenth of the passes that `DoubleDouble` needs for its 2⁻¹⁰⁴ of each.
"""

from typing import NamedTuple

import numpy as np

from clsqfit.arrays import Floats
from clsqfit.numerics.doubledouble import DoubleDouble

_BITS = 28


class Sliced(NamedTuple):
    """An n × p matrix head + tail, which multiplies a DoubleDouble vector on either side."""

    head: Floats  # whole multiples of 2⁻²⁸ of each column's scale
    tail: Floats
    scales: Floats  # for each column, a power of two that is above all its entries

    @classmethod
    def of(cls, matrix: DoubleDouble | Floats) -> "Sliced":
        """The matrix's own arrays are used up."""
        tail = matrix.hi if isinstance(matrix, DoubleDouble) else matrix
        scales = _power_above(np.maximum(tail.max(axis=0), -tail.min(axis=0)))
        head = _on_grid(tail, scales * 2.0**-_BITS)
        tail -= head
        if isinstance(matrix, DoubleDouble):
            tail += matrix.lo
        return cls(head, tail, scales)

    def times(self, vector: DoubleDouble) -> DoubleDouble:
        """matrix·vector."""
        slices = _slices(vector, self.scales)
        return _total(slices @ self.head.T, self.tail @ vector.hi)

    def transpose_times(self, vector: DoubleDouble) -> DoubleDouble:
        """matrixᵀ·vector."""
        return _total(_slices(vector, 1.0) @ self.head, vector.hi @ self.tail)


def _slices(vector: DoubleDouble, scales: Floats | float) -> Floats:
    """Rows that add up to the vector. All but the last give exact products with the head."""
    bits = 53 - _BITS - (len(vector) - 1).bit_length()
    rest, found = vector.hi, []
    step = _power_above(np.abs(rest * scales).max()) / scales
    for _ in range(-(-_BITS // bits)):
        step = step * 2.0**-bits
        found.append(_on_grid(rest, step))
        rest = rest - found[-1]
    return np.array([*found, rest + vector.lo])


def _total(products: Floats, small: Floats) -> DoubleDouble:
    total = DoubleDouble(products[0])
    for each in (*products[1:-1], products[-1] + small):
        total += each
    return total


def _power_above(sizes: Floats) -> Floats:
    return np.asarray(np.ldexp(1.0, np.frexp(sizes)[1]))


def _on_grid(values: Floats, step: Floats) -> Floats:
    """The nearest multiples of a power of two. Adding so large a number rounds off the rest."""
    pivot = 1.5 * 2.0**52 * step
    rounded = values + pivot
    rounded -= pivot
    return rounded
