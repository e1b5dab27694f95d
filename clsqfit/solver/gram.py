"""The triangle of a tall, wide block [X B] from XᵀX, where that loses almost nothing.

The Cholesky factor R of XᵀX is the R of a QR of X, and BLAS finds it several times sooner. But
squaring X squares its condition, so this serves only columns that are far from dependent. The last
two columns B, the ones and y, may lie in the span of X or near it, so they are never squared. Their
residuals E = B − X·Z are found from the rows, as in Björck's corrected seminormal equations.
"""

import numpy as np

from clsqfit.arrays import Floats
from clsqfit.numerics.triangular import upper_inverse

# The largest variance inflation factor, (XᵀX)⁻¹ⱼⱼ for columns of unit length. A QR's error grows as
# its root, and this way's as the factor itself, so the limit costs one digit.
_INFLATION = 100
_GLANCE = 16  # columns that are tried first, so that most unfit blocks cost next to nothing
_SQUARES = 1e-200, 1e200  # Between these, no product that matters has overflowed or underflowed.


def gram_factor(block: Floats) -> Floats | None:
    """The square triangle with the block's sums of squares, or None if it needs a QR."""
    design, ends = block[:, :-2], block[:, -2:]
    found = _cholesky(design[:, :_GLANCE]) and np.isfinite(ends).all() and _cholesky(design)
    if not found:
        return None
    upper, inverse = found
    factor, residuals = np.zeros((block.shape[1],) * 2), ends.copy(order="F")
    factor[:-2, :-2] = upper
    # The second round takes out what rounding left, which in a heavy row may outweigh light ones.
    for end in (-2, -1, -2, -1):
        shares = residuals[:, end] @ design @ inverse
        factor[:-2, end] += shares
        residuals[:, end] -= design @ (inverse @ shares)
    factor[-2:, -2:] = np.linalg.qr(residuals, mode="r")
    return factor


def _cholesky(design: Floats) -> tuple[Floats, Floats] | None:
    """R and its inverse, if the columns are far enough from dependent."""
    with np.errstate(all="ignore"):
        gram = design.T @ design
        squares = gram.diagonal()
        if not ((squares > _SQUARES[0]) & (squares < _SQUARES[1])).all():
            return None
        try:
            upper = np.transpose(np.linalg.cholesky(gram))
        except np.linalg.LinAlgError:
            return None
        inverse = upper_inverse(upper)
        inflation = squares * np.einsum("ij,ij->i", inverse, inverse)
    return (upper, inverse) if inflation.max() <= _INFLATION else None
