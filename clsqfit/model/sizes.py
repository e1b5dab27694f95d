"""How large each working column is, found from the extents of the inputs and not from the rows.

The solver measures its tolerances in these sizes, so one that missed a narrow peak, and took the
peak's far tail for the size of its column, would excuse any violation there.
"""

from contextlib import suppress

import numpy as np

from clsqfit.arrays import GOLDEN, Floats
from clsqfit.language.tree import Node, X
from clsqfit.limits import LimitError
from clsqfit.model.basis import Basis
from clsqfit.model.block import Block
from clsqfit.model.features import block_clues
from clsqfit.model.scan import scan

_PROBES = 64  # points at which every column is sampled
_PEAKED = 10  # A block whose median is this far below its largest value may have a higher peak.
_MOST_PANELS = 256  # enough to reach a family's first peak, and few enough to hold
_ROUNDING = 1e-12  # of a column's magnitude: anything smaller is what cancellation left


def column_sizes(basis: Basis, envelopes: tuple[tuple[float, float], ...]) -> tuple[Floats, Floats]:
    """Each column's typical size, and the most that `Basis.magnitudes` is likely to give for it."""
    extents = dict(zip(basis.inputs, envelopes, strict=True))
    ends = np.reshape(envelopes, (-1, 2))
    shares = np.add.outer(np.arange(len(ends)), np.arange(_PROBES)) * GOLDEN % 1
    probes = np.hstack([ends, ends[:, :1] + np.diff(ends) * shares])
    inputs = dict(zip(extents, probes, strict=True))
    values = _finite_sizes(basis.design(inputs, _PROBES + 2))
    magnitudes = basis.magnitudes(inputs, _PROBES + 2).max(axis=0)
    largest = values.max(axis=0)
    for block in (block for block in basis.blocks if not block.is_bare):
        heights = np.sort(values[:, block.places].max(axis=1))
        size = heights[-1]
        if _PEAKED * heights[_PROBES // 2] <= size:
            size = max(size, _highest_peak(block, extents))
        largest[block.places] = size
    # A column that is nothing but rounding takes the size of what was rounded.
    fallback = np.where(magnitudes > 0, magnitudes, 1.0)
    return np.where(largest > _ROUNDING * magnitudes, largest, fallback), magnitudes


def _highest_peak(block: Block, extents: dict[Node, tuple[float, float]]) -> float:
    """About the height of a block of one input, from a scan along it; 0 for any other block."""
    if len(inputs := block.inputs(0)) == 1:
        with suppress(LimitError), np.errstate(all="ignore"):
            clues = block_clues(block, {inputs[0]: X})
            edges = scan(clues, *extents[inputs[0]]).edges
            if block.family:  # Its functions are all of about one height, so the first will do.
                edges = edges[:_MOST_PANELS]
            # These points keep clear of any pole at a panel's edge.
            inside = (edges[:-1] + np.outer([0.1, 0.5, 0.9], np.diff(edges))).ravel()
            heights = _finite_sizes(block.values({inputs[0]: inside}, 0))
            return float(heights.max())
    return 0.0


def _finite_sizes(values: Floats) -> Floats:
    return np.where(np.isfinite(values), np.abs(values), 0)
