"""Passes over the rows. Each sees the weighted columns W½·[X 1 y] a part at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from clsqfit.arrays import Floats, Ints
from clsqfit.data.rows import RowBlock, Rows
from clsqfit.errors import ClsqfitError, Place
from clsqfit.model.basis import Basis
from clsqfit.progress import tracked
from clsqfit.solver.triangle import Accumulator, Reduced, merge, reduce_block
from clsqfit.threads import ordered_map

Answer = TypeVar("Answer")

_PART_CELLS = 2**17  # what stays in a core's cache
_MOST_PART_CELLS = 2**22
_SMALL_CELLS = 2**20
_KEPT_CELLS = 2**24
_STIFF = 1e3  # a ratio of root weights
_LARGEST = 1e150  # whose square is still a double


class Design:
    def __init__(self, basis: Basis, rows: Rows, folds: int = 1, many_passes: bool = False) -> None:
        self.basis, self.rows = basis, rows
        width = basis.size + 2
        # Each QR should be tall, or merging the factors costs as much as making them.
        step = max(_PART_CELLS // width, 16 * width * min(folds, 10))
        self.step = min(step, _MOST_PART_CELLS // width)
        # Where there is no room for that, rows go straight to the merge, which BLAS spreads.
        self._is_wide = self.step < 2 * width
        self.step = width if self._is_wide else self.step
        fits = rows.count * width <= (_KEPT_CELLS if many_passes else _SMALL_CELLS)
        self._kept: dict[int, Floats] | None = {} if fits else None
        is_small = len(rows.blocks) == 1 and rows.count <= self.step
        self._only = rows.block_of(rows.blocks[0]) if is_small else None

    def parts(self, step: int) -> Iterator[RowBlock]:
        for stored in tracked(self.rows.blocks, "Fitting", len(self.rows.blocks)):
            block = self.rows.block_of(stored)
            even = -(-len(block.y) // -(-len(block.y) // step))
            for first in range(0, len(block.y), even):
                yield block.part(first, first + even)

    def map(self, function: Callable[[RowBlock, Floats], Answer]) -> Iterator[Answer]:
        """The function's value for each part and its columns (one to a row of the array)."""
        if self._only:
            return iter([function(self._only, self._columns(self._only))])
        mapper = map if self._is_wide else ordered_map
        return mapper(lambda part: function(part, self._columns(part)), self.parts(self.step))

    def _columns(self, part: RowBlock) -> Floats:
        if self._kept and part.start in self._kept:
            return self._kept[part.start]
        columns = np.empty((self.basis.size + 2, len(part.y)))
        self.basis.fill(columns, part.inputs)
        columns[-2], columns[-1] = 1, part.y
        if (root_weights := part.root_weights) is not None:
            columns *= root_weights
        if self._kept is not None:
            self._kept[part.start] = columns
        return columns

    def reduce(self, factors: Callable[[RowBlock], Floats] | None = None) -> Reduced:
        """All the rows as one triangle, each first multiplied by its factor."""

        def reduce_part(part: RowBlock, columns: Floats) -> Reduced:
            scaled = columns if factors is None else columns * factors(part)
            return self._reduced(part, columns, scaled)

        return merge(self.map(reduce_part))

    def reduce_by(self, labels: Ints) -> dict[int, Reduced]:
        """One triangle for the rows of each label."""

        def reduce_part(part: RowBlock, columns: Floats) -> list[tuple[int, Reduced]]:
            return [
                (label, self._reduced(part, columns, columns.take(members, axis=1)))
                for label, members in by_label(labels[part.span])
            ]

        totals: dict[int, Accumulator] = defaultdict(Accumulator)
        for found in self.map(reduce_part):
            for label, reduced in found:
                totals[label].add(reduced)
        return {label: totals[label].total() for label in sorted(totals)}

    def _reduced(self, part: RowBlock, columns: Floats, chosen: Floats) -> Reduced:
        stiff = part.spread is not None and columns[-2].max() > _STIFF * columns[-2].min()
        reduced = reduce_block(chosen.T, stiff)
        if not np.abs(reduced.matrix).max() < _LARGEST:
            raise self._fault(part, columns)
        return reduced

    def _fault(self, part: RowBlock, columns: Floats) -> ClsqfitError:
        if len(faults := np.argwhere(~np.isfinite(columns[:-2].T))):
            row, column = faults[0]
            return self.rows.not_finite(self.basis.terms_at([column])[0], part, row)
        column, row = np.unravel_index(np.abs(columns).argmax(), columns.shape)
        names = [*self.basis.terms_at(range(self.basis.size)), "the root of the weight", "y"]
        return ClsqfitError(
            f"{names[column]} reaches {columns[column, row]:.3g}, too large to square",
            "Use other units, or correct the cell.",
            Place(self.rows.origin, int(part.lines[row])),
        )


def by_label(labels: Ints) -> Iterator[tuple[int, Ints]]:
    """Each label, with the positions that have it."""
    order = np.argsort(labels, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        yield int(labels[members[0]]), members


def weighted_residuals(columns: Floats, z: Floats) -> Floats:
    """W½(y − Xz), for one z or for several (one to a row)."""
    residuals: Floats = columns[-1] - z @ columns[:-2]
    return residuals
