"""The problem that the package's header states, and what solving it gives."""

import numpy as np
from msgspec import Struct

from clsqfit.arrays import EPS, Bools, Floats
from clsqfit.solver.diagonal import Penalty, penalty_norms, penalty_pull
from clsqfit.solver.null_space import NullSpace
from clsqfit.solver.relations import Interval, Relations
from clsqfit.solver.triangle import Triangle


class Problem(Struct, frozen=True):
    """Minimise ‖Rz − c‖² + λ‖Dz‖² over p coefficients z, subject to the relations."""

    data: Triangle  # R and c
    sizes: Floats  # the typical size of each column's entries
    noise: Floats  # and their relative rounding error
    equalities: Relations
    null_space: NullSpace  # the points of `span` that meet the equalities
    inequalities: Relations
    intervals: tuple[Interval, ...] = ()
    span: Floats | None = None  # S
    penalty: Penalty | None = None  # D
    strength: float = 0.0  # λ. With a penalty, 0 is the limit: the least ‖Dz‖ among the best fits

    @property
    def has_inequalities(self) -> bool:
        return bool(self.intervals or len(self.inequalities.values))

    def natural_strength(self) -> float:
        """The λ at which the penalty is about as large as the data."""
        assert self.penalty is not None
        data = np.linalg.norm(self.data.norms / self.sizes)
        penalty = np.linalg.norm(penalty_norms(self.penalty) / self.sizes)
        return float(data / penalty) ** 2 if data and penalty else 1.0

    def rounding(self, z: Floats) -> float:
        """A generous bound on the length of the rounding error in Rz − c."""
        return 256 * EPS * float(self.data.norms @ np.abs(z) + np.linalg.norm(self.data.target))

    def free_directions(self) -> Floats:
        """A basis of the null space that is orthonormal once each column has unit size."""
        directions = self.null_space.lift(np.diag(1 / self.null_space.bound_along(self.sizes)))
        upper = np.linalg.qr(self.sizes[:, None] * directions, mode="r")
        return np.asarray(directions @ np.linalg.inv(upper))

    def gradient(self, z: Floats, target: Floats | float) -> Floats:
        """Half the gradient of ‖Rz − target‖² + λ‖Dz‖²."""
        slope: Floats = self.data.design.T @ (self.data.design @ z - target)
        if self.penalty is not None and self.strength:
            slope += self.strength * penalty_pull(self.penalty, z)
        return slope


class Contact(Struct, frozen=True):
    """Where the curve meets one `Interval`'s bound."""

    owner: int  # that of the interval's rows
    points: list[float]  # the x of each single touch
    stretches: list[tuple[float, float]]  # the ends of each run along the bound
    relations: Relations  # one row for a point; enough to cover a stretch
    is_spare: Bools  # the rows that the others are likely to imply


class Solution(Struct, frozen=True):
    """The best z, the factor F (p × n) of its covariance, and the inequalities that bind."""

    z: Floats
    factor: Floats  # F, such that F·Fᵀ inverts RᵀR + λDᵀD along the null space
    null_space: NullSpace  # of the equalities, then the `active` inequalities
    active: Relations
    strength: float
    contacts: tuple[Contact, ...] = ()

    def binding(self, equalities: Relations) -> Relations:
        """The equalities, then what binds at single points, then the rows of each contact."""
        on_intervals = [contact.owner for contact in self.contacts]
        at_points = self.active.select(~np.isin(self.active.owners, on_intervals))
        parts = [equalities, at_points, *(contact.relations for contact in self.contacts)]
        return Relations.joined(parts, len(self.z))
