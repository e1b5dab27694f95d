"""The statistics of a fit. docs/statistics.md defines each."""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from clsqfit.arrays import EPS
from clsqfit.estimators.base import Estimate
from clsqfit.inference.cells import pooled
from clsqfit.inference.covariance import NO_FREEDOM, Covariance
from clsqfit.inference.residuals import Extremes
from clsqfit.language.tree import X
from clsqfit.numerics.tails import chi2_tail, f_tail
from clsqfit.rows.rows import RowBlock, Rows
from clsqfit.statistics import Statistics


class Totals(NamedTuple):
    """What the statistics need to know of the rows. The sums of squares are weighted."""

    rows: int
    weight: float
    log_weights: float  # their sum
    sse: float
    largest_residual: float
    about_zero: float  # the sum of squares of y
    about_mean: float
    y_extent: tuple[float, float]


def statistics_of(
    estimate: Estimate,
    covariance: Covariance,
    sse: float,
    largest_residual: float,
    lack_of_fit_p: float | None = None,
) -> Statistics:
    data, rows = estimate.setup.data, estimate.setup.design.rows
    binding, deviations = estimate.setup.model.definition.binding, data.centred(data.target)
    totals = Totals(
        data.rows,
        data.weight,
        _sum_of_log_weights(rows),
        sse,
        largest_residual,
        float(data.target @ data.target),
        float(deviations @ deviations),
        rows.extent(binding.y),
    )
    has_sigma = binding.is_sigma or estimate.setup.model.definition.spec.covariance is not None
    found = statistics_from(totals, covariance, has_sigma, lack_of_fit_p)
    return replace(found, robust_scale=estimate.loss.scale) if estimate.loss else found


def statistics_from(
    totals: Totals, covariance: Covariance, has_sigma: bool, lack_of_fit_p: float | None
) -> Statistics:
    count, weight, log_weights, sse, largest_residual, about_zero, about_mean, (low, high) = totals
    # QR leaves a constant y with a little variance, which grows with the rows. So the test is on
    # y itself, and allows for the rounding of an expression such as 0.1*count/count.
    is_constant = high - low <= 4 * EPS * abs(high) or not about_mean
    is_free, aic, bic = covariance.dof > NO_FREEDOM, None, None
    if sse > 0 and is_free:
        # This is −2·log(likelihood).
        deviance = count * (math.log(math.tau) + math.log(sse) - math.log(count) + 1) - log_weights
        estimated = covariance.parameters + 1  # R counts the variance too.
        aic, bic = deviance + 2 * estimated, deviance + math.log(count) * estimated
    return Statistics(
        sse=sse,
        rmse=math.sqrt(sse / weight),
        residual_sd=covariance.residual_sd(sse) if is_free else None,
        max_abs_residual=largest_residual,
        r2=None if is_constant else 1 - sse / about_mean,
        r2_uncentered=1 - sse / about_zero if about_zero else None,
        dof=covariance.dof,
        aic=aic,
        bic=bic,
        robust_scale=None,
        chi2=sse if has_sigma else None,
        chi2_p=chi2_tail(sse, covariance.dof) if has_sigma and is_free else None,
        lack_of_fit_p=lack_of_fit_p,
    )


def lack_of_fit(estimate: Estimate, covariance: Covariance, seen: Extremes) -> float | None:
    """The p value of the F test of the curve against the means of the rows that share their x."""
    rows, sample = estimate.setup.design.rows, seen.sample
    is_tested = rows.x and not estimate.loss and set(estimate.setup.model.basis.inputs) <= {X}
    has_no_ties = rows.order == rows.x and seen.pools and seen.pools.counts is None
    if has_no_ties or not is_tested or len(sample.x) < rows.count:
        return None
    roots = np.ones(rows.count)
    if rows.sample.weighting is not None:
        roots = rows.gather(lambda block: block.sqrt_weights)
    weights, sums = pooled(sample.x, np.array([roots * roots, roots * sample.residuals]))[1]
    total, lack = float(sample.residuals @ sample.residuals), float(sums @ (sums / weights))
    return lack_of_fit_p(total, lack, len(sums) - covariance.parameters, len(roots) - len(sums))


def lack_of_fit_p(total: float, lack: float, above: float, below: int) -> float | None:
    """Of the `total` sum of squares, `lack` is in the means, with `above` degrees of freedom."""
    # Replicates that agree to rounding are copies, and say nothing of the scatter.
    if above <= NO_FREEDOM or not below or total - lack <= 1e3 * EPS * total:
        return None
    return f_tail(lack / above / ((total - lack) / below), above, below)


def _sum_of_log_weights(rows: Rows) -> float:
    def total(block: RowBlock) -> float:
        return 0.0 if (roots := block.sqrt_weights) is None else 2 * float(np.log(roots).sum())

    return 0.0 if rows.sample.weighting is None else math.fsum(rows.map(total))
