"""The covariance of a fit whose errors are serial, uneven or both.

With the textbook's factor F and U = W½·X·F, the fit errs by F·Uᵀ·e, where e are the rows' errors.
So its covariance is F·B·Fᵀ, with B = Uᵀ·D·C·D·U. The diagonal D is the scatter of each row, from
`uneven`, and C is the covariance of e/D, from `serial`. A penalty adds its share I − UᵀU to B, as
the Bayesian covariance does, at the variance that the errors have where the penalty takes over.

Under a robust loss the pull ψ(r) takes the place of e, and B is divided on both sides by
Uᵀ·ψ′·U. Where the scatter is uneven, the means of ψ² and ψ′ are those for normal errors.
"""

import math
from collections.abc import Set
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from clsqfit.arrays import Floats
from clsqfit.estimators.design import Part
from clsqfit.estimators.losses import MAD_OF_NORMAL
from clsqfit.inference import serial
from clsqfit.inference.allowance import Allowance
from clsqfit.inference.cells import MOST_CELLS, Cells, cells_of
from clsqfit.inference.coarse import Coarse, coarse_of
from clsqfit.inference.covariance import Scatter
from clsqfit.inference.residuals import Diagnostics, Extremes
from clsqfit.inference.screening import CAP, Sample, is_uneven, sizes_of
from clsqfit.inference.uneven import scatter_shape
from clsqfit.language.tree import X
from clsqfit.numerics.sorting import stable_order
from clsqfit.result.schema import ScatterShape

_NORMAL = np.linspace(-5, 5, 401)
_DENSITY = np.exp(-(_NORMAL**2) / 2) / np.exp(-(_NORMAL**2) / 2).sum()
# A knot at an end rests on about this share of the rows for each knot, as a line's end does.
_END_SHARE = 0.5
_UNPENALIZED = 1e-6  # A penalty that takes fewer parameters than this is rounding, or no matter.


class _Variances(NamedTuple):
    """What the model of the errors gives for the columns D·U."""

    products: Floats  # B, without the penalty's share
    dof: float
    scatter: float = 1.0  # the standard deviation of a new row, over that of the residuals
    scatter_dof: float = math.inf
    memory: float = 1.0  # how many neighbouring rows tell as much as one
    correlation: float | None = None  # of neighbouring cells


def examined(
    fit: Diagnostics, factor: Floats, seen: Extremes, tested: Set[str], stated: Set[str]
) -> Allowance | None:
    """The errors that allow for what is `stated`, and for what is `tested` and found; if any is."""
    sample, coarse = seen.sample, coarse_of(fit, factor, seen.pools)
    errors, rows = _Errors(fit, factor, coarse), fit.estimate.setup.design.rows
    may_be_serial = rows.order is not None and "serial" in tested | stated

    def finds_serial(errors: _Errors) -> bool:
        return may_be_serial and ("serial" in stated or errors.periodogram.is_serial())

    is_serial = finds_serial(errors)
    if "uneven" in tested | stated:
        sizes, steps = sizes_of(sample), sample
        if is_serial:
            steps = _innovations(sample)
            sizes = sizes_of(steps)
        typical = fit.scatter.sd * float(sizes.mean() / sizes_of(sample).mean())
        capped = np.minimum(sizes, CAP * typical)
        if "uneven" in stated or is_uneven(steps, capped, fit.covariance.dof, is_serial):
            shape = scatter_shape(steps, sizes, typical, rows.x is not None)
            shape = _calibrated(shape, sample, fit)
            coarse = coarse if coarse and coarse.follows(shape, fit.z) else None
            errors = _Errors(fit, factor, coarse, shape)
            # Uneven scatter can pass for correlation, and can hide it.
            is_serial = finds_serial(errors)
    return errors.allowance(is_serial, sample) if is_serial or errors.shape else None


def _root(covariance: Floats) -> Floats:
    try:
        return np.asarray(np.linalg.cholesky(covariance))
    except np.linalg.LinAlgError:  # Rounding has left it a variance that is not positive.
        values, vectors = np.linalg.eigh(covariance)
        return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


def _innovations(sample: Sample) -> Sample:
    """The sample in order, with what each residual adds to the one before it.

    These are nearly independent, and follow the scatter as the residuals do. Where the order is
    not that of x, neighbours may differ in their scatter, and the residuals are left as they are.
    """
    rank = stable_order(sample.order)
    ordered = Sample(*(each[rank] for each in sample))
    if not np.array_equal(sample.order, sample.x):
        return ordered
    r = ordered.residuals
    steps = r[1:] - (r[1:] @ r[:-1]) / (r @ r) * r[:-1]
    return Sample(steps, *(each[1:] for each in ordered[1:]))


