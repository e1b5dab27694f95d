"""The leverage h = ‖x·F‖² of each row x, for the factor F (p × k) of a covariance.

The whole product costs n·p·k. Most of it is skipped where the rows are mostly zeros, or where most
columns of F are directions that only a penalty holds, and so are orthogonal to every row.
Nearly half is skipped where F is a triangle, as it is without constraints.
"""

import numpy as np

from clsqfit.arrays import Floats
from clsqfit.numerics.bands import bands_of
from clsqfit.numerics.dual_factor import DualFactor
from clsqfit.threads import blas_for

_TALL = 8  # rows to a column, from which a band repays a QR of its rows of F
_PANEL = 128  # columns of F that are taken together, without the zeros below them


def leverages(rows: Floats, factor: Floats) -> Floats:
    """`rows` is n × p. They are rows of the fit that F belongs to."""
    if isinstance(factor, DualFactor):
        factor = factor.seen
    if bands := bands_of(rows):
        found = np.empty(len(rows))
        for members, columns, values in bands:
            own = factor[columns]
            if len(members) > _TALL * len(columns):  # Their triangle gives the same lengths.
                own = np.transpose(np.linalg.qr(own.T, mode="r"))
            found[members] = _squared_lengths(values, own)
        return found
    if factor.shape[1] < 2 * _PANEL:
        return _squared_lengths(rows, factor)
    found = np.zeros(len(rows))
    with blas_for(factor.shape[1]):
        for first in range(0, factor.shape[1], _PANEL):
            panel = factor[:, first : first + _PANEL]
            used = len(panel) - panel[::-1].any(axis=1).argmax()
            found += _squared_lengths(rows[:, :used], panel[:used])
    return found


def _squared_lengths(rows: Floats, factor: Floats) -> Floats:
    reach = factor.T @ rows.T
    return np.asarray(np.einsum("ij,ij->j", reach, reach))
