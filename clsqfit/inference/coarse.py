"""Very many rows as one row for each cell, so that their errors need no further pass.

Where the columns depend only on the order of the rows, and hardly change within a cell, the c rows
of a cell act as one row of weight c at its middle. The pass over the residuals has already gathered
their sum and their sum of squares in each cell, and the sandwich needs nothing more of them.
"""

import math
from typing import NamedTuple

import numpy as np

from clsqfit.arrays import Floats
from clsqfit.estimators.design import Part
from clsqfit.inference.cells import MOST_SORTED, Cells, is_crowded
from clsqfit.inference.residuals import Diagnostics, Extremes
from clsqfit.inference.screening import Pools, Sample
from clsqfit.inference.serial import Modes, cosine_transform
from clsqfit.language.tree import X
from clsqfit.numerics.leverage import leverages
from clsqfit.result.schema import ScatterShape
from clsqfit.rows.rows import RowBlock

# These keep every error within 1% of that from the rows; see test_cells_stand_for_their_rows.
_MOST_CHANGE = 2e-3  # of UᵀU: the error of that product, and the square of U's change in a cell
_MOST_STEP = 0.02  # of the scatter, within a cell
_MOST_DRIFT = 0.2  # of the standard error of a cell's mean: the change in a gap within the cell
_ASIDE = 0.5**3.5  # A place near a cell's start, irrational so that no wave is in step with it.


class Coarse(NamedTuple):
    """The m cells that hold rows. Make one with `coarse_of`."""

    middles: Part  # weighted by the counts
    starts: Part  # likewise, near the start of each cell
    pulls: Floats  # their sum in each cell, over the root of its count
    squares: Floats  # the sum of their squares in each cell
    rows: int

    def follows(self, shape: ScatterShape, z: Floats) -> bool:
        """Whether the scatter, too, hardly changes within a cell."""
        middle, start = (
            shape.at(part.rows.inputs[X], z @ part.columns / part.sqrt_weights)
            for part in (self.middles, self.starts)
        )
        return bool(np.abs(start / middle - 1).max() <= _MOST_STEP)

    def modes(self, columns: Floats, last_square: float | None = None) -> Modes:
        """Of k × m weighted values. Only the last may vary in a cell, with this sum of squares."""
        within = np.zeros((len(columns), len(columns)))
        if last_square is not None:
            within[-1, -1] = last_square - columns[-1] @ columns[-1]
        return Modes(cosine_transform(columns), within, self.rows)


def coarse_of(fit: Diagnostics, factor: Floats, pools: Pools | None) -> Coarse | None:
    """None unless the cells can stand for the rows. `factor` is F."""
    setup = fit.estimate.setup
    rows, basis = setup.design.rows, setup.model.basis
    if rows.count <= MOST_SORTED or not pools or pools.counts is None or is_crowded(pools.counts):
        return None
    is_along_x = rows.x and rows.order == rows.x and set(basis.inputs) <= {X}
    if not is_along_x or rows.sample.weighting is not None:
        return None
    held, cells = np.flatnonzero(pools.counts), Cells(*rows.extent(X))
    counts = pools.counts[held]

    def part_at(share: float) -> Part:
        inputs, zeros = {X: cells.keys(held.astype(float) + share)}, np.zeros(len(held))
        matrix = np.vstack([basis.design(inputs, len(held)).T, zeros + 1, zeros])
        block = RowBlock(0, range(len(held)), inputs, zeros, counts, False)
        return Part(block, matrix * np.sqrt(counts))

    middles, starts = part_at(0.5), part_at(_ASIDE)
    reach, exact = factor.T @ middles.columns, setup.data.design @ factor
    change = factor.T @ starts.columns - reach
    for error in (reach @ reach.T - exact.T @ exact, change @ change.T):
        if not (np.isfinite(error).all() and np.linalg.norm(error, 2) <= _MOST_CHANGE):
            return None
    pulls, squares = pools.sums[held] / np.sqrt(counts), np.asarray(pools.squares)[held]
    return Coarse(middles, starts, pulls, squares, rows.count)


def seen_by(other: Diagnostics, fit: Diagnostics, seen: Extremes) -> Extremes | None:
    """What a pass would gather of another fit's residuals, but for its outliers; or None.

    They differ from this fit's by the gap between the curves, which is known in each cell.
    """
    basis, pools = fit.estimate.setup.model.basis, seen.pools
    if fit.estimate.loss or fit.estimate.noise or basis.formula or not pools:
        return None
    if pools.counts is None or not (coarse := coarse_of(fit, fit.covariance.factor, pools)):
        return None
    step, held = fit.z - other.z, np.flatnonzero(pools.counts)
    gaps = step @ coarse.middles.columns  # each times the root of its cell's count
    if np.abs(step @ coarse.starts.columns - gaps).max() > _MOST_DRIFT * other.scatter.sd:
        return None
    sums, squares = pools.sums.copy(), np.array(pools.squares)
    sums[held] += gaps * coarse.middles.sqrt_weights
    squares[held] += gaps * (2 * coarse.pulls + gaps)
    sample = seen.sample
    columns = basis.design({X: sample.x}, len(sample.x))
    gap, unexplained = columns @ step, 1 - leverages(columns, other.covariance.factor)
    moved = Sample(sample.residuals + gap, unexplained, sample.fit - gap, sample.x, sample.order)
    return Extremes(math.nan, None, [], moved, Pools(pools.counts, sums, squares), math.nan)
