"""Everything that is known about one fit. Its JSON form is `fit.json`.

What is undefined, or was not asked for, is None.
"""

import math
from typing import Any, Literal, TypeAlias

from msgspec import Struct

from clsqfit.result.curve import Curve

FORMAT = 1

Parameters: TypeAlias = dict[str, int | float | str]


class RowCounts(Struct, frozen=True):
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


class CoefficientResult(Struct, frozen=True):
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
    text: str
    active: bool
    multiplier: float | None = None
    unconstrained: float | None = None
    tension: float | None = None
    touches: list[float] | None = None  # over an interval: where it binds, with stretches' ends
    stretches: list[tuple[float, float]] | None = None
    at_bound: list[str] | None = None  # over several coefficients: those for which it binds
    marks: list[Mark] = []


class Statistics(Struct, frozen=True):
    sse: float
    rmse: float
    residual_sd: float | None
    max_abs_residual: float | None
    r2: float | None
    r2_uncentered: float | None
    dof: float
    aic: float | None
    bic: float | None
    robust_scale: float | None


class Candidate(Struct, frozen=True):
    parameters: Parameters
    error: float | None
    std_error: float | None = None
    effective_parameters: float | None = None  # under `pick: one-se`
    reason: str | None = None  # why it is out


class CrossValidation(Struct, frozen=True):
    chosen: Candidate
    candidates: list[Candidate]
    folds: int | Literal["loo", "gcv"]
    split: str | None
    loss: str
    pick: str
    at_edge: list[str]  # parameters whose chosen value is the least or greatest tried


class Outlier(Struct, frozen=True):
    line: int
    x: float | None
    y: float
    residual: float
    studentized: float | None


class CheckResult(Struct, frozen=True):
    text: str
    passed: bool
    value: float | None
    lines: list[int] = []  # of the rows behind a failure


class Record(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    rows: RowCounts
    coefficients: list[CoefficientResult]
    constraints: list[ConstraintResult]
    regularization: dict[str, float | str | bool]
    statistics: Statistics
    cv: CrossValidation | None
    checks: list[CheckResult]
    outlier_count: int | None
    outliers: list[Outlier]  # the first hundred
    robust: str | None
    data: Data
    spec: dict[str, Any]
    curve: Curve

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def defined(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
