"""What `--baseline` names: one saved fit, or the fits of an earlier batch.

A batch's journal keeps a `Keepsake` of each fit, so that its folder serves with or without
`--each`. A fit is compared with the earlier one of the same file name, group and y.
"""

from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from operator import eq
from os import PathLike
from pathlib import Path, PurePosixPath

import msgspec
import numpy as np
from msgspec import Raw, Struct

from clsqfit.arrays import Floats
from clsqfit.errors import ClsqfitError, Place
from clsqfit.language.tree import X
from clsqfit.model.basis import Basis
from clsqfit.result.curve import Curve
from clsqfit.result.outcome import JOURNAL, Outcome
from clsqfit.result.record import Findings, Record
from clsqfit.result.saving import load_record, restored_basis, saved_basis
from clsqfit.result.schema import (
    Candidate,
    CoefficientResult,
    CrossValidation,
    Data,
    Input,
    RowCounts,
    SavedBasis,
    Value,
)
from clsqfit.statistics import Statistics


class Keepsake(Struct, frozen=True):
    """What baseline(...) reads of a fit, besides its outcome. It omits the covariance, for size."""

    basis: Raw  # a `SavedBasis`
    z: list[float]
    range: tuple[float, float] | None
    extent: tuple[float, float] | None
    inputs: list[Input]
    data: Data
    statistics: Statistics
    values: list[Value]
    counts: tuple[int, int, int | None]  # of rows used, of those skipped, and of outliers


def keepsake(fit: Findings) -> bytes:
    curve, rows = fit.curve, fit.rows
    kept = Keepsake(
        _encoded(curve.basis),
        curve.z.tolist(),
        curve.range,
        curve.extent,
        curve.inputs,
        fit.data,
        fit.statistics,
        fit.values,
        (rows.used, rows.skipped, fit.outlier_count),
    )
    return msgspec.json.encode(kept)


@lru_cache(maxsize=32)
def _encoded(basis: Basis) -> Raw:
    """The fits of a batch mostly share one basis."""
    return Raw(msgspec.json.encode(saved_basis(basis)))


@lru_cache(maxsize=32)
def _decoded(basis: bytes) -> Basis:
    return restored_basis(msgspec.json.decode(basis, type=SavedBasis))


def heights(outcome: Outcome, x: Floats) -> Floats:
    """The kept curve at these x."""
    return restored(outcome).curve.values({X: x})


def restored(outcome: Outcome) -> Record:
    """As much of the fit's record as was kept."""
    try:
        kept = msgspec.json.decode(outcome.keepsake, type=Keepsake)
        basis = _decoded(bytes(kept.basis))
        pairs = list(outcome.coefficients.values())[: len(basis.coefficients)]
        coefficients = [
            CoefficientResult(each.name, each.term, value or 0.0, error, None, None, None, None)
            for each, (value, error) in zip(basis.coefficients, pairs, strict=True)
        ]
    except (ValueError, msgspec.DecodeError) as error:
        cause = f"the baseline's fit of {outcome.file} cannot be read: {error}"
        raise ClsqfitError(cause, "Run that batch again.") from None
    curve = Curve(
        basis=basis,
        z=np.array(kept.z),
        coefficients=np.array([each.estimate for each in coefficients]),
        factor=np.zeros((basis.size, 1)),
        scale=None,
        scatter=None,
        typical_sigma=1.0,
        dof=kept.statistics.dof,
        level=0.95,
        range=kept.range,
        extent=kept.extent,
        inputs=kept.inputs,
    )
    cv, cv_error = None, outcome.figures.get("cv_error")
    if isinstance(cv_error, float):
        cv = CrossValidation(Candidate({}, cv_error), [], 0, None, "", "", [])
    return Record(
        rows=RowCounts(kept.counts[0], kept.counts[1], [], 0),
        coefficients=coefficients,
        values=kept.values,
        constraints=[],
        regularization={},
        statistics=kept.statistics,
        cv=cv,
        checks=[],
        outlier_count=kept.counts[2],
        outliers=[],
        robust=None,
        data=kept.data,
        spec={},
        curve=curve,
        unconstrained=None,
    )


class History(Struct):
    """The fits of an earlier batch, by file name and group. Make one with `load_baseline`."""

    fits: dict[tuple[str, str | None], list[Outcome]]

    @property
    def sample(self) -> Record:
        """Any of the fits. They all count days from one date, as a later batch must too."""
        return restored(next(iter(self.fits.values()))[0])

    def of(self, file: str, group: str | None) -> list[Outcome]:
        """The earlier fits of this file and group, one for each y.

        Of files with one name, the one whose path ends most like this is taken, unless two tie.
        """
        steps = _steps(file)
        found = self.fits.get((steps[0], group), [])
        alike = {each.file: _shared(steps, _steps(each.file)) for each in found}
        best = [name for name, count in alike.items() if count == max(alike.values())]
        return [each for each in found if [each.file] == best]


def matching(earlier: list[Outcome], y: str | None) -> Record | None:
    return next((restored(each) for each in earlier if each.y == y), None)


def load_baseline(path: str | PathLike[str]) -> Record | History:
    journal = Path(path, JOURNAL)
    if Path(path, "fit.json").exists() or not journal.is_file():
        return load_record(path)
    # A batch that was interrupted has later lines for fits that it made again.
    latest: dict[tuple[str, str | None, str | None], Outcome] = {}
    with journal.open("rb") as file:
        for line in file:
            with suppress(msgspec.DecodeError, UnicodeError):
                each = msgspec.json.decode(line, type=Outcome)
                if each.keepsake:
                    latest[each.file, each.group, each.y] = each
    if not latest:
        cause = "this batch's folder holds no fit that can be a baseline"
        raise ClsqfitError(cause, "Run that batch again, with -o.", Place(str(path)))
    fits = defaultdict(list)
    for each in latest.values():
        fits[_steps(each.file)[0], each.group].append(each)
    return History(dict(fits))


def _shared(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def _steps(file: str) -> tuple[str, ...]:
    """The file's name, and then its folders from the innermost. It may come from another system."""
    return PurePosixPath(file.replace("\\", "/")).parts[::-1] or ("",)
