"""A few rows that stand for all of them while the valleys are sought.

The terms of fixed shape are the same in every trial. So they are taken out once: everything is
projected onto what their columns, with any penalty's rows below them, cannot fit.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from clsqfit.arrays import Bools, Floats, Ints
from clsqfit.estimators.losses import LOSSES, MAD_OF_NORMAL, Loss
from clsqfit.language.arithmetic import constant
from clsqfit.language.grids import grid_values
from clsqfit.language.tree import Node
from clsqfit.model.basis import Basis
from clsqfit.model.tangent import Tangents
from clsqfit.numerics.sorting import stable_order
from clsqfit.rows.rows import RowBlock, Rows
from clsqfit.solver.triangle import Triangle, column_norms

_ROWS_PER_GROUP = 400  # of parameters, such as one peak's
_MOST_ROWS = 4000
_MOST_AVERAGED = 2**18
_MOST_MAGNIFIED = 2**17  # rows, on which a search takes some seconds
_FEATURE = 5.0  # standard deviations, which noise passes about once in a million means
_DEPENDENT = 1e-12  # of a column of length 1
_ROUNDING = 1e-10  # of a term: a smaller remainder has only six digits that mean anything
_NEIGHBOURS = 3  # on each side, whose median shows up a spike


class Sample(NamedTuple):
    """n rows, which stand for `count_`."""

    inputs: dict[Node, Floats]
    y: Floats
    sqrt_weights: Floats
    fixed: Floats  # (n + rows of a penalty) × k: an orthonormal basis of the fixed terms
    count_: int
    is_averaged: bool = False  # whether each row is the mean of a run of neighbours
    magnification: int = 1  # how many times the usual number of rows were asked for

    @property
    def is_whole(self) -> bool:
        return self.count_ == len(self.y)

    @property
    def can_grow(self) -> bool:
        """Whether more rows could show what these do not. Means already draw on nearly all."""
        return not (self.is_whole or self.is_averaged or 2 * len(self.y) > _MOST_MAGNIFIED)

    def window(self, rows: slice) -> "Sample":
        """A run of these rows, without any penalty."""
        y, fixed = self.y[rows], _orthonormal(self.fixed[: len(self.y)][rows])
        inputs = {node: values[rows] for node, values in self.inputs.items()}
        return Sample(
            inputs, y, self.sqrt_weights[rows], fixed, self.count_ * len(y) // len(self.y)
        )

    def without(self, curve: Floats, columns: Floats) -> "Sample":
        """Less a curve, and with more terms of fixed shape, whose columns are already projected."""
        fixed = np.hstack([self.fixed, _orthonormal(columns)])
        return self._replace(y=self.y - curve, fixed=fixed)

    def triangle(self, basis: Basis) -> Triangle:
        columns = np.nan_to_num(basis.design(self.inputs, len(self.y))) * self.sqrt_weights[:, None]
        return Triangle.of(columns, self.sqrt_weights, self.y * self.sqrt_weights, len(self.y))

    def projected(
        self, columns: Sequence[Any], trials: int, saturate: bool = False, terms: int = 0
    ) -> Floats:
        """Trials × columns × rows: weighted, and less what the fixed terms could fit.

        With `saturate`, what is not finite counts as zero, as a saturated curve's slope should. The
        first few columns may be `terms` to fit. One of which only rounding is left counts as zero,
        or that rounding would fit some noise, and exp(-x/1e15) could beat the true minimum.
        """
        stack = np.zeros((trials, len(columns), len(self.fixed)))
        for position, column in enumerate(columns):
            np.multiply(column, self.sqrt_weights, out=stack[:, position, : len(self.y)])
        if saturate and not np.isfinite(stack.sum()):
            stack[~np.isfinite(stack)] = 0
        if self.fixed.size:
            flat = stack.reshape(-1, len(self.fixed))
            flat -= (shares := flat @ self.fixed) @ self.fixed.T
            if terms:
                own, taken = (
                    stack[:, :terms],
                    shares.reshape(*stack.shape[:2], len(self.fixed.T))[:, :terms],
                )
                own[np.vecdot(own, own) < _ROUNDING**2 * np.vecdot(taken, taken)] = 0
        return stack


def sample_of(
    tangents: Tangents, rows: Rows, training: Bools | None, magnification: int = 1
) -> Sample:
    """Of the `training` rows. Under a robust loss, spikes get little weight from the start."""
    formula, loss = tangents.formula, LOSSES.get(tangents.fixed.definition.spec.robust)
    nodes = list(dict.fromkeys([*formula.inputs, *tangents.fixed.basis.inputs]))
    count = rows.count if training is None else int(training.sum())
    most = min(_ROWS_PER_GROUP * (1 + len(formula.groups)), _MOST_ROWS)
    # Means of neighbours keep the noise down, but would blur a wave.
    averages = len(nodes) == 1 and not formula.angles
    wanted = _MOST_AVERAGED if averages else min(2 * most * magnification, _MOST_MAGNIFIED)
    table = _picked(rows, nodes, training, wanted / count)
    if len(nodes) == 1:
        table = table.take(stable_order(table[0]), axis=1)
        if loss and len(table.T) > 4 * _NEIGHBOURS:
            table[-1] *= np.sqrt(_spike_weights(table[-2], table[-1], loss))
    if is_averaged := averages and len(table.T) > 2 * most:
        table = _means_of_runs(table, _run_starts(table, most))
    *inputs, y, sqrt_weights = np.ascontiguousarray(table)
    by_node = dict(zip(nodes, inputs, strict=True))
    fixed = _fixed_basis(tangents, by_node, sqrt_weights)
    return Sample(by_node, y, sqrt_weights, fixed, count, is_averaged, magnification)


def _picked(rows: Rows, nodes: list[Node], training: Bools | None, share: float) -> Floats:
    """The inputs, y and √weight of about that share of the rows, one to a row of the array."""

    def pick(block: RowBlock) -> Floats:
        chosen = np.ones(len(block.y), bool) if training is None else training[block.span]
        if share < 1:  # Rows at even steps would alias a wave.
            lucky = np.random.RandomState(block.start).random_sample(len(chosen)) < share
            # The ends of each input are where a formula is likeliest to leave its domain.
            lucky[[end(block.inputs[n]) for n in nodes for end in (np.argmin, np.argmax)]] = True
            chosen = chosen & lucky
        own = block.take(np.flatnonzero(chosen))
        weights = np.ones(len(own.y)) if own.sqrt_weights is None else own.sqrt_weights
        return np.array([*(own.inputs[node] for node in nodes), own.y, weights])

    return np.hstack(list(rows.map(pick)))


def _spike_weights(y: Floats, sqrt_weights: Floats, loss: Loss) -> Floats:
    """From each row's distance to the median of its neighbours."""
    windows = sliding_window_view(np.pad(y, _NEIGHBOURS, mode="reflect"), 2 * _NEIGHBOURS + 1)
    distances = np.abs(y - np.median(windows, axis=1)) * sqrt_weights
    # On a slope a row is often its own median, so the scale comes from second differences.
    scale = np.median(np.abs(np.diff(y, 2)) * sqrt_weights[1:-1]) / (MAD_OF_NORMAL * math.sqrt(6))
    return np.maximum(loss.weight(distances / (2 * scale)), 1e-6) if scale else np.ones(len(y))


