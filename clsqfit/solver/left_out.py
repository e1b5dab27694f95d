"""The residual that each row would have if it were left out of a fit under inequalities.

In the terms of `exchange`, let a row have the columns x, u = Fᵀx, and the residual r from ẑ.
Without it the fit minimises ‖w‖² − (r − u·w)², and its residual is e = r − u·w. For most rows the
same constraints bind, and only the touches slide a little. So an exchange is run for one row, and
its `Pattern` is tried on all the others at once, with Newton's method for the place τ of each
touch. There the slack s and its slope are zero, and the normals n give

    w + e·u = Σ λ·n(τ) + Σ λ·δτ·n′(τ) + the forces of the rows that stay where they are.

A row is settled if that converges, no force is negative and no constraint is violated, since those
conditions prove the optimum. The rest try the pattern of another row.
"""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from clsqfit.arrays import Bools, Floats
from clsqfit.solver.exchange import Exchange
from clsqfit.solver.failures import Unsolvable
from clsqfit.solver.mesh import TOUCH_WIDTH, Mesh
from clsqfit.solver.problem import Problem
from clsqfit.solver.relations import Interval, Relations

_LEAST_FREEDOM = 1e-3  # A smaller 1 − ‖u‖² magnifies the tolerances, so such a row is refitted.
_VIOLATION = 1e-9  # of an inequality's largest slack, as in `exchange`
# Violations are looked for at so many points to each cell of an interval's grid, and at more where
# the rows are parabolas or cubics, whose grid is coarse. A dip that hides between the points is
# about 1e-5 of the slack at most.
_FINER, _FINER_CUBIC = 16, 160
_WALLS_AT_ONCE = 512  # which bounds the memory
# The step of the central differences, as a share of a touch's piece. Their errors from truncation
# and from rounding are then both near 1e-10.
_STEP = 1e-5
_SETTLED = 1e-2  # of that step: a smaller δτ leaves an error of the order of its square
_MOST_STEPS = 8
_MOST_SAVING = 1e-9  # Where the tolerances save more of the cost, the touches are not simple ones.
_MOST_MISSES = 4  # patterns in a row that settle so few rows that refits would have been quicker
_FEW = 0.01


class Touch(NamedTuple):
    """A point where the curve meets an interval's bound, and from which it may slide."""

    interval: Interval
    x: float
    step: float


class Pattern(NamedTuple):
    """What binds in one fit."""

    fixed: Relations
    touches: list[Touch]


