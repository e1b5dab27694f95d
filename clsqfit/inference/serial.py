"""Errors that are alike in neighbouring rows: a test for them, and a model of them.

The sums of the residuals in m cells, each divided by the root of its count, are turned into m
modes by the cosine transform. Mode j has the frequency ω = πj/m. Under AR(1) errors with white
noise added, the modes are nearly independent, with the variances σ²·f, where

    f = 1 + κ / ((1 − ρ)² + 4ρ·sin²(ω/2)).

What differs within the cells is one more mode, with f = 1 and many degrees of freedom. The fit
takes up some of each mode, so that its square has the mean σ²·f·d with d ≤ 1. Counting each mode
d times gives Whittle's approximation to the restricted likelihood, which needs no m × m matrix:

    deviance = Σ d·log f + (Σ d)·log Σ (square / f).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clsqfit.arrays import Floats
from clsqfit.estimators.design import Design, Part
from clsqfit.inference.cells import MOST_CELLS, Cells
from clsqfit.inference.screening import ALPHA
from clsqfit.numerics.tails import chance_positive

_BANDS = 64  # The likelihood pools modes of nearly the same frequency into about so many.
_GRID = np.linspace(-1, 1, 13)
_ZOOMS = 6  # Each makes the grid three times finer, which leaves ρ and κ to about 1%.
_LOG_KAPPA = 16.0  # Beyond ± this, either the white noise or the rest is nothing.
_FEWEST_DOF = 3.0  # Below this, Satterthwaite's rule gives far wider intervals than are needed.


class Modes(NamedTuple):
    """Some k columns over the rows, as the cosine transform of their cells."""

    values: Floats  # k × m
    within: Floats  # k × k: the sums of products that the cells' sums leave out
    rows: int

    def products(self, variances: Floats) -> Floats:
        """The k × k covariance of columns·errors, given the variance of each of the m + 1 modes."""
        return np.asarray(
            (self.values * variances[:-1]) @ self.values.T + variances[-1] * self.within
        )

    def without_last(self) -> "Modes":
        return Modes(self.values[:-1], self.within[:-1, :-1], self.rows)

    def mixed(self, mix: Floats) -> "Modes":
        """Those of the columns mix·columns."""
        return Modes(mix @ self.values, mix @ self.within @ mix.T, self.rows)

    @property
    def squares(self) -> Floats:
        """k × (m + 1): each column's sum of squares, mode by mode."""
        return np.column_stack([self.values**2, np.maximum(self.within.diagonal(), 0)])


class Periodogram(NamedTuple):
    """The residuals' square in each of the m + 1 modes, and the degrees of freedom d of each."""

    squares: Floats
    dof: Floats

    def is_serial(self) -> bool:
        """Durbin and Watson's test. What differs within a cell counts as the roughest mode."""
        weights = np.minimum(frequencies(len(self.dof) - 1), 4)
        seen = self.dof > 1e-6  # Less is the rounding of a mode that the fit takes up whole.
        ratio = weights[seen] @ self.squares[seen] / self.squares[seen].sum()
        return (
            int(seen.sum()) > 1 and chance_positive(ratio - weights[seen], self.dof[seen]) < ALPHA
        )


class SerialModel(NamedTuple):
    """The likeliest AR(1) errors with white noise."""

    rho: float
    variances: Floats  # σ²·f, for each mode
    slopes: Floats  # 3 × (m + 1): how log(σ²·f) changes with each of its three parameters

    def dof_of(self, shares: Floats, seen: Periodogram) -> float:
        """Satterthwaite's degrees of freedom for the variance Σ share·σ²·f."""
        slope = self.slopes @ (shares * self.variances) / (shares @ self.variances)
        information = (self.slopes * seen.dof) @ self.slopes.T
        # A parameter that the modes cannot tell from the others, as κ where ρ is 0, is left out.
        doubt = float(slope @ np.linalg.lstsq(information, slope, rcond=1e-10)[0])
        return min(max(1 / doubt, _FEWEST_DOF), float(seen.dof.sum()))


def modes_of(design: Design, cells: Cells, columns: Callable[[Part], Floats]) -> Modes:
    """One pass. `columns` gives k × n values for a part of n rows."""
    return modes_from(*cell_sums(design, cells, columns, slice(None)))


def cell_sums(
    design: Design, cells: Cells, columns: Callable[[Part], Floats], paired: slice
) -> tuple[Floats, Floats]:
    """The `totals` of `modes_from`, and the products of the `paired` columns with them all."""
    order, count = design.rows.order, min(design.rows.count, MOST_CELLS)
    assert order is not None

    def reduce(part: Part) -> tuple[Floats, Floats]:
        values, labels = columns(part), cells.labels(part.rows.inputs[order])
        sums = np.empty((len(values) + 1, count))
        for own, each in zip(sums, (*values, None), strict=True):
            own[:] = np.bincount(labels, each, count)
        return sums, values[paired] @ values.T

    parts = design.map(reduce)
    totals, products = next(parts)
    for sums, more in parts:
        totals += sums
        products += more
    return totals.compress(totals[-1] > 0, axis=1), products


