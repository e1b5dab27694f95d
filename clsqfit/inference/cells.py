"""Rows pooled into cells along their order, so that nothing depends on their place in the file.

Rows that tie share a cell. So do neighbours, where there are more rows than `MOST_CELLS`: what
correlation does to the errors shows in the sums of long runs as well as in single rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clsqfit.arrays import Floats, Ints
from clsqfit.numerics.sorting import stable_order
from clsqfit.rows.rows import Rows

# With so many cells the variance of their sums is known to 2%, and so a standard error to 1%.
MOST_CELLS = 4096
MOST_SORTED = 2**16  # More rows than this go into cells of equal width, which needs no sort.
_CROWDED = 1 / 64  # A cell of equal width that holds a greater share of the rows hides too much.


class Cells(NamedTuple):
    """Cells of equal width from `low` to `high`, or else those that start at `edges`."""

    low: float
    high: float
    edges: Floats | None = None

    def labels(self, keys: Floats) -> Ints:
        if self.edges is not None:
            return np.searchsorted(self.edges, keys, side="right")
        places = keys - self.low
        places *= (MOST_CELLS - 0.5) / (self.high - self.low or 1.0)
        return places.astype(np.intp)

    def keys(self, places: Floats) -> Floats:
        """The reverse of `labels`, for cells of equal width: cell j runs from place j to j + 1."""
        return self.low + places * ((self.high - self.low) / (MOST_CELLS - 0.5))


def is_crowded(counts: Floats | Ints) -> bool:
    return bool(counts.max() > _CROWDED * counts.sum())


def cells_of(rows: Rows) -> Cells:
    """For rows that have an order."""
    order = rows.order
    assert order is not None
    even = Cells(*rows.extent(order))
    if rows.count > MOST_SORTED:
        counts = rows.map(
            lambda block: np.bincount(even.labels(block.inputs[order]), None, MOST_CELLS)
        )
        if not is_crowded(sum(counts, np.zeros(MOST_CELLS))):
            return even
    keys = rows.gather(lambda block: block.inputs[order])
    keys.sort()
    step = -(-rows.count // MOST_CELLS)
    return even._replace(edges=keys[step::step])


def pooled(keys: NDArray[Any], values: Floats) -> tuple[Ints, Floats]:
    """For each distinct key in rising order, one of its places and the sum of its `values`.

    The last axis of `values` has an entry for each key.
    """
    places = stable_order(keys)
    ordered = keys[places]
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    return places[starts], np.add.reduceat(values.take(places, axis=-1), starts, axis=-1)
