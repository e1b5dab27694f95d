"""A matrix that is mostly zeros, as small dense blocks.

Under a spline each row uses a few neighbouring columns, besides any that all rows use. Rows that
use about the same ones make a band, on which a QR or a product costs next to nothing.
"""

from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from clsqfit.arrays import Bools, Floats, Ints

# These bear only on speed.
_WIDE = 100  # columns, from which the zeros are worth a look
_SPARSE = 0.2  # the greatest share of its entries that a sparse matrix uses
_BAND = 16  # columns whose rows go together
_SAMPLE = 16  # rows, by which the matrix is judged


class Band(NamedTuple):
    """Some rows of a matrix, which are zero outside some columns."""

    rows: Ints
    columns: Ints
    values: Floats


def bands_of(matrix: Floats) -> list[Band]:
    """Bands that hold each row once; none if the matrix is narrow or dense."""
    height, width = matrix.shape
    if width < _WIDE:
        return []
    shares = (matrix[:: 1 + height // _SAMPLE] != 0).mean(axis=0)
    if shares.mean() > _SPARSE:
        return []
    # Each row goes by the first of its columns that most rows do not use.
    is_rare = shares < 0.5
    runs = list(starmap(slice, pairwise([*np.flatnonzero(is_rare)[::_BAND].tolist(), width])))
    used = np.array([_any_of(matrix.T[run], is_rare[run]) for run in runs])
    groups, bands = used.argmax(axis=0), []
    for group in np.flatnonzero(np.bincount(groups)):
        rows, is_near = np.flatnonzero(groups == group), ~is_rare
        for run in np.flatnonzero(used[:, rows].any(axis=1)).tolist():
            is_near[runs[run]] = True
        columns = np.flatnonzero(is_near)
        values = matrix.T[columns[:, None], rows]
        is_used = values.any(axis=1)
        bands.append(Band(rows, columns[is_used], values[is_used].T))
    return bands


def _any_of(columns: Floats, which: Bools) -> Bools:
    return np.asarray(((columns if which.all() else columns[which]) != 0).any(axis=0))
