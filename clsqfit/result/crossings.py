"""The interval of an inverse prediction: the x around the root at which the band holds the reading.

For a line these are Fieller's limits. Each end is sought outwards from the root, in steps that
start at the band's half-width over the slope, and is then found from its bracket.
"""

import numpy as np

from clsqfit.arrays import Floats, Ints
from clsqfit.language.tree import X
from clsqfit.model.block import Inputs
from clsqfit.numerics.roots import bracketed_roots
from clsqfit.result.prediction import interval_ends, new_point_scatter
from clsqfit.result.record import Findings

_SIDES = np.array([-1.0, 1.0, -1.0, 1.0])  # of the root, for each of the four ends
_FIRST = 1.1  # times the delta method's reach, which brackets most ends at once
_GROWTH = 1.5
_LONGEST_STEP = 0.05  # of the range: a longer step inside it might pass over a whole dip
_FURTHEST = 100  # ranges: a band that still holds the reading so far out gives no end
_WITHIN, _BEYOND = 65, 24  # further x of a shared profile: in the range, and on each side of it
_EDGE_HALVINGS = 30  # of a step that has left the curve's domain
_TOLERANCE = 1e-10  # of the bracket
_PROFILE_TOLERANCE = 1e-7  # since a profile band is itself known to about this


def interval_ends_in_x(
    record: Findings,
    inputs: Inputs,
    y: Floats,
    slope: Floats,
    sigma: Floats | None,
    replicates: int,
) -> Floats:
    """A row for each of `ENDS`, where `inputs` holds the roots. NaN is no end."""
    curve, count = record.curve, len(y)
    assert curve.range is not None
    sigmas = None if sigma is None else np.broadcast_to(sigma, count)

    # Where the readings are too many for each step to have a profile of its own, one serves all.
    span = curve.range[1] - curve.range[0]
    beyond = span * np.geomspace(0.02, _FURTHEST, _BEYOND)
    within = np.linspace(*curve.range, _WITHIN)
    anchors = curve.anchors(inputs, 0, np.r_[within[0] - beyond, within, within[-1] + beyond])

    def ends_at(x: Floats, rows: Ints) -> Floats:
        there = {node: values[rows] for node, values in inputs.items()} | {X: x}
        band = curve.band(there, anchors=anchors)
        scatter = new_point_scatter(
            record, there, band.value, None if sigmas is None else sigmas[rows]
        )
        return interval_ends(curve, band, scatter / replicates**0.5)

    roots, sides = np.tile(inputs[X], 4), np.repeat(_SIDES, count)
    ends = ends_at(inputs[X], np.arange(count))
    reach = np.repeat((ends[1::2] - ends[::2]) / 2 / np.abs(slope), 2, axis=0).ravel()
    if not curve.inverts_band:
        return np.reshape(roots + sides * reach, (4, count))

    def excess(distance: Floats, which: Ints) -> Floats:
        """How far the reading lies outside the band, that far from the root."""
        rows = which % count
        ends = ends_at(roots[which] + sides[which] * distance, rows)
        low, high = np.where(which < 2 * count, ends[:2], ends[2:])
        return np.asarray(np.maximum(low - y[rows], y[rows] - high))

    near, far = np.zeros(4 * count), np.minimum(_FIRST * reach, _LONGEST_STEP * span)
    far = np.maximum(far, np.spacing(np.abs(roots) + span))
    edges, halvings = np.full(4 * count, np.inf), np.zeros(4 * count, int)
    going, is_closed = np.flatnonzero(np.isfinite(roots + far)), np.zeros(4 * count, bool)
    while len(going):
        found = excess(far[going], going)
        is_closed[going[found > 0]] = True
        held, lost = going[found <= 0], going[np.isnan(found)]
        near[held], edges[lost] = far[held], far[lost]
        going = going[~(found > 0)]
        halvings[going] += np.isfinite(edges[going])
        step = np.maximum(_LONGEST_STEP * span, near[going] - span)
        grown = np.minimum(near[going] * _GROWTH, near[going] + step)
        far[going] = np.where(np.isfinite(edges[going]), (near + edges)[going] / 2, grown)
        going = going[(near[going] < _FURTHEST * span) & (halvings[going] < _EDGE_HALVINGS)]

    which, distances = np.flatnonzero(is_closed), np.full(4 * count, np.nan)
    first, width = near[which], (far - near)[which]
    shares = bracketed_roots(
        lambda share, some: excess(first[some] + share * width[some], which[some]),
        0 * first,
        0 * first + 1,
        _PROFILE_TOLERANCE if curve.region else _TOLERANCE,
    )
    distances[which] = first + shares * width
    return np.reshape(roots + sides * distances, (4, count))
