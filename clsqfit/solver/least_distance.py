"""The shortest w with N·w ≥ h, by Goldfarb and Idnani's dual active-set method.

N is m × n. The method starts from w = 0 and enforces the most violated row, dropping any active
row whose multiplier would turn negative. The multipliers are feasible at every step, so rows can
be added to a solved problem and the search carries on from where it was.

Rows are scaled to unit length. The k active ones are held as an orthonormal basis Q (n × k) and a
matrix M (k × k) with N_activeᵀ·M = Q, so that adding or dropping one is a rank-one update.
Under a spline of many knots, an update skips the vectors that are too far off to be changed.
"""

import math
from collections.abc import Iterator

import numpy as np

from clsqfit.arrays import EPS, Floats, Ints
from clsqfit.solver.failures import Conflict, NotConverged
from clsqfit.solver.pile import Pile

# A row usually enters once or twice. Far more steps than that mean that rounding makes a cycle.
_STEPS_PER_UNKNOWN = 200
_ROUNDING = 16 * EPS  # the relative error of a product of unit vectors, with room to spare
_ORTHOGONAL = 0.01  # A unit vector that keeps this much of its square has lost one digit at most.
# These bear only on speed. Between looks at all the rows, the search keeps to the most violated
# ones, which fill so many cells. Short vectors are not searched for negligible entries.
_SHORTLIST_CELLS = 2**16
_SHORT = 100
_SCATTERED = 0.3  # Picking out a larger share of the vectors takes longer than reading them all.


