"""The fitted curve in its working basis, with its uncertainty.

At a point whose working columns are the row x, the curve is x·z and its standard error s·‖x·F‖.
Its interval is t such errors either way, or under inequalities the profile that `region` gives. A
number that was chosen from candidates adds its own share, through the `neighbours`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from clsqfit.arrays import Bools, Floats
from clsqfit.language.tree import Node, X
from clsqfit.model.basis import Basis
from clsqfit.model.block import Inputs
from clsqfit.numerics.student import critical_value
from clsqfit.result.region import Region
from clsqfit.result.schema import Input, Noise, ScatterShape
from clsqfit.solver.triangle import column_norms, row_norms
from clsqfit.threads import ordered_map

_PART_CELLS = 2**18
# A profile band along x is solved at no more points than this. Between two of them it follows the
# more extreme of their two curves, which errs by the square of their spacing.
_MOST_PROFILED = 256

# Some x in order, and the z of the lowest and of the highest curve at each.
Anchors: TypeAlias = tuple[Floats, Floats]
_ROUNDING = 1e-9  # of a standard error: the rows that were fitted are themselves no extrapolation


class Intervals(NamedTuple):
    """Some quantities, each with its standard error and the ends of its confidence interval."""

    value: Floats
    std_error: Floats
    low: Floats
    high: Floats


class Neighbour(NamedTuple):
    """The fit at the candidate next to a chosen number. `inference.chosen` explains it."""

    basis: Basis
    z: Floats
    shift: Floats  # the change in the coefficients, as a step in the curve's own z
    factor: Floats  # its row of the factor of the covariance of the steps towards the neighbours


class Curve(Struct, frozen=True):
    """All that prediction needs. It has no rows, so a saved fit has it too."""

    basis: Basis
    z: Floats
    coefficients: Floats  # as reported, which may be more exact than T·z
    factor: Floats  # F, where the covariance of z is s²·F·Fᵀ
    scale: float | None  # s
    scatter: float | None  # the standard deviation of a row whose sigma is 1
    typical_sigma: float
    dof: float  # for Student's t; infinite if sigma was stated
    level: float
    range: tuple[float, float] | None
    extent: tuple[float, float] | None  # of x in the data
    inputs: list[Input]  # other than x
    scatter_dof: float | None = None  # for a new row, if not `dof`
    shape: ScatterShape | None = None  # which multiplies `scatter`, if that is uneven
    region: Region | None = None  # if inequalities are near enough to matter
    neighbours: list[Neighbour] = []
    largest_error: float | None = None  # ‖x·F‖ at any fitted row, if there are several inputs
    inverts_band: bool = False  # The inverse intervals of format 1 divide by the slope instead.
    noise: Noise | None = None

    @property
    def extents(self) -> dict[Node, tuple[float, float]]:
        others = {Node("column", name=each.name): (each.low, each.high) for each in self.inputs}
        return ({X: self.extent} if self.extent else {}) | others

    def moved_to(self, z: Floats, coefficients: Floats) -> "Curve":
        """Another curve of the same model. A formula's tangent moves to its new parameters."""
        basis = self.basis
        if block := basis.formula:
            point = coefficients[[basis.kept[column] for column in block.positions[:-1]]]
            blocks = (*basis.blocks[:-1], replace(block, point=tuple(point.tolist())))
            basis = replace(basis, blocks=blocks)
        return replace(
            self, basis=basis, z=z, coefficients=coefficients, region=None, neighbours=[]
        )

    def values(self, inputs: Inputs, order: int = 0) -> Floats:
        return self._by_parts(inputs, lambda part: self._rows(part, order) @ self.z)

    def values_and_errors(self, inputs: Inputs, order: int = 0) -> tuple[Floats, Floats]:
        band = replace(self, region=None).band(inputs, order)
        return band.value, band.std_error

    def band(self, inputs: Inputs, order: int = 0, anchors: Anchors | None = None) -> Intervals:
        """The curve, or its derivative, with its confidence band."""
        anchors = anchors or self.anchors(inputs, order)

        def of(part: Inputs) -> Floats:
            rows = self._rows(part, order)
            values = rows @ self.z
            steps = [n.basis.design(part, len(rows), order) @ n.z - values for n in self.neighbours]
            ends = None
            if anchors:
                after = np.searchsorted(anchors[0][1:-1], part[X]) + 1
                heights = [np.sum(anchors[1][:, i] * rows, axis=2) for i in (after - 1, after)]
                ends = np.array([np.minimum(*heights)[0], np.maximum(*heights)[1]])
            return np.stack(self._intervals(rows, values, steps, ends))

        band = Intervals(*self._by_parts(inputs, of))
        if self.noise and self.noise.is_count and not order:
            top = 1 if self.noise.trials else math.inf
            for end in (band.low, band.high):  # A part of the curve may be out of range.
                np.clip(end, 0, top, out=end, where=(band.value >= 0) & (band.value <= top))
        for limit in self.region.limits if self.region and X in inputs else ():
            if limit.derivative == order:
                inside = (limit.x <= inputs[X]) & (inputs[X] <= limit.until)
                end, keep = (band.low, np.maximum) if limit.is_floor else (band.high, np.minimum)
                keep(end, limit.bound, out=end, where=inside)
        return band

    def intervals(self, rows: Floats, values: Floats | None = None) -> Intervals:
        """Of the quantities rows·z, where `rows` is m × p.

        For quantities that are not linear in z, give their gradients as `rows`, and their `values`.
        """
        values = rows @ self.z if values is None else values
        return self._intervals(rows, values, [rows @ n.shift for n in self.neighbours])

    def errors(self, rows: Floats) -> Floats:
        """The standard errors of rows·z."""
        return replace(self, region=None).intervals(rows).std_error

    def extrapolates(self, inputs: Inputs) -> Bools:
        """Whether a point is outside the data in some input, or in all of them together.

        The second is so where the curve is less sure than at any row that was fitted.
        """
        outside = np.zeros(_length(inputs), bool)
        for node, (low, high) in self.extents.items():
            if node in inputs:
                outside |= (inputs[node] < low) | (inputs[node] > high)
        if self.largest_error and set(self.basis.inputs) <= inputs.keys():
            errors = self._by_parts(inputs, lambda part: self._unit_errors(self._rows(part, 0)))
            outside |= errors > self.largest_error * (1 + _ROUNDING)
        return outside

    def _intervals(
        self, rows: Floats, values: Floats, steps: list[Floats], ends: Floats | None = None
    ) -> Intervals:
        """`steps` are the changes at each neighbour, and `ends` the profile's, if it is known."""
        scale, t = math.nan if self.scale is None else self.scale, self._t
        errors = scale * self._unit_errors(rows)
        chosen: Floats | float = 0.0
        if steps:
            factor = np.array([each.factor for each in self.neighbours])
            chosen = scale * column_norms(factor.T @ np.array(steps))
            errors = np.hypot(errors, chosen)
        if not self.region:
            return Intervals(values, errors, values - t * errors, values + t * errors)
        if ends is None:
            highest = self.region.highest(np.vstack([-rows, rows]), scale * self.factor, t)
            ends = 0.0 + highest.reshape(2, -1) * [[-1], [1]]
        linear = rows @ self.z
        ends = ends + np.where(np.abs(values - linear) > _ROUNDING * errors, values - linear, 0)
        low, high = np.minimum(ends[0], values), np.maximum(ends[1], values)
        if steps:
            low, high = (
                values - np.hypot(values - low, t * chosen),
                values + np.hypot(high - values, t * chosen),
            )
        return Intervals(values, errors, low, high)

    def anchors(self, inputs: Inputs, order: int, more: Floats | None = None) -> Anchors | None:
        """For a profile at many x. They are at a few of those x, and at any `more`."""
        if not (self.region and self.scale and self.basis.inputs == [X]):
            return None
        x = np.unique(inputs[X][np.isfinite(inputs[X])])
        if _length(inputs) <= _MOST_PROFILED or not len(x):
            return None
        # Half are spread evenly, and half as the points are.
        shares = np.linspace(0, 1, _MOST_PROFILED // 2)
        x = np.sort(
            np.r_[
                x[0] + shares * (x[-1] - x[0]), np.quantile(x, shares), [] if more is None else more
            ]
        )
        rows = self._rows({X: x}, order)
        z = self.region.furthest(np.vstack([-rows, rows]), self.scale * self.factor, self._t)
        return x, z.reshape(2, len(x), -1)

    @property
    def _t(self) -> float:
        return critical_value(self.dof, 1 - self.level)

    def _unit_errors(self, rows: Floats) -> Floats:
        return row_norms(rows @ self.factor)

    def _rows(self, inputs: Inputs, order: int) -> Floats:
        return self.basis.design(inputs, _length(inputs), order)

    def _by_parts(self, inputs: Inputs, reduce: Callable[[Inputs], Floats]) -> Floats:
        step = max(256, _PART_CELLS // self.basis.size)

        def part(first: int) -> Floats:
            with np.errstate(all="ignore"):
                return reduce({node: each[first : first + step] for node, each in inputs.items()})

        starts = range(0, max(1, _length(inputs)), step)
        return np.concatenate(list(ordered_map(part, starts)), axis=-1)


def _length(inputs: Inputs) -> int:
    return len(next(iter(inputs.values())))
