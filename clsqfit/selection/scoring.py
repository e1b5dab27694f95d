"""The cross-validation error of each candidate that shares one set of columns.

The error is the mean, over the folds, of the weighted mean loss on a fold's rows when the model is
refitted without them, as `refits` does. For a fit that is linear in y, `shortcuts` gives the same
numbers sooner. This module chooses between the two, and chooses the strengths that `auto` tries.
"""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from clsqfit.arrays import Floats, Ints
from clsqfit.errors import ClsqfitError
from clsqfit.estimators import refit
from clsqfit.estimators.base import Estimator, Setup
from clsqfit.estimators.design import Design
from clsqfit.estimators.least_squares import LeastSquares
from clsqfit.inference.covariance import NO_FREEDOM, covariance_of
from clsqfit.model.definition import ModelDefinition
from clsqfit.result.schema import Candidate, defined
from clsqfit.selection import shortcuts
from clsqfit.selection.candidates import with_hyperparameter
from clsqfit.selection.fold_errors import FoldErrors
from clsqfit.selection.folds import ALWAYS_TRAINED, Folds
from clsqfit.selection.refits import Reasons, Refits
from clsqfit.solver.failures import Conflict, Unsolvable
from clsqfit.solver.path import RegularizationPath
from clsqfit.solver.triangle import Triangle, is_kept_whole, merge

# `auto` tries a coarse grid of strengths, then a finer one next to the best of them.
_COARSE_PER_DECADE = 2
_MOST_COARSE = 48
_FINE = 4
_STRENGTHS_AT_ONCE = 64  # which bounds the memory of the hat matrix's formulas
_WIDE = 64  # columns, past which the hat matrix beats refits, and patterns of constraints do not
_SMALL_CELLS = 2**14  # Up to here the hat matrix beats refits too, by its fewer calls.
_PATTERN_ROWS = 100  # With fewer, each row has a pattern of binding constraints to itself.


class Rules(NamedTuple):
    """What is the same for every candidate of a search."""

    folds: Folds
    loss: str
    pick: str
    is_serial: bool = False  # under reml


class Scored(NamedTuple):
    """A definition with one value for everything, and how it did."""

    definition: ModelDefinition
    candidate: Candidate


