"""How the scatter of the rows changes along x, or with the height of the curve.

The standard deviation is a broken line, with its knots at quantiles. The rows are put in order
and pooled a few at a time, and the line is fitted to each pool's mean size of residual by the
gamma quasi-likelihood, in which an error counts in proportion to the scatter there. The
deviance, with a price for each knot, chooses their number, and between x and the height.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from clsqfit.arrays import Floats, Ints
from clsqfit.inference.screening import CAP, Sample
from clsqfit.numerics.sorting import stable_order
from clsqfit.result.schema import ScatterShape

_POOL = 5  # rows at least, so that no knot can follow one small residual down to zero
_MOST_POOLS = 200
_MOST_JUDGED = 4096  # pools, so narrow that their deviance is as good as that of the rows
_PIECES = (1, 2, 3, 4, 6, 9, 14, 20)
_ROUNDS = 40  # of a multiplicative update, which by then moves the line by about 0.1%
_CAPPINGS = 3  # Each lets the scatter rise about three times above the last.
_MEAN_SIZE = math.sqrt(2 / math.pi)  # of a standard normal
_DISPERSION = math.pi / 2 - 1  # the squared coefficient of variation of that size
_FLOOR = 1e-3  # of the mean size: the least scatter, for stretches that are fitted exactly
_PRICE = 3.0  # of a knot, in deviance: Akaike's 2 follows the noise, and Schwarz's misses bumps
_LEAST_GAIN = 2.0  # of deviance, which the height must gain over x, the plainer to explain


class _Line(NamedTuple):
    score: float
    shape: ScatterShape


def scatter_shape(sample: Sample, sizes: Floats, typical: float, has_x: bool) -> ScatterShape:
    """The standard deviation behind these sizes of residuals, which is about `typical`."""
    alongs: dict[Literal["x", "y"], Floats] = {"x": sample.x} if has_x else {}
    alongs["y"] = sample.fit
    ranks = {name: stable_order(keys) for name, keys in alongs.items()}
    sd = np.full(len(sizes), typical)
    for _ in range(_CAPPINGS):
        capped = np.minimum(sizes, CAP * sd) / _MEAN_SIZE
        lines = (_best_line(of, alongs[of][rank], capped[rank]) for of, rank in ranks.items())
        shape = min(lines, key=lambda line: line.score + _LEAST_GAIN * (line.shape.of == "y")).shape
        was_capped = sizes > CAP * sd
        earlier, sd = sd, shape.at(sample.x, sample.fit)
        if not (sd > 1.2 * earlier)[was_capped].any() and not (sizes > CAP * sd)[~was_capped].any():
            break
    return shape


def _best_line(of: Literal["x", "y"], keys: Floats, sizes: Floats) -> _Line:
    """The keys are in rising order. Rows that tie stay in one pool."""
    count = len(keys)
    firsts = _firsts(count, min(count // _POOL, _MOST_POOLS))
    starts = np.array(sorted(set(np.searchsorted(keys, keys[firsts]).tolist())))
    counts, centres, means = _pooled(starts, keys, sizes)
    means = np.maximum(means, _FLOOR * sizes.mean())
    best = _Line(math.inf, ScatterShape(of, [float(centres[0])], [float(means.mean())]))
    # The deviance is that of the rows, or of far finer pools, so that it compares between x and
    # the height.
    shares, places, sizes = _pooled(_firsts(count, min(count, _MOST_JUDGED)), keys, sizes)
    for knots, heights in _lines(counts, centres, means):
        sd, pieces = np.interp(places, knots, heights), len(knots) - 1
        score = 2 * float(shares @ (sizes / sd + np.log(sd))) / _DISPERSION + pieces * _PRICE
        if score < best.score:
            best = _Line(score, ScatterShape(of, knots.tolist(), heights.tolist()))
        elif pieces >= 3 * len(best.shape.knots):  # Still more knots are unlikely to win.
            break
    return best


def _firsts(count: int, pools: int) -> Ints:
    return np.arange(pools or 1) * count // (pools or 1)


def _pooled(starts: Ints, keys: Floats, sizes: Floats) -> tuple[Ints, Floats, Floats]:
    """The count, the mean key and the mean size of each pool."""
    counts = np.diff(starts, append=len(keys))
    centres = keys[0] + np.add.reduceat(keys - keys[0], starts) / counts
    return counts, centres, np.add.reduceat(sizes, starts) / counts


def _lines(counts: Ints, centres: Floats, means: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The knots and heights of the line with each number of pieces. They are fitted as a stack."""
    options = [each for each in _PIECES if each < len(centres)]
    if not options:
        return
    hats, knots = np.zeros((len(options), options[-1] + 1, len(centres))), []
    for own, pieces in zip(hats, options, strict=True):
        knots.append(
            centres[np.rint(np.arange(pieces + 1) * ((len(centres) - 1) / pieces)).astype(int)]
        )
        places = np.interp(centres, knots[-1], np.arange(pieces + 1))
        own[: pieces + 1] = np.maximum(1 - np.abs(places - np.arange(pieces + 1)[:, None]), 0)
    across, unused = hats.swapaxes(1, 2), (hats.sum(axis=2) == 0)[:, None]
    heights = ((hats @ (counts * means))[:, None]) / ((hats @ counts)[:, None] + unused)
    for _ in range(_ROUNDS):
        line = heights @ hats
        weights = counts / line
        heights *= (weights * means / line) @ across / (weights @ across + unused)
    for own, found in zip(knots, heights, strict=True):
        yield own, found[0, : len(own)]
