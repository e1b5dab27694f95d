"""The shortest w with N·w ≥ h, by Goldfarb and Idnani's dual active-set method.

Every step keeps the multipliers feasible, so rows can be added to a solved problem and the search
carries on from where it was. The active normals are held as an orthonormal basis Q and a matrix M
with N_activeᵀ·M = Q; adding or dropping one is a rank-one update.
"""

import math

import numpy as np

from clsqfit.arrays import EPS, Floats
from clsqfit.solver.failures import Conflict, NotConverged

_STEPS_PER_UNKNOWN = 200


class LeastDistance:
    def __init__(self, size: int) -> None:
        self.w = np.zeros(size)
        self.active: list[int] = []
        self._multipliers = np.empty(0)
        self._normals = np.empty((0, size))
        self._bounds = np.empty(0)
        self._lengths = np.empty(0)
        self._noise = np.empty(0)
        self._q = np.zeros((size, size))  # Qᵀ, in its first len(active) rows
        self._m = np.zeros((size, size))

    def extend(self, normals: Floats, bounds: Floats, noise: Floats) -> None:
        """Add rows. `noise` bounds the rounding error in each one's length."""
        lengths = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        real = lengths > noise
        lengths = np.where(real, lengths, np.where(noise > 0, noise, 1.0))
        self._normals = np.vstack([self._normals, normals * (real / lengths)[:, None]])
        self._bounds = np.concatenate([self._bounds, bounds / lengths])
        self._noise = np.concatenate([self._noise, noise / lengths + 16 * EPS])
        self._lengths = np.concatenate([self._lengths, lengths])

    def solve(self, aim: Floats, allowed: Floats) -> None:
        """Meet each row to within `aim`, or within `allowed` where the others let it no nearer."""
        wanted, allowed = self._bounds - aim / self._lengths, allowed / self._lengths
        for _ in range(_STEPS_PER_UNKNOWN * (len(self.w) + 10)):
            shortfall = wanted - self._normals @ self.w
            shortfall[self.active] = 0
            row = int(shortfall.argmax())
            if shortfall[row] <= 16 * EPS * math.sqrt(self.w @ self.w):
                return
            if not self._enforce(row, allowed):
                wanted[row] = self._bounds[row] - allowed[row]
        raise NotConverged("the search for the binding constraints did not settle")

    def dual_bound(self) -> float:
        """A lower bound on ‖w‖² over all feasible w."""
        multipliers = np.maximum(self._multipliers, 0)
        pull = multipliers @ self._normals[self.active]
        return float(2 * multipliers @ self._bounds[self.active] - pull @ pull)

    def forces(self) -> Floats:
        """The active rows' multipliers, for rows as they were given."""
        return self._multipliers / self._lengths[self.active]

    def _enforce(self, row: int, allowed: Floats) -> bool:
        """Move until the row binds, dropping rows that stop pulling. False if it is let be."""
        normal, multiplier = self._normals[row], 0.0
        while True:
            count = len(self.active)
            q = self._q[:count]
            inside = q @ normal
            outside = normal - inside @ q
            again = q @ outside  # Gram–Schmidt needs a second pass to stay orthogonal
            outside -= again @ q
            shares = self._m[:count, :count] @ (inside + again)
            length = math.sqrt(outside @ outside)
            shortfall = self._bounds[row] - normal @ self.w
            dependent = length <= self._noise[row] + np.abs(shares) @ self._noise[self.active]
            if dependent and not multiplier and shortfall <= allowed[row]:
                return False
            full = math.inf if dependent else shortfall / length**2
            blocking = np.flatnonzero(shares > 16 * EPS * np.abs(shares).max(initial=0))
            room = self._multipliers[blocking] / shares[blocking]
            step = min(full, room.min(initial=math.inf))
            if step == math.inf:
                if shortfall > allowed[row] + np.abs(shares) @ allowed[self.active]:
                    raise Conflict
                raise NotConverged("the constraints leave the curve no room, to rounding")
            if not dependent:
                self.w += step * outside
            self._multipliers -= step * shares
            multiplier += step
            if step == full:
                self._q[count] = outside / length
                self._m[:count, count] = -shares / length
                self._m[count, :count] = 0
                self._m[count, count] = 1 / length
                self._multipliers = np.append(self._multipliers, multiplier)
                self.active.append(row)
                return True
            self._drop(int(blocking[room.argmin()]))

    def _drop(self, position: int) -> None:
        """Reflect so that the last direction of Q alone depends on this row, then lose both."""
        count = len(self.active)
        q, m = self._q[:count], self._m[:count, :count]
        mirror = m[position] / math.sqrt(m[position] @ m[position])
        mirror[-1] += math.copysign(1, mirror[-1])
        mirror /= math.sqrt(abs(mirror[-1]))
        q -= np.outer(mirror, mirror @ q)
        m -= np.outer(m @ mirror, mirror)
        m[position] = m[-1]
        self._multipliers[position] = self._multipliers[-1]
        self._multipliers = self._multipliers[:-1]
        self.active[position] = self.active[-1]
        self.active.pop()