class LeastDistance:
    """The state of the method. Give it rows with `extend`, call `solve`, and read `w`."""

    def __init__(self, size: int) -> None:
        # w = origin + step. The bounds are kept relative to the origin, which `recentre` moves.
        self.step, self._origin = np.zeros(size), np.zeros(size)
        self.active: Ints = np.empty(0, np.intp)
        self._is_active = np.empty(0, bool)
        self._multipliers = np.empty(0)
        self._normals = Pile(size)
        self._bounds = np.empty(0)
        self._lengths = np.empty(0)
        self._noise = np.empty(0)
        self._room = np.zeros((size, 2 * size))  # for `_table`

    @property
    def w(self) -> Floats:
        return self._origin + self.step

    def extend(self, normals: Floats, bounds: Floats, noise: Floats) -> None:
        """Add the rows normals·step ≥ bounds. One no longer than its `noise` counts as zero."""
        lengths = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        real = lengths > noise
        lengths = np.where(real, lengths, np.where(noise > 0, noise, 1.0))
        self._normals.add(normals * (real / lengths)[:, None])
        self._bounds = np.concatenate([self._bounds, bounds / lengths])
        self._noise = np.concatenate([self._noise, noise / lengths + _ROUNDING])
        self._lengths = np.concatenate([self._lengths, lengths])
        self._is_active = np.concatenate([self._is_active, np.zeros(len(lengths), bool)])

    def recentre(self, bounds: Floats) -> None:
        """Make w the origin, given every row's shortfall there, and meet the active rows again."""
        self._origin, self._bounds = self.w, bounds / self._lengths
        table, size = self._table, len(self.step)
        self.step, more = np.split((table[:, size:] @ self._bounds[self.active]) @ table, [size])
        self._multipliers = np.maximum(self._multipliers + more, 0)

    def solve(self, aim: Floats, allowed: Floats) -> None:
        """Meet each row to within `aim`, or within `allowed` where the others let it no nearer."""
        aim, allowed = aim / self._lengths, allowed / self._lengths
        wanted = self._bounds - aim
        candidates = self._violated(wanted)
        for _ in range(_STEPS_PER_UNKNOWN * (len(self.step) + 10)):
            if (row := next(candidates, None)) is None:
                return
            if not self._enforce(row, aim, allowed):
                wanted[row] = self._bounds[row] - allowed[row]
        raise NotConverged("the search for the binding constraints did not settle")

    def _violated(self, wanted: Floats) -> Iterator[int]:
        """A row that falls far short of what is wanted, for as long as there is one."""

        def shortfalls(rows: Ints | slice, normals: Floats) -> Floats:
            floor = _ROUNDING * math.sqrt(self.step @ self.step)
            found: Floats = wanted[rows] - normals @ self.step - floor
            found[self._is_active[rows]] = 0
            return found

        count = max(_SHORT, _SHORTLIST_CELLS // (len(self.step) + 1))
        while (gaps := shortfalls(slice(None), self._normals.rows)).max() > 0:
            shortlist = np.sort(np.argsort(-gaps)[:count])
            normals, gaps = self._normals.rows[shortlist], gaps[shortlist]
            while gaps[worst := gaps.argmax()] > 0:
                yield int(shortlist[worst])
                gaps = shortfalls(shortlist, normals)

    def dual_bound(self, afresh: bool = False) -> float:
        """A lower bound on ‖w‖² over all feasible w.

        Any multipliers that are not negative give one. Those that the steps have kept up to date
        drift where rows are nearly dependent, and can be found `afresh`.
        """
        normals = self._normals.rows[self.active]
        found = np.linalg.lstsq(normals.T, self.w)[0] if afresh else self._multipliers
        multipliers = np.maximum(found, 0)
        pull = multipliers @ normals
        return float(2 * multipliers @ self._bounds[self.active] + pull @ (2 * self._origin - pull))

    def forces(self) -> Floats:
        """The multipliers of ½‖w‖² for the active rows, at the lengths that they were given."""
        return self._multipliers / self._lengths[self.active]

    def _enforce(self, row: int, aim: Floats, allowed: Floats) -> bool:
        """Move until the row is met, dropping the active rows whose multipliers reach zero.

        Returns False, and does nothing, if the active rows already fix it within `allowed`.
        """
        normal, multiplier = self._normals.rows[row], 0.0
        shares, outside = self._split(normal)
        while True:
            length = math.sqrt(outside @ outside)
            shortfall = self._bounds[row] - normal @ self.step
            dependent = length <= self._noise[row] + np.abs(shares) @ self._noise[self.active]
            full = math.inf if dependent else shortfall / length**2
            blocking = np.flatnonzero(shares > _ROUNDING * np.abs(shares).max(initial=0))
            if dependent and not multiplier and shortfall <= allowed[row]:
                inherited = aim[row] + np.abs(shares) @ aim[self.active]
                # Swapping rows for the sake of errors that they hand on would never end.
                if shortfall <= inherited or not len(blocking):
                    return False
            room = self._multipliers[blocking] / shares[blocking]
            stride = min(full, room.min(initial=math.inf))
            if stride == math.inf:
                if shortfall > allowed[row] + np.abs(shares) @ allowed[self.active]:
                    raise Conflict
                raise NotConverged("the constraints leave the curve no room, to rounding")
            if not dependent:
                self.step += stride * outside
            self._multipliers -= stride * shares
            multiplier += stride
            if stride == full:
                self._multipliers = np.append(self._multipliers, multiplier)
                self.active, self._is_active[row] = np.append(self.active, row), True
                table = self._table
                table[:, -1] = 0
                table[-1] = np.concatenate([outside, -shares, [1]]) / length
                return True
            position = int(blocking[room.argmin()])
            # What the normal had along the direction that is set free now lies outside.
            freed = self._drop(position)
            freed *= freed[: len(normal)] @ normal
            shares, outside = shares - freed[len(normal) :], outside + freed[: len(normal)]
            shares[position] = shares[-1]
            shares = shares[:-1]

    @property
    def _table(self) -> Floats:
        """[Qᵀ Mᵀ]. Each step does the same to both halves."""
        return self._room[: len(self.active), : len(self.step) + len(self.active)]

    def _split(self, normal: Floats) -> tuple[Floats, Floats]:
        """Shares and a vector orthogonal to Q, such that normal = shares·N_active + vector."""
        table, size = self._table, len(normal)
        shares, outside = np.zeros(len(table)), normal
        for _ in range(2):
            reach = _reach(outside)
            along = table[:, reach] @ outside[reach]
            near = _significant(along, math.sqrt(outside @ outside), _SCATTERED)
            inside = along[near] @ table[near]
            shares, outside = shares + inside[size:], outside - inside[:size]
            # Gram–Schmidt needs a second pass if the first took away most of the vector (Kahan).
            if outside @ outside > _ORTHOGONAL:
                break
        return shares, outside

    def _drop(self, position: int) -> Floats:
        """Reflect Q so that only one column depends on this active row, then remove both.

        Returns that column's row of the table.
        """
        table, place = self._table, len(self.step) + position
        mirror = table[:, place] / math.sqrt(table[:, place] @ table[:, place])
        lost = np.abs(mirror).argmax()  # Any other would spread far columns into near ones.
        mirror[lost] += math.copysign(1, mirror[lost])
        mirror /= math.sqrt(abs(mirror[lost]))
        near = _significant(mirror, 1.0)
        rows = table[near]
        rows -= np.dot(mirror[near, None], mirror[None, near] @ rows)
        if not isinstance(near, slice):
            table[near] = rows
        freed, table[lost] = table[lost].copy(), table[-1]
        table[:, place] = table[:, -1]
        self._is_active[self.active[position]] = False
        self._multipliers[position] = self._multipliers[-1]
        self._multipliers = self._multipliers[:-1]
        self.active[position] = self.active[-1]
        self.active = self.active[:-1]
        return np.asarray(freed)


def _significant(entries: Floats, size: Floats | float, most: float = 1.0) -> Ints | slice:
    """The places that matter, beside numbers of this size; or all, if over `most` of them do."""
    if len(entries) <= _SHORT:
        return slice(None)
    places = np.flatnonzero(np.abs(entries) > EPS * size)
    return places if len(places) <= most * len(entries) else slice(None)


def _reach(vector: Floats) -> slice:
    """The run of entries outside which the vector is negligible beside its length."""
    if len(vector) <= _SHORT:
        return slice(len(vector))
    matters = np.abs(vector) > EPS * math.sqrt(vector @ vector)
    return slice(matters.argmax(), len(vector) - matters[::-1].argmax())
