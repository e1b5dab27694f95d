"""A fit of a batch, reduced to its `Outcome`. This runs for each of thousands of fits."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from msgspec.structs import asdict, astuple, replace

from clsqfit.batches.baselines import keepsake, matching
from clsqfit.inference.fitted import Fitted
from clsqfit.model.terms import Coefficient
from clsqfit.reading.sources import shown_path
from clsqfit.report.notes import notes
from clsqfit.result.checks import mentions
from clsqfit.result.outcome import Outcome, Series
from clsqfit.result.record import Record
from clsqfit.result.schema import defined
from clsqfit.spec.keys import Spec
from clsqfit.statistics import OCCASIONAL, Statistics

if TYPE_CHECKING:
    from clsqfit.batches.task import Task
    from clsqfit.stack.member import Member

AnyFit = TypeVar("AnyFit", bound="Fitted | Member")

_OWN_FIELDS = ("file", "group", "y", "status", "message", "origin", "folder")
_NEW = "It is new: the baseline has no earlier fit of it."
# These are columns only where some fit has them.
_RARE_FIGURES = ("robust_scale", *OCCASIONAL)


def against_earlier(task: "Task", fitted: AnyFit) -> AnyFit:
    """The fit with its own baseline, if that is to come from an earlier batch."""
    if task.earlier is None:
        return fitted
    return replace(fitted, baseline=matching(task.earlier, fitted.data.y_label))


def outcome_of(
    task: "Task", fitted: "Fitted | Member | Record", spec: Spec, is_kept: bool
) -> Outcome:
    """A joint fit comes as its record, and has no one curve to keep."""
    curve, checks, values = fitted.curve, fitted.checks, fitted.values
    extent, kept, remarks = None, b"", list(notes(fitted))
    if isinstance(fitted, Record):
        estimates = {each.name: (each.estimate, each.std_error) for each in fitted.coefficients}
    else:
        errors = map(defined, np.asarray(fitted.std_errors).tolist())
        pairs = zip(curve.coefficients.tolist(), errors, strict=True)
        estimates = dict(zip(_column_names(curve.basis.coefficients), pairs, strict=True))
        if task.earlier is not None and not fitted.baseline:
            remarks.insert(0, _NEW)
        if is_kept:
            extent, kept = None if curve.inputs else curve.extent, keepsake(fitted)
    named = {each.name: (each.value, each.std_error) for each in values}
    return Outcome(
        shown_path(task.file),
        task.group,
        fitted.data.y_label,
        "failed" if checks and not all(check.passed for check in checks) else "ok",
        checks=checks,
        notes=remarks,
        figures=_figures(fitted, spec),
        coefficients=estimates | named,
        values=list(named),
        folder=task.folder,
        x_label=fitted.data.x_label,
        extent=extent,
        keepsake=kept,
        key=task.key,
    )


def series_of(tasks: "Sequence[Task]", members: "Sequence[Member]", first: Outcome) -> Series:
    """The outcomes of bare members, given the first of them."""
    statistics = zip(*(astuple(each.statistics) for each in members), strict=True)
    figures: dict[str, Any] = dict(zip(Statistics.__struct_fields__, statistics, strict=True))
    figures["rows"] = [each.rows.used for each in members]
    estimates = zip(*(each.estimates for each in members), strict=True)
    errors = zip(*(each.std_errors for each in members), strict=True)
    named = zip(*(each.value_figures or () for each in members), strict=True)
    values: dict[str, Any] = {
        name: tuple(zip(*pairs, strict=True))
        for name, pairs in zip(first.values, named, strict=True)
    }
    shown = {file: shown_path(file) for file in {task.file for task in tasks}}
    return Series(
        first,
        [shown[task.file] for task in tasks],
        [task.group for task in tasks],
        {name: figures.get(name) or [value] * len(tasks) for name, value in first.figures.items()},
        dict(zip(first.coefficients, zip(estimates, errors, strict=True), strict=False)) | values,
        [each.subjects or [] for each in members],
    )


@lru_cache(maxsize=32)
def _column_names(coefficients: tuple[Coefficient, ...]) -> list[str]:
    return [
        f"a{position}" if each.name in _OWN_FIELDS else each.name
        for position, each in enumerate(coefficients, 1)
    ]


def _figures(fitted: "Fitted | Member | Record", spec: Spec) -> dict[str, int | float | str | None]:
    rows = fitted.rows
    figures = {"rows": rows.used, "skipped": rows.skipped, **asdict(fitted.statistics)}
    for name in _RARE_FIGURES:
        if figures[name] is None:
            del figures[name]
    if spec.checks and mentions(spec.checks, "outliers"):
        figures["outliers"] = fitted.outlier_count
    if fitted.cv:
        figures["cv_error"] = fitted.cv.chosen.error
        figures |= {f"cv_{key}": value for key, value in fitted.cv.chosen.parameters.items()}
    if fitted.data.origin:
        figures["origin"] = fitted.data.origin
    return figures
