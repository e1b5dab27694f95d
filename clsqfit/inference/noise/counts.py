"""The errors of a fit to counts, which follow from the distribution unless the rows refute it.

With Pearson's residual r, the leverage h and the row's skewness γ, the term r² − 1 + h − γ·r has
mean 0 and variance 2·(1 − 1/trials), however small the count. Their weighted sum is Dean's test of
overdispersion. If it finds that, every variance is multiplied by Pearson's χ²/dof, as in R's
quasipoisson and quasibinomial.
"""

import math
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from clsqfit.arrays import Floats
from clsqfit.estimators.design import Part
from clsqfit.estimators.noise.counts import Counts
from clsqfit.estimators.noise.working import curve_at
from clsqfit.inference.covariance import Scatter
from clsqfit.inference.noise.smooth import SmoothFitted
from clsqfit.inference.residuals import ON_THE_CURVE
from clsqfit.inference.screening import ALPHA
from clsqfit.language.tree import X
from clsqfit.numerics.tails import chi2_tail
from clsqfit.result.count_tails import CountDistribution
from clsqfit.result.residuals import Residuals
from clsqfit.result.schema import Errors, Noise, defined
from clsqfit.statistics import Statistics

# Beyond these, two terms of Stirling's series give every digit that a sum of them keeps.
_SMALL_RESTS = np.array([math.lgamma(k + 1) - k * math.log(max(k, 1)) + k for k in range(256)])
_SUSPECT = 0.8  # of the bound: a smaller deviance residual cannot be an outlier


