"""The layout of fit.json, which every later release must be able to open.

These structs hold plain data and nothing else, so the code behind them can change freely. None is
what is undefined. A change to what a field means takes a new `FORMAT`, and a migration in `saving`.

Format 1 is format 2 without the fields that have defaults here, so it needs no migration.
"""

import math
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from msgspec import Struct

from clsqfit.arrays import Floats
from clsqfit.statistics import Statistics

FORMAT = 2
AnyCurve = TypeVar("AnyCurve")


class RowCounts(Struct, frozen=True):
    """How many rows were fitted, and how many were not."""

    used: int
    skipped: int
    skipped_lines: list[int]  # the first hundred
    filtered: int  # left out by `where`


class Data(Struct, frozen=True):
    """Where the rows came from. `x`, `y` and `sigma` are expressions over the file's columns."""

    file: str
    x: str | None
    y: str
    x_label: str | None
    y_label: str
    y_extent: tuple[float, float]
    sigma: str | None
    weights: str | None
    origin: str | None  # the date at x = 0
    reading: list[str]  # how the file was read, where that was not plain
    by: str | None = None  # the column of groups, in a joint fit
    noise: str | None = None  # any other noise or loss, in words, such as "quantile 0.9"


class CoefficientResult(Struct, frozen=True):
    """One coefficient as it is reported."""

    name: str
    term: str
    estimate: float
    std_error: float | None
    ci_low: float | None
    ci_high: float | None
    p_value: float | None
    unconstrained_estimate: float | None


class Mark(Struct, frozen=True):
    """Where a constraint acts on the curve: at a point, or from `x` to `until`."""

    kind: Literal["point", "interval", "integral"]
    derivative: int
    x: float
    until: float | None = None
    bound: float | None = None  # the value that this derivative is compared with, if a number


class ConstraintResult(Struct, frozen=True):
    """What one constraint does to the fit."""

    text: str
    active: bool
    multiplier: float | None = None
    unconstrained: float | None = None
    tension: float | None = None
    touches: list[float] | None = None  # over an interval: where it binds, with stretches' ends
    stretches: list[tuple[float, float]] | None = None
    at_bound: list[str] | None = None  # over several coefficients: those for which it binds
    marks: list[Mark] = []


class Candidate(Struct, frozen=True):
    """One model of a search, and its cross-validation error."""

    parameters: dict[str, int | float | str]
    error: float | None
    std_error: float | None = None
    effective_parameters: float | None = None  # under `pick: one-se`
    reason: str | None = None  # why it is out


class CrossValidation(Struct, frozen=True):
    """A search, and its winner."""

    chosen: Candidate
    candidates: list[Candidate]
    folds: int | Literal["loo", "gcv", "reml"]
    split: str | None
    loss: str
    pick: str
    at_edge: list[str]  # parameters whose chosen value is the least or greatest tried


class Outlier(Struct, frozen=True):
    """A row that lies too far from the curve for chance."""

    line: int
    x: float | None
    y: float
    residual: float
    studentized: float | None


class Value(Struct, frozen=True):
    """A number that is derived from the coefficients, such as a half-life."""

    name: str
    text: str
    value: float | None
    std_error: float | None
    ci_low: float | None
    ci_high: float | None
    extrapolated: bool = False  # whether it rests on the curve beyond the data
    note: str = ""  # why it is undefined, or what is doubtful about it


class OtherMinimum(Struct, frozen=True):
    """Other values of a formula's parameters, which fit about as well."""

    estimates: dict[str, float]
    sse: float


class CheckResult(Struct, frozen=True):
    """The verdict of one check."""

    text: str
    passed: bool
    value: float | None
    lines: list[int] = []  # of the rows behind a failure
    line_count: int = 0  # how many rows fail a test of each row; `lines` has the first hundred


class Input(Struct, frozen=True):
    """A column other than x that the curve depends on, and its extent in the data."""

    name: str
    low: float
    high: float


class SavedCoefficient(Struct, frozen=True):
    """A reported coefficient's name and term, and the named family that it belongs to."""

    name: str
    term: str
    family: str = ""
    parts: tuple[str, ...] = ()  # the names by which part() finds it


class SavedBlock(Struct, frozen=True, omit_defaults=True):
    """Working columns: the expression `of`, or some `members` of a family of it."""

    of: str
    positions: tuple[int, ...]
    family: dict[str, Any] | None = None  # its `kind`, and the numbers that define it
    members: tuple[int, ...] = (0,)


