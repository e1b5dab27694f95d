"""The rows of many small tables, side by side.

A stack holds S members in arrays of shape S × n. A member with fewer than n rows is padded with
copies of its last row that have no weight, so that sums over rows need no mask.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from clsqfit.arrays import Bools, Floats, Ints
from clsqfit.errors import ClsqfitError
from clsqfit.language.arithmetic import evaluate
from clsqfit.language.tree import Node, X
from clsqfit.model.definition import ModelDefinition
from clsqfit.reading.table import Chunk, HeldTable
from clsqfit.result.schema import RowCounts
from clsqfit.rows.clock import Clock
from clsqfit.rows.fills import are_marks
from clsqfit.rows.filtering import LISTED_LINES, RowReader
from clsqfit.rows.rows import RowBlock, Rows
from clsqfit.rows.store import Store

_GROWTH = 1.5  # The longest member of a stack has at most this many times the rows of the shortest.


class Stack(NamedTuple):
    """Each member's rows are in the order in which they are neighbours, if they have one."""

    members: Ints  # the positions of their tables
    counts: Ints
    inputs: dict[Node, Floats]
    y: Floats
    sqrt_weights: Floats
    weighting: Floats | None  # sigma or weights, as given

    def take(self, which: Any) -> "Stack":
        return Stack(
            self.members[which],
            self.counts[which],
            {node: values[which] for node, values in self.inputs.items()},
            self.y[which],
            self.sqrt_weights[which],
            None if self.weighting is None else self.weighting[which],
        )

    def parts(self, cells: int) -> Iterator["Stack"]:
        """Of about so many rows in all."""
        step = max(1, cells // self.y.shape[1])
        return (self.take(slice(first, first + step)) for first in range(0, len(self.y), step))

    @property
    def flat_inputs(self) -> dict[Node, Floats]:
        return {node: values.ravel() for node, values in self.inputs.items()}


class NotShared(Exception):
    """What is asked for cannot be done once for all the members, since they differ in it."""


class SharedDomain(NamedTuple):
    """What a model may learn from a stack, which is only what holds for each of its members."""

    stack: Stack
    pooled: Rows

    def range_of(self, of: Node) -> tuple[float, float]:
        values = evaluate(of, self.stack.inputs)
        is_given = self.pooled.x_range is not None and of == X
        if not is_given and (np.ptp(values.min(axis=1)) or np.ptp(values.max(axis=1))):
            raise NotShared
        return self.pooled.range_of(of)

    def distinct(self, of: Node) -> tuple[float, ...]:
        if np.ptp(evaluate(of, self.stack.inputs), axis=0).any():
            raise NotShared
        return self.pooled.distinct(of)

    # These two choose the working basis, which changes the rounding and nothing else.

    def envelope(self, of: Node, bits: int = 6) -> tuple[float, float]:
        return self.pooled.envelope(of, bits)

    def spans_decades(self, of: Node) -> bool:
        return self.pooled.spans_decades(of)


def domain_of(stack: Stack, definition: ModelDefinition) -> SharedDomain:
    y, blocks = stack.y.ravel(), Store[RowBlock]()
    blocks.append(RowBlock(0, range(len(y)), stack.flat_inputs, y, None, False), 0)
    sample = blocks[0].part(0, stack.y.shape[1])
    pooled = Rows(
        "", blocks, len(y), sample, {}, [], Clock(), [], 0, [], 0, x_range=definition.x_range
    )
    return SharedDomain(stack, pooled)


def stacked(
    tables: Sequence[HeldTable], reader: RowReader, clock: Clock, x: Node | None
) -> tuple[list[Stack], list[RowCounts]]:
    """Stacks of the tables whose rows give no cause for an error, and what became of the rows."""
    sizes = np.array([len(table.held[0].lines) for table in tables])
    firsts, owners = sizes.cumsum() - sizes, np.repeat(np.arange(len(tables)), sizes)
    chunk = _joined([table.held[0] for table in tables], reader)
    outputs, keep, skip = reader.sifted(chunk, clock)
    counts, skipped = (np.add.reduceat(each, firsts, dtype=np.intp) for each in (keep, skip))
    tallies = [
        RowCounts(count, lost, [], size - count - lost)
        for size, count, lost in zip(sizes.tolist(), counts.tolist(), skipped.tolist(), strict=True)
    ]
    for member in np.flatnonzero(skipped).tolist():
        own = slice(firsts[member], firsts[member] + sizes[member])
        tallies[member].skipped_lines.extend(chunk.lines[own][skip[own]][:LISTED_LINES].tolist())

    is_clean = counts > 0
    is_valid = np.isfinite(outputs).all(axis=0)
    is_valid &= outputs[-1] > 0 if reader.binding.weighting else True
    is_clean[owners[keep & ~is_valid]] = False
    for member in np.flatnonzero(is_clean & _needs_watching(chunk, keep, firsts)).tolist():
        own = slice(firsts[member], firsts[member] + sizes[member])
        is_clean[member] = _passes_watch(tables[member], keep[own], reader, clock)

    kept, starts = np.flatnonzero(keep), counts.cumsum() - counts
    classes = np.where(is_clean, np.ceil(np.log(counts) / np.log(_GROWTH)), -1)
    stacks = []
    for members in (np.flatnonzero(classes == each) for each in {*classes[is_clean].tolist()}):
        steps = np.minimum(np.arange(counts[members].max()), counts[members, None] - 1)
        rows = kept[starts[members, None] + steps]
        stacks.append(_stack(members, counts[members], rows, outputs, reader, x))
    return stacks, tallies


def _joined(chunks: list[Chunk], reader: RowReader) -> Chunk:
    return Chunk(
        np.concatenate([each.lines for each in chunks]),
        {i: np.concatenate([each.values[i] for each in chunks]) for i in reader.value_positions},
        {i: np.concatenate([each.texts[i] for each in chunks]) for i in reader.text_positions},
    )


def _needs_watching(chunk: Chunk, keep: Bools, firsts: Ints) -> Bools:
    """The members that have dates, or a column that ends in what may be a fill value."""
    found = np.zeros(len(firsts), bool)
    for values in chunk.values.values():
        if values.dtype.kind != "f":
            return ~found
        kept = np.where(keep, values, np.nan)
        for end in (np.fmin, np.fmax):
            found |= are_marks(end.reduceat(kept, firsts))
    return found


def _passes_watch(table: HeldTable, keep: Bools, reader: RowReader, clock: Clock) -> bool:
    watch = reader.watch(table, clock)
    try:
        watch.add(table.held[0].only(keep))
        watch.finish()
    except ClsqfitError:
        return False
    return True


def _stack(
    members: Ints,
    counts: Ints,
    rows: Ints,
    outputs: Floats,
    reader: RowReader,
    x: Node | None,
) -> Stack:
    """`rows` (S × n) are places in the `outputs`."""
    binding, is_real = reader.binding, np.arange(rows.shape[1]) < counts[:, None]
    if order := binding.order or x:
        keys = np.where(is_real, outputs[reader.inputs.index(order)][rows], np.inf)
        if (keys[:, 1:] < keys[:, :-1]).any():
            rows = np.take_along_axis(rows, np.argsort(keys, axis=1, kind="stable"), axis=1)
    inputs = {node: values[rows] for node, values in zip(reader.inputs, outputs, strict=False)}
    y, *weighting = (values[rows] for values in outputs[len(inputs) :])
    block = RowBlock(0, range(0), {}, y, weighting[0] if weighting else None, binding.is_sigma)
    sqrt_weights: Any = is_real * (1.0 if block.sqrt_weights is None else block.sqrt_weights)
    inputs |= {X: inputs[x]} if x else {}
    return Stack(members, counts, inputs, y, sqrt_weights, block.weighting)