def _run_starts(table: Floats, count: int) -> Ints:
    """`count` even runs, and up to half as many short ones where those would hide a narrow feature.

    A feature is a run, of any length, whose mean stands out from those on both sides of it.
    """
    rows = len(table.T)
    starts, scores = [np.empty(0, np.intp)], [np.empty(0)]
    weights, length = np.square(table[-1]), 1
    totals = table[-2] * weights
    while length < rows / count:
        bends = np.abs(np.diff(totals / weights, 2))
        bends /= np.sqrt(1 / weights[:-2] + 4 / weights[1:-1] + 1 / weights[2:])
        sd = np.median(bends[:: 1 + len(bends) // count]) / MAD_OF_NORMAL
        found = np.flatnonzero(bends > _FEATURE * sd)
        found = found[np.argsort(-bends[found], kind="stable")[:count]]
        starts.append((found[:, None] + np.arange(-1, 5)).ravel() * length)
        scores.append(np.repeat(bends[found], 6))
        totals, weights = (each[:-1:2] + each[1::2] for each in (totals, weights))
        length *= 2
    ranked = np.concatenate(starts)[np.argsort(-np.concatenate(scores), kind="stable")]
    short = ranked[np.sort(np.unique(ranked, return_index=True)[1])[: count // 2]]
    # The first and the last row stand alone, so that the sample spans all of x.
    even = np.linspace(1, rows - 1, count).astype(np.intp)
    return np.union1d([0, *even], short.clip(0, rows - 1))


def _means_of_runs(table: Floats, firsts: Ints) -> Floats:
    weights = np.square(table[-1])
    totals = np.add.reduceat(weights, firsts)
    return np.vstack(
        [np.add.reduceat(table[:-1] * weights, firsts, axis=1) / totals, np.sqrt(totals)]
    )


def _fixed_basis(tangents: Tangents, inputs: dict[Node, Floats], sqrt_weights: Floats) -> Floats:
    fixed = tangents.fixed
    columns = fixed.basis.design(inputs, len(sqrt_weights)) * sqrt_weights[:, None]
    columns[~np.isfinite(columns)] = 0  # The fit to all the rows will name the term and the row.
    spec = fixed.definition.spec
    if given := spec.ridge or spec.smooth:
        data = Triangle.of(columns, sqrt_weights, sqrt_weights, len(columns))
        penalty = fixed.penalty(data)
        assert penalty is not None
        # Where the strength is still to be chosen, a middling one shows the valleys well enough.
        strength = (np.linalg.norm(columns) / np.linalg.norm(penalty)) ** 2
        if not given.is_name("auto"):
            strength = np.median([constant(each) for each in grid_values(given)])
        columns = np.vstack([columns, np.sqrt(strength) * penalty])
    return _orthonormal(columns)


def _orthonormal(columns: Floats) -> Floats:
    if not columns.size:
        return columns
    left, values, _ = np.linalg.svd(columns / (column_norms(columns) + 1e-300), full_matrices=False)
    return np.ascontiguousarray(left[:, values > _DEPENDENT])
