"""A ridge problem in fewer unknowns, where there are few rows or the columns have low rank.

Write the penalty as ‖u‖², with u the coefficients times their weights. Ridge sets to zero whatever
part of u neither the data nor an equality can see, so u lies in the span of those rows. This is the
dual form. For n < p rows a QR gives the span in O(p·n²). Kernels have low rank however many the
rows, and random mixtures of them find the span to rounding in O(p²·rank), and not O(p³) (Halko,
Martinsson and Tropp).
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from clsqfit.arrays import Floats
from clsqfit.numerics.dual_factor import dual_factor
from clsqfit.solver.diagonal import Diagonal
from clsqfit.solver.failures import Undetermined
from clsqfit.solver.linear import solve_on
from clsqfit.solver.null_space import eliminate
from clsqfit.solver.problem import Problem
from clsqfit.solver.relations import Relations
from clsqfit.solver.triangle import Triangle

# With fewer columns than this, or a rank above this share of them, a plain SVD is as quick.
_WORTHWHILE_WIDTH = 200
_WORTHWHILE_SHARE = 0.7
_SHARE_FOR_ONE_FIT = 0.25  # A search that fails must cost little beside the QR that follows.
_STEP = 64  # mixtures drawn at a time
_SPARE = 8  # mixtures that must add nothing before the span counts as found
_ROUNDING = 1e-14  # of the matrix's norm: what rounding leaves of a mixture inside the span
_EVEN = 100  # the largest column over the median: past it, small columns would lose digits
# Of the natural strength. What the span leaves out must be small beside the root of λ, or it would
# show in the standard errors. test_the_dual_form_is_the_general_fit checks that it does not.
_WEAKEST = 1e-12


class Compressed(NamedTuple):
    """The smaller problem. Its unknowns v give z = `lift`·v."""

    problem: Problem
    span: Floats  # p × k, orthonormal: the directions of u that are seen, then the free columns
    units: Floats  # the weights, with 1 for a free column

    @property
    def lift(self) -> Floats:
        return self.span / self.units[:, None]


def compressed(problem: Problem, share: float = _WORTHWHILE_SHARE) -> Compressed | None:
    """It serves any positive λ. None if the rank is over this share of the columns."""
    penalty, data, equalities = problem.penalty, problem.data, problem.equalities
    if not isinstance(penalty, Diagonal) or problem.span is not None:
        return None
    shrunk, free = penalty.columns, np.flatnonzero(penalty.weights == 0)
    if len(shrunk) < _WORTHWHILE_WIDTH:
        return None
    units = np.where(penalty.weights == 0, 1.0, penalty.weights)
    norms = np.sort((data.norms / units)[shrunk])
    if not 0 < norms[-1] <= _EVEN * norms[len(norms) // 2]:
        return None
    matrix = data.design[:, shrunk] if len(free) else data.design
    seen = _row_space(matrix, units[shrunk], _ROUNDING * math.sqrt(norms @ norms), share)
    if seen is None:
        return None
    if len(equalities.values):
        seen = np.linalg.qr(np.hstack([seen, (equalities.rows / units)[:, shrunk].T]))[0]
    rank = seen.shape[1]
    span = np.zeros((len(units), rank + len(free)))
    span[shrunk, :rank], span[free, rank + np.arange(len(free))] = seen, 1
    lift, size = span / units[:, None], (problem.sizes / units)[shrunk].max()
    sizes = np.concatenate([np.full(rank, size), problem.sizes[free]])
    equalities = equalities._replace(
        rows=equalities.rows @ lift, noise=equalities.noise @ np.abs(lift)
    )
    smaller = replace(
        problem,
        data=Triangle.of(data.design @ lift, data.ones, data.target, data.rows),
        sizes=sizes,
        noise=np.concatenate([np.zeros(rank), problem.noise[free]]),
        equalities=equalities,
        null_space=eliminate(equalities, sizes, lenient=True),
        inequalities=Relations.joined([], len(sizes)),
        intervals=(),
        penalty=Diagonal(1.0 * (np.arange(len(sizes)) < rank)),
    )
    return Compressed(smaller, span, units)


def solve_compressed(problem: Problem) -> tuple[Floats, Floats] | None:
    """What `solve_on` gives for a problem with no constraints, if compression is the quicker."""
    if not problem.strength or len(problem.equalities.values):
        return None
    found = compressed(problem, _SHARE_FOR_ONE_FIT)
    if found is None or problem.strength < _WEAKEST * problem.natural_strength():
        return None
    (smaller, span, units), lift = found, found.lift
    try:
        v, seen = solve_on(smaller, smaller.null_space)
    except Undetermined as failure:
        raise Undetermined(lift @ failure.directions) from None
    # What the rows do not see keeps the variance that the penalty alone gives it.
    assert isinstance(problem.penalty, Diagonal)
    deviations = (problem.penalty.weights != 0) / units / math.sqrt(problem.strength)
    factor = dual_factor(lift @ seen, span, deviations)
    # One step of refinement on the whole problem restores what the span left out.
    z = lift @ v
    return z - factor @ (problem.gradient(z, problem.data.target) @ factor), factor


def _row_space(matrix: Floats, units: Floats, floor: float, share: float) -> Floats | None:
    """An orthonormal basis of the span of the rows over `units`, if it is much the smaller."""
    height, width = matrix.shape
    if height < share * width:
        return np.linalg.qr((matrix / units).T)[0]
    random, found = np.random.RandomState(0), np.empty((0, width))
    while len(found) < share * width:
        mixtures = random.uniform(-1, 1, (_STEP, height)) @ matrix / units
        fresh, gains = np.linalg.qr((mixtures - mixtures @ found.T @ found).T)
        # What is left of a mixture may be mostly rounding, and so not yet orthogonal.
        fresh = fresh.T - fresh.T @ found.T @ found
        found = np.vstack([found, np.linalg.qr(fresh.T)[0].T])
        if (np.abs(gains.diagonal()[-_SPARE:]) < floor).all():
            return found.T
    return None