def _calibrated(shape: ScatterShape, sample: Sample, fit: Diagnostics) -> ScatterShape:
    """The shape, scaled to the standard deviation of the residuals that are no outliers."""
    sizes = sizes_of(sample) / shape.at(sample.x, sample.fit)
    sd = float(np.median(sizes)) / MAD_OF_NORMAL if fit.estimate.loss else 0.0
    if not sd:
        sd = math.sqrt(np.mean(np.minimum(sizes, (CAP + 1) * sizes.mean() / 0.8) ** 2))
    return replace(shape, heights=[sd * each for each in shape.heights])


class _Errors(Struct, frozen=True, eq=False, dict=True):
    """The errors of one fit, whose scatter has this shape, or is even."""

    fit: Diagnostics
    factor: Floats  # F
    coarse: Coarse | None  # cells that stand for the rows, and spare every pass
    shape: ScatterShape | None = None

    def allowance(self, is_serial: bool, sample: Sample) -> Allowance:
        fit, scatter, shape = self.fit, self.fit.scatter, self.shape
        products, bread, squares, pull_squares = self._sums
        found = _Variances(products * squares / fit.covariance.dof, fit.covariance.dof)
        found = self._serial() if is_serial else found
        middle, penalty = found.products, self._penalty
        if np.trace(penalty) > _UNPENALIZED:
            plain = np.eye(len(penalty)) - penalty
            middle = middle + penalty * np.sum(middle * penalty) / np.sum(plain * penalty)
        root = _root(middle)
        if fit.estimate.loss and shape:  # Otherwise the two add up to the identity.
            root = np.asarray(np.linalg.solve(bread + penalty, root))
        # The textbook's scale holds Huber's corrections, and the mix is relative to that scale.
        unit = pull_squares / fit.covariance.dof
        dof, scatter_dof = found.dof, min(found.scatter_dof, fit.covariance.dof)
        if shape:
            local = max(_END_SHARE * min(fit.covariance.dof, len(sample.x)) / len(shape.knots), 1)
            # Noisy rows count for more in the errors, so that these rest on fewer rows.
            dof = 1 / (1 / dof + 1 / (2 * local)) if is_serial else min(dof, 2 * local)
            scatter, scatter_dof = Scatter(1.0, local, scatter.scale), min(scatter_dof, 2 * local)
        return Allowance(
            root / math.sqrt(unit),
            found.products / unit,
            dof,
            scatter,
            shape,
            found.scatter * scatter.sd,
            scatter_dof,
            found.correlation,
            found.memory,
        )

    @cached_property
    def periodogram(self) -> serial.Periodogram:
        """Of the residuals over their scatter, after a fit that weights them by it."""
        modes, size = self._modes, self.factor.shape[1]
        if self.shape:
            # Otherwise the error that the noisy rows leave in the curve would show in the quiet
            # ones as a slow drift.
            products = modes.products(np.ones(modes.values.shape[1] + 1))
            values, vectors = np.linalg.eigh(products[:-1, :-1] + self._penalty / self._typical**2)
            whiten = (vectors / np.sqrt(np.maximum(values, 1e-12 * values.max(initial=0)))).T
            mix = np.eye(size + 1)
            mix[:-1, :-1], mix[-1, :-1] = whiten, -(whiten @ products[:-1, -1]) @ whiten
            modes = modes.mixed(mix)
        return serial.periodogram_of(modes)

    def _serial(self) -> _Variances:
        seen, design = self.periodogram, self.fit.estimate.setup.design
        model, cells = serial.serial_model(seen), len(seen.dof) - 1

        def scaled(part: Part) -> Floats:
            return self._reach(part) * self._moments(part)[0]

        if self.shape and self.coarse:
            modes = self.coarse.modes(scaled(self.coarse.middles))
        elif self.shape:
            modes = serial.modes_of(design, self._cells, scaled)
        else:
            modes = self._modes.without_last()
        rows = np.append(np.ones(cells), modes.rows - cells)
        variance = float(rows @ model.variances) / modes.rows
        between = model.variances[:-1]
        alike = float(between @ np.cos(np.pi * np.arange(cells) / cells) / between.sum())
        if modes.rows > 2 * cells:  # Most rows then have their nearest neighbours in their cell.
            alike = 1 - float(model.variances[-1]) / variance
        return _Variances(
            modes.products(model.variances),
            model.dof_of(modes.squares.sum(axis=0), seen),
            math.sqrt(variance * seen.dof.sum() / seen.squares.sum()),
            model.dof_of(rows, seen),
            memory=float(between[0]) / variance,
            correlation=max(alike, 0.0),
        )

    @cached_property
    def _cells(self) -> Cells:
        return cells_of(self.fit.estimate.setup.design.rows)

    @cached_property
    def _modes(self) -> serial.Modes:
        """Of U/D, and last of the pulls over D."""
        if coarse := self.coarse:
            sd = self._moments(coarse.middles)[0] if self.shape else 1.0
            both = np.vstack([self._reach(coarse.middles), coarse.pulls]) / sd
            return coarse.modes(both, float(np.sum(coarse.squares / sd**2)))

        design = self.fit.estimate.setup.design
        if not self.shape and design.rows.count > 2 * MOST_CELLS:
            return self._pooled_modes()

        def columns(part: Part) -> Floats:
            both = np.vstack([self._reach(part), self.fit.pulls(part.residuals(self.fit.z))])
            return both / self._moments(part)[0] if self.shape else both

        return serial.modes_of(design, self._cells, columns)

    def _pooled_modes(self) -> serial.Modes:
        """The same under even scatter, where F can wait until the rows are in their cells."""

        def columns(part: Part) -> Floats:
            return np.vstack([part.columns, self.fit.pulls(part.residuals(self.fit.z))])

        design = self.fit.estimate.setup.design
        totals, last = serial.cell_sums(design, self._cells, columns, slice(-1, None))
        mixed, plain = last[:, :-1] @ self.factor, np.eye(len(self._penalty)) - self._penalty
        products = np.block([[plain, mixed.T], [mixed, last[:, -1:]]])
        return serial.modes_from(np.vstack([self.factor.T @ totals[:-2], totals[-2:]]), products)

    @cached_property
    def _penalty(self) -> Floats:
        """I − UᵀU."""
        reach = self.fit.estimate.setup.data.design @ self.factor
        return np.asarray(np.eye(reach.shape[1]) - reach.T @ reach)

    @cached_property
    def _typical(self) -> float:
        assert self.shape is not None
        return float(np.mean(self.shape.heights))

    @cached_property
    def _sums(self) -> tuple[Floats, Floats, float, float]:
        """Uᵀ·D²·U, then Uᵀ·ψ′·U over the mean of ψ′, then Σ(ψ/D)² and Σψ²."""
        plain = np.eye(len(self._penalty)) - self._penalty
        if not self.shape:
            squares = float(self.periodogram.squares.sum())
            return plain, plain, squares, squares

        def sums(part: Part, squares: Floats, counts: Floats | float) -> tuple[Floats, Floats]:
            reach, (sd, slope) = self._reach(part), self._moments(part)
            scaled = reach * sd
            bread = (reach * slope) @ reach.T if self.fit.estimate.loss else 0 * plain
            totals = [np.sum(squares / sd**2), squares.sum(), np.sum(slope * counts)]
            return np.array([scaled @ scaled.T, bread]), np.array(totals)

        def of_rows(part: Part) -> tuple[Floats, Floats]:
            return sums(part, self.fit.pulls(part.residuals(self.fit.z)) ** 2, 1.0)

        design, matrices, totals = self.fit.estimate.setup.design, np.zeros(()), np.zeros(3)
        if coarse := self.coarse:
            matrices, totals = sums(coarse.middles, coarse.squares, coarse.middles.sqrt_weights**2)
        else:
            for more, numbers in design.map(of_rows):
                matrices, totals = matrices + more, totals + numbers
        bread = matrices[1] * design.rows.count / totals[2] if self.fit.estimate.loss else plain
        return matrices[0], bread, float(totals[0]), float(totals[1])

    def _reach(self, part: Part) -> Floats:
        """Uᵀ."""
        return np.asarray(self.factor.T @ part.columns)

    def _moments(self, part: Part) -> tuple[Floats, Floats]:
        """For each row, D and the mean of ψ′."""
        assert self.shape is not None
        height = self.fit.z @ part.columns / part.sqrt_weights
        sd = self.shape.at(part.rows.inputs.get(X), height)
        if not (loss := self.fit.estimate.loss):
            return sd, np.ones(len(sd))
        grid = np.geomspace(min(self.shape.heights), 4 * max(self.shape.heights), 50)
        errors = np.outer(grid, _NORMAL)
        pulls, slopes = (
            np.sqrt(self.fit.pulls(errors) ** 2 @ _DENSITY),
            loss.slope(errors) @ _DENSITY,
        )
        return np.interp(sd, grid, pulls), np.interp(sd, grid, slopes)
