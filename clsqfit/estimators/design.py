"""A model's columns over its rows, a part at a time.

With n rows, p working columns X and weights W, each pass sees W½·X, W½ and W½·y for a few
thousand rows at once, on threads. So the n × p matrix is never held whole, unless it is small.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from clsqfit.arrays import EPS, Floats, Ints
from clsqfit.errors import ClsqfitError, Place
from clsqfit.model.linear import LinearModel
from clsqfit.progress import tracked
from clsqfit.rows.rows import RowBlock, Rows
from clsqfit.solver.triangle import Accumulator, Triangle, column_norms, merge, reduce_block
from clsqfit.threads import ordered_map

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_PART_CELLS = 2**19  # enough that threads seldom wait for the interpreter
_MOST_PART_CELLS = 30 * 2**17  # 30 MiB, past which the allocator takes fresh pages for each part
# Columns are kept between passes up to the first size, or the second if there will be many.
_SMALL_CELLS = 2**20
_KEPT_CELLS = 2**24
STIFF = 1e3  # Where the roots of the weights differ by more, QR must take heavy rows first.
_LARGEST = 1e150  # The square of anything larger overflows.
_HARMLESS = 500  # No judgement of rank turns on so few units of rounding in a column.


class Part(NamedTuple):
    """Consecutive rows, and their weighted values. Each array has one entry for each row."""

    rows: RowBlock
    matrix: Floats  # (p + 2) × n: the transpose of what a `Triangle` stands for

    @property
    def columns(self) -> Floats:
        """(W½·X)ᵀ."""
        return self.matrix[:-2]

    @property
    def sqrt_weights(self) -> Floats:
        weights: Floats = self.matrix[-2]
        return weights

    def residuals(self, z: Floats) -> Floats:
        """W½·(y − X·z), for one z or for a stack of them."""
        residuals: Floats = self.matrix[-1] - z @ self.columns
        return residuals

    def take(self, members: Ints) -> "Part":
        return Part(self.rows.take(members), self.matrix[:, members])


class Design:
    """Passes over the rows of one model."""

    def __init__(self, model: LinearModel, rows: Rows, many_passes: bool = False) -> None:
        self.model, self.rows, self.many_passes = model, rows, many_passes
        width = model.basis.size + 2
        # Each QR should be tall, or merging the triangles costs as much as making them.
        step = min(max(_PART_CELLS // width, 16 * width), _MOST_PART_CELLS // width)
        # Where there is no room for that, the rows go straight to the merge, on BLAS's threads.
        self._is_wide = step < 2 * width
        self._step = width if self._is_wide else step
        self._is_one_part = len(rows.blocks) == 1 and rows.count <= self._step
        has_room = rows.count * width <= (_KEPT_CELLS if many_passes else _SMALL_CELLS)
        self._kept: dict[int, Part] | None = {} if has_room else None

    def with_model(self, model: LinearModel) -> "Design":
        """For a model that has the same basis. It keeps the columns that are already made."""
        design = Design(model, self.rows, self.many_passes)
        design._kept = self._kept
        return design

    def map(self, function: Callable[[Part], Answer]) -> Iterator[Answer]:
        """The function's value for each part, in order."""
        if self._is_one_part and self._kept:
            return map(function, self._kept.values())
        return self._run(lambda rows: function(self._kept_part(rows)), self.runs(self._step))

    def runs(self, step: int) -> Iterator[RowBlock]:
        """The rows themselves, at most `step` at a time."""
        return (run for block in self._blocks() for run in block.parts(step))

    def reduce(self, factors: Callable[[Part], Floats] | None = None) -> Triangle:
        """All the rows as one triangle, each first multiplied by its factor."""
        parts = self.map(lambda part: self._reduced(part, factors(part) if factors else None))
        return merge(parts).shortest()

    def unreduced(self) -> Triangle:
        """A few rows, standing for themselves."""
        parts = self.map(lambda part: self._checked(part, part.matrix.T))
        return Triangle(np.vstack(list(parts)), self.rows.count)

    def reduce_by(self, labels: Ints) -> dict[int, Triangle]:
        """One triangle for the rows of each label."""

        def reduce_run(job: tuple[int, RowBlock]) -> tuple[int, Triangle]:
            return job[0], self._reduced(self._part(job[1]), None)

        jobs = (
            (label, run)
            for block in self._blocks()
            for label, members in by_label(labels[block.span])
            for run in block.take(members).parts(self._step)
        )
        totals: dict[int, Accumulator] = defaultdict(Accumulator)
        for label, triangle in self._run(reduce_run, jobs):
            totals[label].add(triangle)
        return {label: totals[label].total() for label in sorted(totals)}

    def rounding(self, data: Triangle) -> Floats:
        """Each column's relative rounding error: a quick bound, or if that is large, a sample."""
        bounds = math.sqrt(data.weight) * self.model.magnitudes
        if ((bounds > 0) & (bounds <= _HARMLESS * data.norms)).all():
            return EPS * bounds / data.norms
        return self._sampled_rounding

    @cached_property
    def _sampled_rounding(self) -> Floats:
        sample, basis = self.rows.sample, self.model.basis
        weights = 1.0 if sample.sqrt_weights is None else sample.sqrt_weights[:, None]
        norms = column_norms(basis.design(sample.inputs, len(sample.y)) * weights)
        errors = column_norms(basis.magnitudes(sample.inputs, len(sample.y)) * weights)
        return np.divide(EPS * errors, norms, out=np.zeros(len(norms)), where=norms > 0)

    def _blocks(self) -> Iterator[RowBlock]:
        return map(self.rows.block_of, tracked(self.rows.blocks, "Fitting", len(self.rows.blocks)))

    def _run(self, work: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
        return map(work, items) if self._is_one_part or self._is_wide else ordered_map(work, items)

    def _kept_part(self, rows: RowBlock) -> Part:
        if self._kept is None:
            return self._part(rows)
        if rows.start not in self._kept:
            self._kept[rows.start] = self._part(rows)
        return self._kept[rows.start]

    def _part(self, rows: RowBlock) -> Part:
        matrix = np.empty((self.model.basis.size + 2, len(rows.y)))
        self.model.basis.fill(matrix, rows.inputs)
        matrix[-2], matrix[-1] = 1, rows.y
        if (sqrt_weights := rows.sqrt_weights) is not None:
            matrix *= sqrt_weights
        return Part(rows, matrix)

    def _reduced(self, part: Part, factors: Floats | None) -> Triangle:
        weights = part.sqrt_weights
        stiff = part.rows.weighting is not None and weights.max() > STIFF * weights.min()
        triangle = reduce_block(
            (part.matrix if factors is None else part.matrix * factors).T, stiff
        )
        self._checked(part, triangle.matrix)
        return triangle

    def _checked(self, part: Part, matrix: Floats) -> Floats:
        """`matrix` is made from the part, and is not finite if the part is not."""
        if not np.abs(matrix).max() < _LARGEST:
            raise self._fault(part)
        return matrix

    def _fault(self, part: Part) -> ClsqfitError:
        """Names the row and the term that is not finite, or is too large."""
        basis = self.model.basis
        if len(faults := np.argwhere(~np.isfinite(part.columns.T))):
            row, column = faults[0]
            return self.rows.not_finite(basis.terms_at([column])[0], part.rows, row)
        column, row = np.unravel_index(np.abs(part.matrix).argmax(), part.matrix.shape)
        names = [*basis.terms_at(range(basis.size)), "the root of the weight", "y"]
        return ClsqfitError(
            f"{names[column]} reaches {part.matrix[column, row]:.3g}, too large to square",
            "Use other units, or correct the cell.",
            Place(self.rows.location, int(part.rows.lines[row])),
        )


def by_label(labels: Ints) -> Iterator[tuple[int, Ints]]:
    """Each label, with the positions that have it."""
    order = np.argsort(labels, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        yield int(labels[members[0]]), members
