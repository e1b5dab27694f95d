"""The members of a stack whose residuals are plain: no outlier, no correlation, and even scatter.

Quick bounds clear nearly all the members at once. Each of the rest takes the tests of `inference`.
"""

from functools import cached_property

import numpy as np
from msgspec import Struct

from clsqfit.arrays import Bools, Floats
from clsqfit.estimators.design import STIFF
from clsqfit.inference import screening, serial
from clsqfit.inference.allowance import FEWEST_TESTED
from clsqfit.inference.cells import pooled
from clsqfit.inference.goodness import lack_of_fit_p
from clsqfit.inference.residuals import internal_bound
from clsqfit.inference.screening import CAP, Sample, is_uneven, sizes_of
from clsqfit.language.tree import Node, X
from clsqfit.model.linear import LinearModel
from clsqfit.numerics.student import critical_value
from clsqfit.stack.linear import Solutions, solve
from clsqfit.stack.rows import Stack

_FEWEST_DOF = 2  # With fewer, a row cannot be judged by the others.
_EXACT = 1e-9  # of y: smaller residuals owe too much to rounding
_MARGIN = 0.99  # of a bound, so that rounding cannot decide a test


class Screen(Struct, frozen=True, eq=False, dict=True):
    """The residuals of a stack's fits."""

    model: LinearModel
    stack: Stack
    found: Solutions

    @cached_property
    def is_plain(self) -> Bools:
        stack, found, spec = self.stack, self.found, self.model.definition.spec
        target = stack.y * stack.sqrt_weights
        is_plain = found.is_sound & (self._dof >= _FEWEST_DOF)
        is_plain &= found.sse > _EXACT**2 * np.vecdot(target, target)
        is_plain &= self._sizes.max(axis=1) < _MARGIN * self._outlier_limits()
        if stack.weighting is not None:
            is_plain &= stack.sqrt_weights.max(axis=1) <= STIFF * self._roots.min(axis=1)
        if spec.errors != ("auto",) or spec.absolute_sigma:
            return is_plain
        suspects = is_plain & (self._may_be_serial | self._may_be_uneven)
        if suspects.any() and not self.model.basis.formula and self._is_constrained:
            # As in `inference.allowance`, a pattern that the constraints cause is not the errors'.
            some, dropped = stack.take(suspects), {*range(len(self.model.definition.constraints))}
            loose = Screen(self.model, some, solve(self.model, some, dropped))
            is_tested = loose.found.is_sound & (loose._dof >= FEWEST_TESTED)
            suspects[suspects] = ~is_tested | loose._has_pattern(is_tested)
        return is_plain & ~self._has_pattern(suspects)

    def lack_of_fit(self) -> list[float | None]:
        """The p value for each plain member in which x is replicated."""
        definition = self.model.definition
        is_tested = definition.x and set(self.model.basis.inputs) <= {X}
        if not is_tested or (self._order == definition.x and not self._has_ties):
            return [None] * len(self._dof)
        x, roots = self.stack.inputs[X], self.stack.sqrt_weights
        order = np.argsort(x, axis=1)
        both = (roots * roots, roots * self.found.residuals)
        x, *both_sorted = (np.take_along_axis(each, order, axis=1) for each in (x, *both))
        weights, sums = _cell_sums(x, both_sorted)
        cells = np.count_nonzero(weights, axis=1)
        lack = np.vecdot(sums, sums / np.where(weights > 0, weights, 1))
        figures = self.found.sse, lack, cells - self._parameters, self.stack.counts - cells
        tests = zip(self.is_plain.tolist(), *(each.tolist() for each in figures), strict=True)
        return [lack_of_fit_p(*each) if is_plain else None for is_plain, *each in tests]

    @property
    def _parameters(self) -> int:
        return int(self.found.reach.shape[1])

    @property
    def _is_constrained(self) -> bool:
        return self._parameters < self.model.basis.size

    @property
    def _order(self) -> Node | None:
        return self.model.definition.binding.order or self.model.definition.x

    @property
    def _dof(self) -> Floats:
        return np.asarray(self.stack.counts - self._parameters, float)

    @cached_property
    def _roots(self) -> Floats:
        """Those of the weights, and infinite in the padding."""
        return np.where(self.stack.sqrt_weights > 0, self.stack.sqrt_weights, np.inf)

    @cached_property
    def _samples(self) -> Sample:
        inputs, found = self.stack.inputs, self.found
        unexplained = 1 - np.einsum("skn,skn->sn", found.reach, found.reach)
        fit = self.stack.y - found.residuals / self._roots
        x = inputs.get(X, fit)
        return Sample(
            found.residuals, unexplained, fit, x, inputs[self._order] if self._order else x
        )

    def _sample(self, member: int) -> Sample:
        return Sample(*(each[member, : self.stack.counts[member]] for each in self._samples))

    @cached_property
    def _sizes(self) -> Floats:
        return sizes_of(self._samples)

    @cached_property
    def _capped(self) -> Floats:
        return np.minimum(self._sizes, CAP * np.sqrt(self.found.sse / self._dof)[:, None])

    def _outlier_limits(self) -> Floats:
        """The size of residual at which `inference.residuals` finds an outlier."""
        spec, others = self.model.definition.spec, self._dof - 1
        dofs = np.full(len(others), np.inf) if spec.absolute_sigma else others
        tails = spec.outlier_alpha / self.stack.counts
        bounds = np.array(list(map(critical_value, dofs.tolist(), tails.tolist())))
        if spec.absolute_sigma:
            return bounds
        return np.asarray(np.sqrt(self.found.sse / self._dof) * internal_bound(bounds, others))

    @cached_property
    def _may_be_uneven(self) -> Bools:
        is_real, counts = self.stack.sqrt_weights > 0, self.stack.counts
        shares = is_real / counts[:, None]

        def centred(values: Floats) -> Floats:
            return np.asarray((values - np.vecdot(values, shares)[:, None]) * is_real)

        x, sizes = centred(self._samples.x), centred(self._capped)
        # The real test asks for more than the normal law does, at a share of ALPHA.
        least = critical_value(np.inf, screening.ALPHA)
        bound = np.vecdot(sizes, sizes) / (1 + np.minimum(self._dof, counts - 2) / least**2)
        alongs = (x, centred(x * x), centred(self._samples.fit))
        tests = [np.vecdot(a, sizes) ** 2 > bound * np.vecdot(a, a) for a in alongs]
        return np.asarray(np.any(tests, axis=0))

    @cached_property
    def _may_be_serial(self) -> Bools:
        if self._order is None:
            return np.zeros(len(self._dof), bool)
        values, cells, sse = self.found.residuals, self.stack.counts, self.found.sse
        if self._has_ties:
            keys, is_real = self.stack.inputs[self._order], np.sign(self.stack.sqrt_weights)
            counts, sums = _cell_sums(keys, [is_real, values])
            values, cells = sums / np.sqrt(np.maximum(counts, 1)), np.count_nonzero(counts, axis=1)
        lagged, between = np.vecdot(values[:, 1:], values[:, :-1]), np.vecdot(values, values)
        inside = self.stack.counts - cells
        return np.asarray(
            screening.are_alike(lagged, between, sse, cells, inside, self._parameters)
        )

    @cached_property
    def _has_ties(self) -> bool:
        """Whether any member has rows that tie in their order."""
        assert self._order is not None
        keys = self.stack.inputs[self._order]
        steps = np.count_nonzero(keys[:, 1:] != keys[:, :-1], axis=1)
        return bool((steps + 1 < self.stack.counts).any())

    def _has_pattern(self, which: Bools) -> Bools:
        """For each of those members, whether `inference.allowance` would find one."""
        which, found = which & (self._dof >= FEWEST_TESTED), np.zeros(len(which), bool)
        for i in np.flatnonzero(which & self._may_be_uneven).tolist():
            found[i] = is_uneven(
                self._sample(i), self._capped[i, : self.stack.counts[i]], self._dof[i]
            )
        for i in np.flatnonzero(which & self._may_be_serial & ~found).tolist():
            found[i] = _is_serial(self._sample(i), self.found.reach[i, :, : self.stack.counts[i]])
        return found


def _cell_sums(keys: Floats, arrays: list[Floats]) -> list[Floats]:
    """Each member's sums over its runs of equal keys, in order and followed by zeros."""
    is_new = np.ones(keys.shape, bool)
    is_new[:, 1:] = keys[:, 1:] != keys[:, :-1]
    places = is_new.cumsum(axis=1) + np.arange(-1, keys.size - 1, keys.shape[1])[:, None]
    sums = (np.bincount(places.ravel(), each.ravel(), keys.size) for each in arrays)
    return [np.asarray(each, float).reshape(keys.shape) for each in sums]


def _is_serial(sample: Sample, reach: Floats) -> bool:
    values = np.vstack([reach, sample.residuals])
    totals = pooled(sample.order, np.vstack([values, np.ones(len(sample.order))]))[1]
    return serial.periodogram_of(serial.modes_from(totals, values @ values.T)).is_serial()