class SavedFormula(Struct, frozen=True):
    """The last working columns: the slope of `of` in each parameter, and then its value.

    Columns other than x are written col("..."), so that every other name is a parameter.
    """

    of: str
    parameters: dict[str, float]


class SavedBasis(Struct, frozen=True):
    """The working columns, and for each the reported coefficient that it stands for."""

    coefficients: tuple[SavedCoefficient, ...]
    kept: tuple[int, ...]
    blocks: tuple[SavedBlock, ...]
    constant: tuple[int, ...]
    formula: SavedFormula | None = None


class ScatterShape(Struct, frozen=True):
    """How uneven scatter changes with x or with the fitted y, as a broken line."""

    of: Literal["x", "y"]
    knots: list[float]
    heights: list[float]

    def at(self, x: Floats | None, y: Floats) -> Floats:
        """Beyond an end the line goes on if it is rising outwards, and is level otherwise."""
        places, knots, heights = y if x is None or self.of == "y" else x, self.knots, self.heights
        found = np.interp(places, knots, heights)
        for end, inner in ((0, 1), (-1, -2)) if len(knots) > 1 else ():
            if heights[end] > heights[inner]:
                beyond = np.maximum((places - knots[end]) / (knots[end] - knots[inner]), 0)
                found += beyond * (heights[end] - heights[inner])
        return np.asarray(found)


class Noise(Struct, frozen=True, omit_defaults=True):
    """What a new row's scatter depends on, besides the typical sigma."""

    x_sigma: float = 0.0  # that of a typical row
    sigma: str | None = None  # an expression of x and fit
    is_count: bool = False
    trials: int | None = None  # those of a typical row, if the counts are binomial


class Limit(Struct, frozen=True):
    """A number that the curve, or a derivative, may not pass from `x` to `until`."""

    derivative: int
    x: float
    until: float
    bound: float
    is_floor: bool


class SavedRegion(Struct, frozen=True):
    """The fields of a `Region`."""

    centre: list[float]
    pull: list[float]
    rows: list[list[float]]
    values: list[float]
    limits: list[Limit]


class SavedNeighbour(Struct, frozen=True):
    """The fields of a `Neighbour`."""

    basis: SavedBasis
    z: list[float]
    shift: list[float]
    factor: list[float]


class SavedDual(Struct, frozen=True):
    """What a ridge fit to few rows leaves to its penalty, as in `numerics.dual_factor`."""

    span: list[list[float]]
    deviations: list[float]


class SavedCurve(Struct, frozen=True):
    """The curve Σ z·column, where the covariance of z is scale²·root·rootᵀ."""

    basis: SavedBasis
    z: list[float]
    root: list[list[float]]
    scale: float | None
    scatter: float | None
    typical_sigma: float
    dof: float | None  # None is infinite
    level: float
    range: tuple[float, float] | None
    extent: tuple[float, float] | None
    inputs: list[Input]
    unconstrained_z: list[float] | None
    scatter_dof: float | None = None
    shape: ScatterShape | None = None
    region: SavedRegion | None = None
    neighbours: list[SavedNeighbour] = []
    largest_error: float | None = None
    inverts_band: bool = False
    noise: Noise | None = None
    dual: SavedDual | None = None  # which adds to the covariance that `root` gives


class Errors(Struct, frozen=True):
    """What the errors allow for, where they are not the textbook's."""

    correlation: float | None  # of neighbouring rows, if the errors are serial
    scatter_ratio: float | None  # the greatest scatter over the least, if it is uneven
    factors: tuple[float, float]  # the least and greatest change in a standard error
    is_stated: bool  # by the user, and not found by a test
    dispersion: float | None = None  # the variance of counts over their distribution's, if above 1


class Group(Struct, Generic[AnyCurve], frozen=True):
    """One group of a joint fit."""

    label: str
    rows: int
    sse: float
    curve: AnyCurve


class Document(Struct, Generic[AnyCurve], frozen=True, kw_only=True):
    """The whole file, if its curve is a `SavedCurve`."""

    format: int = FORMAT
    rows: RowCounts
    coefficients: list[CoefficientResult]
    values: list[Value] = []
    other_minima: list[OtherMinimum] = []
    constraints: list[ConstraintResult]
    regularization: dict[str, float | str | bool]
    statistics: Statistics
    cv: CrossValidation | None
    checks: list[CheckResult]
    outlier_count: int | None  # None if the rows are too few to judge
    outliers: list[Outlier]  # the first hundred
    robust: str | None
    errors: Errors | None = None
    data: Data
    spec: dict[str, Any]
    groups: list[Group[AnyCurve]] = []
    curve: AnyCurve  # in a joint fit, the first group's


def defined(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
