"""What the errors of a fit allow for, beyond the textbook's independent rows of even scatter."""

from typing import NamedTuple

import numpy as np

from clsqfit.arrays import EPS, Floats
from clsqfit.errors import ClsqfitError, Place
from clsqfit.estimators.base import Estimate
from clsqfit.inference.covariance import Scatter
from clsqfit.inference.residuals import Diagnostics, Extremes
from clsqfit.inference.screening import CAP, is_uneven, may_be_serial, sizes_of
from clsqfit.result.schema import ScatterShape

_KINDS = frozenset({"serial", "uneven"})
FEWEST_DOF = 4  # Fewer residuals cannot fit a model of the errors at all.
# Fewer than this cannot tell a pattern in the errors from a wrong curve, and are not tested.
FEWEST_TESTED = 12
_ROUNDING = 1e3 * EPS  # of the terms' sizes: residuals this small are the arithmetic's own


class Allowance(NamedTuple):
    """A model of the errors, and what it does to the fit's uncertainty."""

    mix: Floats  # k × k: the covariance's factor F becomes F·mix
    products: Floats  # k × k: the rows' own share of mix·mixᵀ, which leaves out a penalty's
    dof: float  # for Student's t
    scatter: Scatter  # by which outliers are judged, in units of `shape`
    shape: ScatterShape | None  # if the scatter is uneven
    new_sd: float  # of a new row, likewise
    new_dof: float
    correlation: float | None  # of neighbours, if the errors are serial
    memory: float  # how many neighbouring rows tell as much as one


def allowance_of(fit: Diagnostics, factor: Floats, seen: Extremes) -> Allowance | None:
    """None where the textbook's errors stand. `factor` is the F that the allowance is to mix."""
    estimate, dof = fit.estimate, fit.covariance.dof
    tested, stated = asked_of(estimate)
    data = estimate.setup.data
    if (
        dof < (FEWEST_DOF if stated else FEWEST_TESTED)
        or not factor.size
        or not fit.scatter.scale > 0
    ):
        return None
    if fit.scatter.sd * data.rows**0.5 <= _ROUNDING * float(data.norms @ np.abs(fit.z)):
        return None
    sample, pools = seen.sample, seen.pools
    if not (
        stated
        or ("serial" in tested and pools and may_be_serial(pools, fit.covariance.parameters))
        or (
            "uneven" in tested
            and is_uneven(sample, np.minimum(sizes_of(sample), CAP * fit.scatter.sd), dof)
        )
    ):
        return None
    if not stated and _is_the_constraints_fault(fit, seen):
        return None
    from clsqfit.inference.sandwich import examined  # Clean rows need not load it.

    found = examined(fit, factor, seen, tested, stated)
    # A penalty can leave the rows so little say that their share of the errors underflows.
    return found if found and np.isfinite(found.mix).all() else None


def _is_the_constraints_fault(fit: Diagnostics, seen: Extremes) -> bool:
    """A constraint that the rows dispute leaves a pattern, which is no property of their errors."""
    free = fit.loose()
    if free is None or free.covariance.dof < FEWEST_TESTED:
        return False
    from clsqfit.inference.coarse import seen_by  # Clean rows need not load it.

    also_seen = seen_by(free, fit, seen) or free.extremes()
    return allowance_of(free, free.covariance.factor, also_seen) is None


def asked_of(estimate: Estimate) -> tuple[frozenset[str], frozenset[str]]:
    """What to test the residuals for, and what to allow for whatever they show."""
    spec, rows = estimate.setup.model.definition.spec, estimate.setup.design.rows
    if spec.errors == ("auto",):
        return frozenset() if spec.absolute_sigma else _KINDS & estimate.allows, frozenset()
    stated, place = _KINDS.intersection(spec.errors), Place(rows.location)
    if len(set(spec.errors)) > max(len(stated), 1):
        cause = f"errors cannot be {' and '.join(spec.errors)} at once"
        raise ClsqfitError(cause, "Give auto, independent, or serial and uneven.", place)
    if stated and (spec.absolute_sigma or not stated <= estimate.allows):
        cause = f"the errors of this fit are stated, so they cannot be {min(stated)}"
        raise ClsqfitError(cause, "Drop `errors`, or `absolute_sigma`.", place)
    if "serial" in stated and rows.order is None:
        remedy = "Name the column with --order, or give --order row."
        raise ClsqfitError("serial errors need an order, and there is no x", remedy, place)
    return frozenset(), stated
