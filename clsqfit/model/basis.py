"""The working basis: all that is needed to compute the curve, and all that is saved of it.

At n points its p columns form the design matrix X (n × p), and the curve is X·z. The coefficients
that users read are a = T·z, where T is `Basis.transform`.
"""

from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from clsqfit.arrays import Floats
from clsqfit.language.arithmetic import compiled
from clsqfit.language.tree import Node
from clsqfit.model.block import Block, Inputs
from clsqfit.model.formula_block import FormulaBlock
from clsqfit.model.terms import Coefficient
from clsqfit.model.transform import Transform
from clsqfit.numerics.doubledouble import DoubleDouble, as_precise_as
from clsqfit.numerics.waves import sine_and_cosine


class Basis(Struct, frozen=True, dict=True, cache_hash=True):
    """The p working columns, in blocks, and the reported coefficients that they stand for."""

    coefficients: tuple[Coefficient, ...]  # as reported
    kept: tuple[int, ...]  # for each working column, its reported coefficient; the rest are zero
    blocks: tuple[Block, ...]
    constant: tuple[int, ...]  # the working columns that sum to 1, if any do

    @property
    def size(self) -> int:
        return len(self.kept) + (self.formula is not None)

    @cached_property
    def formula(self) -> FormulaBlock | None:
        """The last block, if this is a formula's tangent. Its last column has no coefficient."""
        return next((block for block in self.blocks[-1:] if isinstance(block, FormulaBlock)), None)

    @cached_property
    def inputs(self) -> list[Node]:
        return self.inputs_of(0)

    def inputs_of(self, order: int) -> list[Node]:
        """The inputs on which that derivative of the curve depends."""
        return list(dict.fromkeys(node for block in self.blocks for node in block.inputs(order)))

    def fill(self, out: Floats, inputs: Inputs, order: int = 0) -> None:
        """Write each working column into a row of `out`."""
        pairs, others = self._waves if not order else ([], self.blocks)
        if not order:
            self._fill_bare(out, inputs)
        with np.errstate(all="ignore"):
            for angle, *both in pairs:
                sine_and_cosine(compiled(angle)(inputs), *(out[b.positions[0]] for b in both))
            for block in others:
                block.write(out, inputs, order)

    def _fill_bare(self, out: Floats, inputs: Inputs) -> None:
        for position, node in self._bare:
            out[position] = inputs[node]

    @cached_property
    def _waves(self) -> tuple[list[tuple[Node, Block, Block]], list[Block]]:
        """Each angle whose sine and cosine are both terms, with those; then what is `_computed`."""
        sines, cosines = (
            {
                b.tree.args[0]: b
                for b in self._computed
                if b.of and not b.family and b.tree.is_call(name)
            }
            for name in ("sin", "cos")
        )
        pairs = [(angle, sines[angle], cosines[angle]) for angle in sines if angle in cosines]
        paired = {block.positions for _, *both in pairs for block in both}
        return pairs, [block for block in self._computed if block.positions not in paired]

    def design(self, inputs: Inputs, count: int, order: int = 0) -> Floats:
        """The working columns, or their derivatives, at `count` points."""
        out = np.zeros((self.size, count))
        self.fill(out, inputs, order)
        return out.T

    def precise_design(self, inputs: Inputs, count: int, order: int = 0) -> DoubleDouble:
        """`design` in double-double arithmetic."""
        out = DoubleDouble(np.empty((self.size, count)))
        computed, needed = self.blocks, list(inputs)
        # A double is exact as it is, and a wide table has little else.
        if self._bare and not order:
            self._fill_bare(out.hi, inputs)
            computed, needed = self._computed, self.computed_inputs
        precise = {node: DoubleDouble(inputs[node]) for node in needed}
        with np.errstate(all="ignore"):
            for block in computed:
                out[block.places] = block.values(precise, order)
        return out.T

    @cached_property
    def _bare(self) -> list[tuple[int, Node]]:
        """Each column that is an input and no more, with that input."""
        return [(block.positions[0], block.tree) for block in self.blocks if block.is_bare]

    @cached_property
    def _computed(self) -> tuple[Block, ...]:
        return tuple(block for block in self.blocks if not block.is_bare)

    @cached_property
    def computed_inputs(self) -> list[Node]:
        """The inputs from which some column is computed, and so rounded."""
        return list({node: None for block in self._computed for node in block.inputs(0)})

    def magnitudes(
        self, inputs: Inputs, count: int, order: int = 0, exact_x: bool = False
    ) -> Floats:
        """Bounds on the rounding error of `design`, in units of machine epsilon.

        They include that of x itself, as for a number that was typed, unless `exact_x`.
        """
        out = np.zeros((self.size, count))
        with np.errstate(all="ignore"):
            for block in self.blocks:
                out[block.places] = block.magnitudes(inputs, order, exact_x)
        out[~np.isfinite(out)] = 0
        return out.T

    @cached_property
    def rounded(self) -> Floats:
        """1 for each column that `precise_design` knows only to double precision, else 0."""
        marks = np.zeros(self.size)
        for block in self.blocks:
            marks[block.places] = not block.is_rational
        return marks

    def terms_at(self, columns: Any) -> list[str]:
        """The terms that these working columns stand for."""
        terms = [*(self.coefficients[position].term for position in self.kept), "of the formula"]
        return [terms[column] for column in columns]

    @cached_property
    def transform(self) -> Transform:
        return self._transform(None)

    @cached_property
    def precise_transform(self) -> Transform:
        return self._transform(DoubleDouble(0.0))

    def _transform(self, arithmetic: object) -> Transform:
        """T, in double-double arithmetic if `arithmetic` is a DoubleDouble."""
        with np.errstate(all="ignore"):
            expansions = [(b, b.family.expansion(arithmetic)) for b in self.blocks if b.family]
        changed = [(block, rows) for block, rows in expansions if rows is not None]
        # A block that lacks its function 0 hands that part of each expansion to the constant.
        shifted = self.constant if any(block.members[0] for block, _ in changed) else ()
        mixed = np.array(sorted({*shifted, *(i for b, _ in changed for i in b.positions)}), np.intp)
        patch = as_precise_as(arithmetic, np.eye(len(mixed)))
        for block, expansion in changed:
            own, first = np.searchsorted(mixed, block.positions), block.members[0]
            patch[np.ix_(own, own)] = expansion[first:, first:].T
            if first:
                patch[np.ix_(np.searchsorted(mixed, shifted), own)] = expansion[first:, 0]
        kept, point = np.array(self.kept, np.intp), None
        if self.formula:
            point = np.zeros(len(self.coefficients))
            point[kept[list(self.formula.positions[:-1])]] = self.formula.point
        return Transform(len(self.coefficients), kept, mixed, patch, point)