class CountsFitted(SmoothFitted, frozen=True, eq=False, dict=True):
    """Under Poisson or binomial noise."""

    @property
    def counts(self) -> Counts:
        assert isinstance(self.estimate.noise, Counts)
        return self.estimate.noise

    def with_own_scatter(self) -> "CountsFitted":
        spec, dof = self.estimate.setup.model.definition.spec, self.covariance.dof
        is_tested = spec.errors == ("auto",) and not spec.absolute_sigma and dof >= 1
        if "uneven" in spec.errors or (is_tested and self._is_overdispersed()):
            sd = max(self.scatter.scale, 1.0)
            return replace(self, scatter=Scatter(sd, dof, sd))
        # The sizes of small counts' residuals change with the mean even when the model is right.
        estimate = replace(self.estimate, allows=self.estimate.allows - {"uneven"})
        return replace(self, estimate=estimate, scatter=Scatter(1.0, math.inf, 1.0))

    @cached_property
    def errors(self) -> Errors | None:
        found, scale = self._allowed_for(), self.scatter.scale
        if not scale > 1:
            return found
        found = found or Errors(None, None, (1.0, 1.0), False)
        low, high = found.factors
        return replace(found, factors=(scale * low, scale * high), dispersion=scale**2)

    @cached_property
    def statistics(self) -> Statistics:
        """The sums of squares are Pearson's, but rmse and r2 are of the plain residuals."""
        counts, z, rows = self.counts, self.solved.z, self.design.rows
        level = float(rows.sample.y.mean())  # about which the squares of y lose no digits

        def sums(part: Part) -> Floats:
            y, mean = part.rows.y, np.clip(curve_at(part, z), 0, counts.top)
            best = _stirling_rest(y * (trials := counts.trials_of(part.rows))).sum()
            if counts.trials:
                best += (_stirling_rest((1 - y) * trials) - _stirling_rest(trials)).sum()
            misses, offsets = y - mean, y - level
            return np.array([best, misses @ misses, offsets @ offsets, offsets.sum(), y @ y])

        best, missed, squares, total, whole = np.sum(list(self.design.plain.map(sums)), 0)
        deviance = counts.misfit(self.estimate.setup, z, price=0.0)
        spread, parameters = squares - total**2 / rows.count, self.covariance.parameters
        return Statistics(
            sse=self.solved.sse,
            rmse=math.sqrt(missed / rows.count),
            residual_sd=defined(self.covariance.residual_sd(self.solved.sse)),
            max_abs_residual=self._extremes.largest,
            r2=float(1 - missed / spread) if spread > 0 else None,
            r2_uncentered=float(1 - missed / whole) if whole else None,
            dof=self.covariance.dof,
            aic=defined(deviance + 2 * best + 2 * parameters),
            bic=defined(deviance + 2 * best + math.log(rows.count) * parameters),
            robust_scale=None,
            deviance=defined(deviance),
        )

    def _is_overdispersed(self) -> bool:
        counts, z, factor = self.counts, self.solved.z, self.covariance.factor

        def sums(part: Part) -> Floats:
            trials, mean = counts.trials_of(part.rows), curve_at(part, z)
            reach, r = factor.T @ part.columns, part.residuals(z)
            variance = np.square(trials / part.sqrt_weights)  # in counts
            skew = (1 - 2 * mean / counts.top) / np.sqrt(variance)
            # A row that expects far less than one count has little to say, and says it wildly.
            weights = np.maximum(counts.variance(mean) * trials, 0)
            weights *= (1 - 1 / trials > 0 if counts.trials else 1) / (1 + weights)
            left = 1 - np.einsum("ij,ij->j", reach, reach)
            spread = 2 * left * (1 - 1 / trials if counts.trials else 1)
            return np.array(
                [weights @ (r * r - skew * r * left), weights @ left, weights**2 @ spread]
            )

        found, expected, variance = np.sum(list(self.design.map(sums)), axis=0)
        if not (expected > 0 and variance > 0):
            return False
        dof = 2 * expected**2 / variance  # of the chi-square that has this mean and variance
        return chi2_tail(dof * found / expected, dof) < ALPHA

    @np.errstate(all="ignore")
    def _judged(self, plain: Part, working: Part, found: Residuals) -> Residuals:
        """The studentized value is the deviance residual, and an outlier is judged by its tail."""
        counts, judge, rows = self.counts, self._judge, plain.rows
        mean, left = np.clip(found.fit, 0, counts.top), judge.unexplained(working)
        sd = judge.scatter.sd * (judge.shape.at(rows.inputs.get(X), mean) if judge.shape else 1.0)
        sd = np.maximum(sd, 1.0) * np.ones(len(mean))
        sizes = np.sqrt(np.maximum(counts.deviances(rows, mean), 0) / left) / sd
        sizes[left <= ON_THE_CURVE] = np.nan
        outlier = sizes > _SUSPECT * judge.bound()
        if len(some := np.flatnonzero(outlier)):
            trials = np.broadcast_to(counts.trials_of(rows), len(mean))[some]
            law = CountDistribution(
                mean[some] * trials, sd[some] ** 2, trials if counts.trials else None
            )
            seen = np.rint(rows.y[some] * trials)
            tail = np.minimum(law.at_most(seen), 1 - law.at_most(seen - 1))
            # Where the dispersion was estimated, the bound is Student's, and so the tail thinner.
            outlier[some] = tail < math.erfc(judge.bound() / math.sqrt(2)) / 2
        return found._replace(
            fit=mean,
            sigma=np.sqrt(counts.variance(mean) / counts.trials_of(rows)),
            studentized=np.copysign(sizes, rows.y - mean),
            outlier=outlier,
        )

    def _typical_sigma(self) -> float:
        return 1.0  # A new row's follows from the curve.

    def _noise(self) -> Noise:
        trials = self.counts.trials
        return Noise(is_count=True, trials=round(self._typical(trials)) if trials else None)


def _stirling_rest(counts: Floats | float) -> Floats:
    """log(k!) − k·log(k) + k, which is what a perfect fit leaves of −log(likelihood)."""
    whole = np.atleast_1d(counts)
    rests = _SMALL_RESTS.take((whole + 0.5).astype(np.intp), mode="clip")
    k = whole[large := whole >= len(_SMALL_RESTS)]
    rests[large] = np.log(math.tau * k) / 2 + (1 / 12 - 1 / (360 * k * k)) / k
    return np.asarray(rests)
