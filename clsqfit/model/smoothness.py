"""Whether a derivative of the curve exists at a corner of one of its terms.

The derivative of order k exists there if none of lower order jumps. A jump is a change across the
corner that is much larger than the change over an equal step just before it.
"""

import numpy as np

from clsqfit.arrays import Floats, Ints
from clsqfit.language.arithmetic import evaluate
from clsqfit.language.tree import Node, X
from clsqfit.model.basis import Basis
from clsqfit.model.block import Block, Inputs
from clsqfit.model.scan import nudge

_JUMP = 1e-6  # of the function's size: far over rounding, and under any jump that a user means


def jumps(basis: Basis, inputs: Inputs, orders: range, x_range: tuple[float, float]) -> Ints:
    """For each point, a working column for which one of these derivatives jumps there, or −1."""
    x = inputs[X]
    culprits = np.full(len(x), -1)
    step = nudge(x, x_range[1] - x_range[0])
    for block in basis.blocks:
        if X not in block.inputs(0):
            continue
        here = {node: inputs.get(node, 1.0) + np.zeros(len(x)) for node in block.inputs(0)}
        near = block.is_cornered(here | {X: x - step}, here | {X: x + step})
        if block.family and near.any():
            near &= ~np.isin(evaluate(block.tree, here), block.family.ends)
        if near.any():
            close = {node: values[near] for node, values in here.items()}
            found = _jumping_columns(block, close, step[near], orders, x_range)
            culprits[near] = np.maximum(culprits[near], found)
    return culprits


def _jumping_columns(
    block: Block,
    inputs: dict[Node, Floats],
    step: Floats,
    orders: range,
    x_range: tuple[float, float],
) -> Ints:
    def values(order: int, x: Floats) -> Floats:
        moved = {node: np.resize(column, len(x)) for node, column in inputs.items()} | {X: x}
        return np.broadcast_to(block.values(moved, order), (len(block.positions), len(x)))

    found = np.full(len(step), -1)
    with np.errstate(all="ignore"):
        for order in orders:
            further, left, right = (values(order, inputs[X] + k * step) for k in (-3, -1, 1))
            seen = np.abs(np.hstack([values(order, np.linspace(*x_range, 64)), left, right]))
            size = np.where(np.isfinite(seen), seen, 0).max(axis=1, keepdims=True)
            jump = np.abs(right - left) > _JUMP * size + 4 * np.abs(left - further)
            jump[: block.slope_count] = False
            found = np.where(jump.any(axis=0), np.take(block.positions, jump.argmax(axis=0)), found)
    return found
