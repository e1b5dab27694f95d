"""Quick tests of the residuals, from what the one pass over them gathers.

Nearly every fit comes through here, and clean rows go no further. `may_be_serial` only spares them
the real test, which is in `serial`. `is_uneven` is the real test of the scatter: Glejser's, of the
correlation of each residual's size with x, with x² and with the fitted value.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from clsqfit.arrays import Floats, Ints
from clsqfit.estimators.design import Part
from clsqfit.inference.cells import MOST_CELLS, MOST_SORTED, Cells, is_crowded, pooled
from clsqfit.language.tree import X
from clsqfit.numerics.student import critical_value
from clsqfit.rows.rows import RowBlock, Rows

ALPHA = 0.001  # how often each test finds fault with clean rows
CAP = 3.0  # standard deviations: a larger residual counts as this, so that outliers are not scatter
_SHARES = (0.5, 0.25, 0.25)  # of ALPHA, for x, x² and the fitted value
_SUSPECT = 2.5  # standard errors; the tests proper need more than 3
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by this spreads any bits evenly.


class Sample(NamedTuple):
    """All the rows or, of very many, about `MOST_SORTED`. Each array has an entry for each."""

    residuals: Floats  # weighted
    unexplained: Floats  # 1 − h
    fit: Floats
    x: Floats  # the fitted value again, if there is no x
    order: Floats  # likewise


class Pools(NamedTuple):
    """The count and the sum of the residuals in each cell, in order, and their squares."""

    counts: Floats | None  # None if each row is a cell
    sums: Floats
    squares: Floats | float  # for each cell, if the cells are of equal width; or else in all


class Gatherer(NamedTuple):
    """Takes from each part of the rows what the tests need. Make one with `gatherer_for`."""

    rows: Rows
    cells: Cells | None = None  # if the rows have an order, and are too many to sort
    has_ties: bool = False

    def picks(self, block: RowBlock) -> Ints | slice:
        """The rows that go into the sample."""
        if self.rows.count <= MOST_SORTED:
            return slice(None)
        # Rows are picked by their x where that tells them apart, so that their order plays no part.
        bits = (
            np.arange(block.start, block.span.stop)
            if self.has_ties
            else block.inputs.get(X, block.y)
        )
        bound = np.uint64(2**64 * MOST_SORTED // self.rows.count)
        return np.flatnonzero(bits.view(np.uint64) * _GOLDEN < bound)

    def sample(
        self, part: Part, picks: Ints | slice, residuals: Floats, fit: Floats, unexplained: Floats
    ) -> Sample:
        """`fit` is weighted, like the residuals. `unexplained` is for the picked rows alone."""
        block, order = part.rows, self.rows.order
        fit = fit[picks] if block.weighting is None else fit[picks] / part.sqrt_weights[picks]
        x = block.inputs[X][picks] if X in block.inputs else fit
        keys = block.inputs[order][picks] if order else x
        return Sample(residuals[picks], unexplained, fit, x, keys)

    def pools(self, block: RowBlock, pulls: Floats) -> Pools:
        assert self.cells and self.rows.order
        labels = self.cells.labels(block.inputs[self.rows.order])

        def sums(values: Floats | float) -> Floats:
            # Like `bincount`, this holds the interpreter's lock, but for less time.
            np.add.at(totals := np.zeros(MOST_CELLS), labels, values)
            return totals

        return Pools(sums(1.0), sums(pulls), sums(pulls * pulls))


def gatherer_for(rows: Rows) -> Gatherer:
    if rows.count <= MOST_SORTED:
        return Gatherer(rows)
    keys = np.sort(rows.sample.inputs.get(X, rows.sample.y))
    cells = Cells(*rows.extent(rows.order)) if rows.order else None
    return Gatherer(rows, cells, bool((keys[1:] == keys[:-1]).any()))


def pools_of(keys: Floats, pulls: Floats) -> Pools:
    """A cell for each distinct key."""
    squares = float(pulls @ pulls)
    if not np.count_nonzero(keys[1:] <= keys[:-1]):
        return Pools(None, pulls, squares)
    counts, sums = pooled(keys, np.array([np.ones(len(keys)), pulls]))[1]
    return Pools(counts if len(counts) < len(keys) else None, sums, squares)


def may_be_serial(pools: Pools, parameters: float) -> bool:
    """Whether neighbouring cells look alike, or the rows within a cell do."""
    counts, values, squares = pools.counts, pools.sums, float(np.add.reduce(pools.squares, None))
    between, inside = squares, 0.0
    if counts is not None:
        if counts.sum() > MOST_SORTED and is_crowded(counts):
            return True
        values = values[counts > 0] / np.sqrt(counts[counts > 0])
        between, inside = float(values @ values), float(counts.sum()) - len(values)
    lagged = float(values[1:] @ values[:-1])
    return between > 0 and bool(
        are_alike(lagged, between, squares, len(values), inside, parameters)
    )


def are_alike(
    lagged: Any, between: Any, squares: Any, cells: Any, inside: Any, parameters: float
) -> Any:
    """The test behind `may_be_serial`, for one fit or for many.

    The cells' sums, each over the root of its count, have the sum of squares `between`, and their
    neighbours the sum of products `lagged`. `inside` is the number of rows less that of `cells`.
    """
    # The fit takes at most one from the degrees of freedom, and from the lagged sum, per parameter.
    free = np.maximum(cells - parameters, 1)
    found = (lagged / between + parameters / free) * cells**0.5 > _SUSPECT
    has_ties = 4 * inside**2 >= cells  # Fewer move the real test by half a standard error at most.
    spread = _SUSPECT * (2 / free + 2 / (inside + (inside == 0))) ** 0.5
    return found | (has_ties & (between * inside > (1 + spread) * (squares - between) * free))


def sizes_of(sample: Sample) -> Floats:
    """|r| / √(1 − h). The floor is for a row that the curve must pass through."""
    return np.abs(sample.residuals) / np.sqrt(np.maximum(sample.unexplained, 1e-9))


def is_uneven(sample: Sample, sizes: Floats, dof: float, is_serial: bool = False) -> bool:
    """If `is_serial`, the sample is in order, and sizes that are alike count as fewer."""
    count = len(sizes)
    table = np.array([sample.x, sample.x, sample.fit, sizes])
    mean = np.full(count, 1 / count)
    table -= (table @ mean)[:, None]
    table[1] *= table[1]
    table[1] -= table[1] @ mean
    products = (table @ table.T).tolist()
    for row, share in enumerate(_SHARES):
        length = math.sqrt(products[row][row] * products[3][3])
        correlation = products[row][3] / length if length else 0.0
        if not correlation**2 * count > _SUSPECT**2:
            continue
        along, size = (table[i] / math.sqrt(products[i][i]) for i in (row, 3))
        rest, free = size - correlation * along, min(dof, count - 2)
        if is_serial:
            alike = max(float(rest[1:] @ rest[:-1] / (rest @ rest)), 0)
            free *= (1 - alike) / (1 + alike)
        # Where a few rows lie far out in both, the correlation is skewed. This is Cornish and
        # Fisher's correction for that.
        cubes = float(along**2 @ along) * float(size**2 @ size)
        skew = math.copysign(count**0.5, correlation) * cubes
        bound = critical_value(free, share * ALPHA)
        bound += max(skew, 0) * (bound * bound - 1) / 6
        if correlation**2 * free > bound * bound * float(rest @ rest):
            return True
    return False