class Scorer(Struct, frozen=True, eq=False, dict=True):
    """Scores each subspace of one design at each hyperparameter."""

    design: Design
    estimator: Estimator
    rules: Rules

    def score(self, values: list[float] | None) -> list[Scored]:
        """`values` are the hyperparameters, or None for `auto`."""
        if self.rules.folds.kind == "gcv" and self._nonlinearity:
            raise ClsqfitError(
                f"gcv needs a fit that is linear in y, and with {self._nonlinearity} it is not",
                "Use --cv with a count of folds, or loo.",
            )
        if values is not None:
            return [each for row in self._scored(values) for each in row]
        try:
            low, high = self._path.useful_range()
        except (Unsolvable, ClsqfitError):
            low = high = 1.0  # Scoring this will give the reason.
        count = min(_MOST_COARSE, round(_COARSE_PER_DECADE * math.log10(high / low)) + 1)
        grid = np.geomspace(low, high, (count - 1) * _FINE + 1).tolist()
        coarse = self._scored(grid[::_FINE])
        errors = np.array([[each.candidate.error for each in row] for row in coarse], float)
        best = _FINE * int(np.nan_to_num(errors, nan=np.inf).min(axis=0).argmin())
        near = [s for i, s in enumerate(grid) if i % _FINE and abs(i - best) < _FINE]
        fine = self._scored(near) if near else [[] for _ in coarse]
        return [
            each
            for first, second in zip(coarse, fine, strict=True)
            for each in sorted(first + second, key=lambda s: s.definition.hyperparameter_value)
        ]

    @cached_property
    def whole(self) -> Triangle:
        """All the rows."""
        if self._has_formula and self._is_small and self.rules.folds.labels is not None:
            return self.design.unreduced()
        is_direct = self._has_formula or self._has_patterns
        return self.design.reduce() if is_direct else merge(self._held_out.values())

    @cached_property
    def _nonlinearity(self) -> str | None:
        return self.estimator.nonlinearity(self.design.model)

    @cached_property
    def _has_formula(self) -> bool:
        """Whether the hat matrix gives the errors, and gives them sooner than refits would."""
        folds, model, count = self.rules.folds, self.design.model, self.design.rows.count
        is_square = count > _WIDE and is_kept_whole(count, model.basis.size + 2)
        is_held = (is_square or self._is_small) and folds.split != "forward"
        rescales = bool(model.definition.spec.scale and model.definition.spec.ridge)
        is_fixed = not (self._nonlinearity or rescales)
        return folds.kind == "gcv" or (is_fixed and (folds.kind == "loo" or is_held))

    @property
    def _is_small(self) -> bool:
        return self.design.rows.count * (self.design.model.basis.size + 2) <= _SMALL_CELLS

    @cached_property
    def _has_patterns(self) -> bool:
        """Whether single rows are left out of a fit that only inequalities make nonlinear."""
        model, spec = self.design.model, self.design.model.definition.spec
        return (
            self.rules.folds.kind == "loo"
            and type(self.estimator) is LeastSquares
            and self._nonlinearity is not None
            and not (spec.penalty == "radius" or spec.scale or model.definition.has_components)
            and model.basis.size <= _WIDE
            and self.design.rows.count > _PATTERN_ROWS
        )

    @cached_property
    def _refits(self) -> Refits:
        return Refits(self.design, self.estimator, self.rules.folds, self.rules.loss)

    @cached_property
    def _labels(self) -> Ints:
        labels = self.rules.folds.labels
        return np.arange(self.design.rows.count) if labels is None else labels

    @cached_property
    def _held_out(self) -> dict[int, Triangle]:
        return self.design.reduce_by(self._labels)

    @cached_property
    def _setup(self) -> Setup:
        return Setup(self.design, self.whole, span=self.design.model.directions(self.whole))

    @cached_property
    def _path(self) -> RegularizationPath:
        return RegularizationPath(self._setup.problem())

    def _scored(self, values: list[float]) -> list[list[Scored]]:
        """A row of candidates for each subspace."""
        reasons: Reasons = {}
        if self._has_formula:
            errors, std_errors = self._by_formula(values, reasons)
        elif self._has_patterns:
            found_each = [self._by_patterns(values, i, reasons) for i in range(len(values))]
            errors, std_errors = np.hstack(found_each)
        else:
            total = self._refits.errors(self._labels, self._held_out, values, reasons)
            errors, std_errors = total.mean, total.std_error
        sizes = np.full(len(errors), np.nan)
        if self.rules.pick == "one-se":
            sizes = self._refits.for_each(self.whole, None, values, reasons, self._parameters, 1)[
                :, 0
            ]
        found = []
        for i, (subspace, value) in enumerate(product(self._refits.subspaces, values)):
            definition = with_hyperparameter(subspace, value)
            figures = (
                [None] * 3 if i in reasons else map(defined, (errors[i], std_errors[i], sizes[i]))
            )
            error, std_error, size = figures
            candidate = Candidate(definition.choices, error, std_error, size, reasons.get(i))
            found.append(Scored(definition, candidate))
        return [found[first : first + len(values)] for first in range(0, len(found), len(values))]

    def _by_formula(self, strengths: list[float], reasons: Reasons) -> tuple[Floats, Floats]:
        errors, std_errors = np.full((2, len(strengths)), np.nan)
        order = sorted(range(len(strengths)), key=strengths.__getitem__)
        for first in range(0, len(order), _STRENGTHS_AT_ONCE):
            some = order[first : first + _STRENGTHS_AT_ONCE]
            for _, band in groupby(some, lambda i: self._band(strengths[i])):
                places, failed = list(band), Reasons()
                try:
                    total = self._within_band([strengths[i] for i in places], failed)
                    errors[places], std_errors[places] = total.mean, total.std_error
                except Unsolvable as failure:
                    failed = dict.fromkeys(
                        range(len(places)), self._refits.reason(failure, self._setup)
                    )
                reasons.update({places[i]: reason for i, reason in failed.items()})
        return errors, std_errors

    def _by_patterns(self, strengths: list[float], place: int, reasons: Reasons) -> Floats:
        """The error at one of the strengths, above its standard error."""
        total, failed = FoldErrors(1), Reasons()
        try:
            problem = replace(self._setup.problem(), strength=strengths[place])
            total, doubtful = shortcuts.leave_one_out_bounded(self.design, problem, self.rules.loss)
            self._add_refits(total, doubtful, [strengths[place]], failed)
        except Conflict as failure:
            failed[0] = self._refits.reason(failure, self._setup)
        if failed:
            reasons[place] = failed[0]
        return np.array([total.mean, total.std_error])

    def _band(self, strength: float) -> float:
        """Strengths of one band share an SVD."""
        try:
            return self._path.anchor(strength)
        except Conflict:
            return 0.0

    def _within_band(self, strengths: list[float], reasons: Reasons) -> FoldErrors:
        path, data, folds, loss = self._path, self.whole, self.rules.folds, self.rules.loss
        if folds.kind == "gcv":
            spectrum = path.covering(strengths[0])
            left = np.array([1 - spectrum.effective_parameters(s) / data.rows for s in strengths])
            for place in np.flatnonzero(left < NO_FREEDOM).tolist():
                reasons[place] = "it leaves no degrees of freedom"
            losses = np.array([data.sse(spectrum.at(s)) for s in strengths]) / data.weight
            return FoldErrors.of((losses / np.maximum(left, NO_FREEDOM) ** 2)[:, None])
        if folds.labels is None:
            total, doubtful = shortcuts.leave_one_out(self.design, path, strengths, loss)
        else:
            total, doubtful = shortcuts.leave_folds_out(path, strengths, loss, folds.labels)
        self._add_refits(total, doubtful, strengths, reasons)
        return total

    def _add_refits(
        self, total: FoldErrors, doubtful: Ints, strengths: list[float], reasons: Reasons
    ) -> None:
        if len(doubtful):
            labels = np.where(np.isin(self._labels, doubtful), self._labels, ALWAYS_TRAINED)
            total.add(
                self._refits.errors(labels, self.design.reduce_by(labels), strengths, reasons)
            )

    def _parameters(self, setup: Setup, count: int) -> Callable[[float], float]:
        """The effective number of parameters, as a function of the hyperparameter."""
        if count > 2 and not self._nonlinearity:
            return lambda strength: self._path.covering(strength).effective_parameters(strength)
        return lambda value: covariance_of(refit(setup, hyperparameter=value)).parameters
