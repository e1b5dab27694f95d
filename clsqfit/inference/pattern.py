"""The residuals as a person would look them over: in order, and each over its own scatter."""

import numpy as np

from clsqfit.arrays import Floats
from clsqfit.estimators.design import Part
from clsqfit.inference.cells import MOST_SORTED
from clsqfit.inference.residuals import Diagnostics
from clsqfit.inference.screening import Sample, sizes_of
from clsqfit.language.tree import X
from clsqfit.numerics.sorting import stable_order
from clsqfit.result.residuals import Pattern


@np.errstate(all="ignore")
def pattern_of(fit: Diagnostics, sample: Sample) -> Pattern:
    local = fit.shape.at(sample.x, sample.fit) if fit.shape else 1.0
    standardized = np.copysign(sizes_of(sample), sample.residuals) / (local * fit.scatter.sd)
    design = fit.estimate.setup.design
    if (order := design.rows.order) is None:
        return Pattern([], standardized)
    keys, series = sample.order, fit.pulls(sample.residuals) / local
    if design.rows.count > MOST_SORTED:
        # The sample's rows are no neighbours, so another pass takes a run of as many.
        last = np.quantile(keys, MOST_SORTED / design.rows.count)

        def run(part: Part) -> Floats:
            some = part.take(np.flatnonzero(part.rows.inputs[order] <= last))
            pulls = fit.pulls(some.residuals(fit.z))
            if fit.shape:
                pulls /= fit.shape.at(
                    some.rows.inputs.get(X), fit.z @ some.columns / some.sqrt_weights
                )
            return np.array([some.rows.inputs[order], pulls])

        keys, series = np.hstack(list(design.map(run)))
    return Pattern([series[stable_order(keys)]], standardized)