def modes_from(totals: Floats, products: Floats) -> Modes:
    """`totals` has each column's sum in each cell, and last the cells' counts."""
    values = cosine_transform(totals[:-1] / np.sqrt(totals[-1]))
    return Modes(values, products - values @ values.T, round(totals[-1].sum()))


def cosine_transform(values: Floats) -> Floats:
    """The orthonormal transform of type II, along the last axis."""
    count = values.shape[-1]
    # With the odd places turned back after the even ones, a transform of the same length serves,
    # and each of its terms holds two modes (Makhoul).
    waves = np.fft.rfft(np.concatenate([values[..., ::2], values[..., 1::2][..., ::-1]], axis=-1))
    waves *= np.exp(-0.5j * np.pi * np.arange(count // 2 + 1) / count) * math.sqrt(2 / count)
    waves[..., 0] /= math.sqrt(2)
    return np.concatenate([waves.real, -waves.imag[..., (count - 1) // 2 : 0 : -1]], axis=-1)


def periodogram_of(modes: Modes) -> Periodogram:
    """The last column is the residuals, and the others are U, where U·Uᵀ is the hat matrix."""
    reach, within = modes.values[:-1], modes.within[:-1, :-1]
    # The diagonal of (I − U·Uᵀ)² is 1 − uᵀ·(2·I − UᵀU)·u.
    taken = 2 * np.eye(len(reach)) - reach @ reach.T - within
    inside = modes.rows - reach.shape[1] - np.sum(taken * within)
    dof = np.append(1 - np.sum(reach * (taken @ reach), axis=0), inside)
    return Periodogram(modes.squares[-1], np.maximum(dof, 0))


def frequencies(count: int) -> Floats:
    """4·sin²(ω/2) for each of `count` modes, and infinity for what lies within the cells."""
    return np.append(4 * np.sin(np.pi / 2 * np.arange(count) / count) ** 2, np.inf)


def spectrum(rho: Floats | float, kappa: Floats | float, frequency: Floats) -> Floats:
    """f. It needs ρ above zero."""
    return 1 + kappa / ((1 - rho) ** 2 + rho * frequency)


def banded(values: Floats) -> Floats:
    """Sums over bands of modes, along the last axis. The lowest and the last stay alone."""
    count = values.shape[-1] - 1
    starts = sorted({0, count, *np.geomspace(1, count, _BANDS).astype(int).tolist()})
    return np.asarray(np.add.reduceat(values, starts, axis=-1))


def likeliest(deviance: Callable[[Floats], Floats], count: int) -> tuple[float, float, float]:
    """ρ, κ and the least deviance, by a grid that closes in. There are `count` cells.

    `deviance` is given a row of f over the bands for each point of the grid.
    """
    frequency = banded(frequencies(count)) / banded(np.ones(count + 1))
    # The grid is in log 1/(1 − ρ) and log κ. The rows cannot show a memory longer than they are.
    low, high = np.array([1e-3, -_LOG_KAPPA]), np.array([math.log(1 + count / 2), _LOG_KAPPA])
    centre, reach = (low + high) / 2, (high - low) / 2
    for _ in range(_ZOOMS):
        axes = np.clip(centre + reach * _GRID[:, None], low, high)
        rho, kappa = -np.expm1(-axes[:, 0]), np.exp(axes[:, 1])
        spectra = spectrum(rho[:, None, None], kappa[:, None], frequency)
        values = deviance(spectra.reshape(-1, len(frequency)))
        i, j = divmod(int(values.argmin()), len(_GRID))
        centre, reach = np.array([axes[i, 0], axes[j, 1]]), reach / 3
    return float(rho[i]), float(kappa[j]), float(values.min())


def serial_model(seen: Periodogram) -> SerialModel:
    squares, dof, count = banded(seen.squares), banded(seen.dof), len(seen.dof) - 1
    rho, kappa, _ = likeliest(
        lambda f: np.log(f) @ dof + dof.sum() * np.log(1 / f @ squares), count
    )
    frequency = frequencies(count)
    shape = spectrum(rho, kappa, frequency)
    by_rho = np.log(spectrum(rho + 1e-4 * (1 - rho), kappa, frequency) / shape)
    slopes = np.array([np.ones(count + 1), 1 / shape, by_rho])
    slopes /= np.abs(slopes).max(axis=1, keepdims=True)
    return SerialModel(rho, shape * (seen.squares @ (1 / shape) / dof.sum()), slopes)