class LeftOut(Struct, frozen=True, eq=False, dict=True):
    """A problem with all its rows, and the ẑ and F of its fit without the inequalities."""

    problem: Problem
    start: Floats
    factor: Floats

    def residuals(self, columns: Floats, target: Floats) -> Floats:
        """For these n × p weighted rows of the problem. NaN marks one that must be refitted."""
        u, r = columns @ self.factor, target - columns @ self.start
        found, guesses, misses = np.full(len(r), np.nan), r.copy(), 0
        waiting = np.flatnonzero(np.einsum("ij,ij->i", u, u) < 1 - _LEAST_FREEDOM)
        while len(waiting) and misses < _MOST_MISSES:
            settled, first = np.zeros(len(waiting), bool), waiting[0]
            with suppress(Unsolvable, np.linalg.LinAlgError):
                if pattern := self._pattern(-guesses[first] * u[first]):
                    w, settled = self._following(pattern, u[waiting], r[waiting])
                    e = r[waiting] - np.einsum("ij,ij->i", u[waiting], w)
                    guesses[waiting] = np.where(np.isfinite(e), e, guesses[waiting])
                    found[waiting[settled]] = e[settled]
            misses = misses + 1 if settled.mean() < _FEW else 0
            waiting = waiting[1:][~settled[1:]]
        return found

    def _pattern(self, shift: Floats) -> Pattern | None:
        """That of the feasible w nearest to `shift`. A row's own w is the nearest to its −e·u."""
        exchange = Exchange(self.problem, self.start + self.factor @ shift, self.factor)
        exchange.run()
        if exchange.saving > _MOST_SAVING:
            return None
        force, touches = exchange.forces(), []
        tight = exchange.tight(exchange.slack(exchange.z))
        for mesh in exchange.meshes:
            for x in mesh.contact(force, tight, tight).points:
                if touch := _sliding(mesh, x):
                    touches.append(touch)
                    force[mesh.rows[np.abs(mesh.x - x) < TOUCH_WIDTH * touch.step / _STEP]] = 0
        return Pattern(exchange.rows.select(force > 0), touches)

    def _following(self, pattern: Pattern, u: Floats, r: Floats) -> tuple[Floats, Bools]:
        """Each row's w if this pattern is its own, and whether it is."""
        normals, bounds = self._in_w(pattern.fixed)
        # Fixed rows may be nearly parallel, so an orthonormal basis stands in for them.
        basis, upper = np.linalg.qr(normals.T)
        fixed = np.column_stack([basis.T, np.linalg.solve(upper.T, bounds)])
        count, touches = len(fixed), pattern.touches
        steps = np.array([touch.step for touch in touches])
        x = np.tile([touch.x for touch in touches], (len(r), 1))
        give = np.full(x.shape, np.inf)  # s″/λ. At first the touches are held still, to find λ.
        w, forces = np.empty(u.shape), np.empty((len(r), count + len(touches)))
        moving, settled = np.arange(len(r)), np.zeros(len(r), bool)
        for round_ in range(_MOST_STEPS):
            value, slope, bend = self._near(touches, x[moving])
            rows = [np.broadcast_to(fixed, (len(moving), *fixed.shape)), value]
            rows += [slope] if round_ else []
            soft = give[moving] if round_ else give[moving, :0]
            w[moving], pulls = _pulled(np.hstack(rows), soft, u[moving], r[moving])
            forces[moving] = pulls[:, : count + len(touches)]
            curvature = np.einsum("ijk,ik->ij", bend[..., :-1], w[moving]) - bend[..., -1]
            give[moving] = curvature / forces[moving, count:]
            is_sound = ((curvature > 0) & (forces[moving, count:] > 0)).all(axis=1)
            if round_:
                slide = pulls[:, count + len(touches) :] / forces[moving, count:]
                x[moving] += slide
                settled[moving] = is_sound & (np.abs(slide) < _SETTLED * steps).all(axis=1)
            for touch, places in zip(touches, x[moving].T, strict=True):
                low, high = touch.interval.grid[[0, -1]]
                is_sound &= (low + touch.step < places) & (places < high - touch.step)
            if not len(moving := moving[is_sound & ~settled[moving]]):
                break
        settled &= (np.linalg.solve(upper, forces[:, :count].T) >= 0).all(axis=0)
        settled[settled] = self._is_feasible(w[settled])
        return w, settled

    def _near(self, touches: list[Touch], x: Floats) -> Floats:
        """[n h] at each row's touches, then its first and second derivatives: 3 × rows × k × ..."""
        found = np.empty((3, *x.shape, self.factor.shape[1] + 1))
        for place, (interval, _, step) in enumerate(touches):
            points = np.concatenate([x[:, place] + side * step for side in (-1, 0, 1)])
            left, at, right = np.split(np.column_stack(self._in_w(interval.at(points))), 3)
            found[:, :, place] = at, (right - left) / (2 * step), (right - 2 * at + left) / step**2
        return found

    def _in_w(self, relations: Relations) -> tuple[Floats, Floats]:
        """N and h, for N·w ≥ h."""
        return relations.rows @ self.factor, relations.values - relations.rows @ self.start

    def _is_feasible(self, w: Floats) -> Bools:
        feasible = np.ones(len(w), bool)
        if not len(w):
            return feasible
        reach = np.linalg.norm(w - w[0], axis=1).max()
        for normals, bounds in self._walls:
            slack, swing = normals @ w[0] - bounds, reach * np.linalg.norm(normals, axis=1)
            floor = bounds - _VIOLATION * (np.abs(slack).max() + swing)
            near = np.flatnonzero(slack <= swing)  # No w can cross the others.
            for some in np.array_split(near, 1 + len(near) // _WALLS_AT_ONCE):
                feasible &= (w @ normals[some].T >= floor[some]).all(axis=1)
        return feasible

    @cached_property
    def _walls(self) -> list[tuple[Floats, Floats]]:
        """Each inequality at a point, and each interval on a fine grid."""
        single = self.problem.inequalities
        parts = [single.select(np.array([row])) for row in range(len(single.values))]
        for at, grid, *_, degree in self.problem.intervals:
            finer = _FINER_CUBIC if degree else _FINER
            places = np.arange(finer * (len(grid) - 1) + 1) / finer
            parts.append(at(np.interp(places, np.arange(len(grid)), grid)))
        return list(map(self._in_w, parts))


def _sliding(mesh: Mesh, x: float) -> Touch | None:
    """The touch at x, unless the end of a piece holds it."""
    piece = mesh.x[mesh.pieces == mesh.pieces[np.abs(mesh.x - x).argmin()]]
    step = _STEP * (piece[-1] - piece[0])
    return Touch(mesh.interval, x, step) if piece[0] + step < x < piece[-1] - step else None


def _pulled(rows: Floats, soft: Floats, u: Floats, r: Floats) -> tuple[Floats, Floats]:
    """For each left-out row, its w and the forces ν under its own `rows` [N h].

    N·w = h, but that the last few rows give way by `soft`·ν. The cost's Hessian is I − u·uᵀ, whose
    inverse is I + u·uᵀ / (1 − ‖u‖²).
    """
    normals, scaled = rows[..., :-1], u / (1 - np.einsum("ij,ij->i", u, u))[:, None]
    responses = normals + (normals @ u[:, :, None]) * scaled[:, None]
    system, free = responses @ normals.swapaxes(1, 2), -r[:, None] * scaled
    last = np.arange(rows.shape[1] - soft.shape[1], rows.shape[1])
    system[:, last, last] += soft
    forces = np.linalg.solve(system, rows[..., -1:] - normals @ free[:, :, None])
    return free + (forces * responses).sum(axis=1), forces[..., 0]
