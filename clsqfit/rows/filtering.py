"""A table's chunks to the rows of a fit: filtered, complete, finite, and in blocks of one size.

A row is skipped if it lacks a value in a column in use or has no weight, and filtered if `where`
rejects it. For the rest, the formulas for x, y and the weights are evaluated and stored.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clsqfit.arrays import GOLDEN, Bools, Floats, Ints
from clsqfit.errors import ClsqfitError, Place
from clsqfit.language.arithmetic import evaluate
from clsqfit.language.notation import write
from clsqfit.language.tree import Node, variables
from clsqfit.progress import tracked
from clsqfit.reading.table import Chunk, Table
from clsqfit.rows.binding import Binding
from clsqfit.rows.clock import EPOCH, Clock
from clsqfit.rows.fills import NO_FILLS
from clsqfit.rows.moments import Origin, Temporal, earliest_origin, needs_origin, temporal
from clsqfit.rows.rows import RowBlock, Rows
from clsqfit.rows.store import Store
from clsqfit.rows.watch import Watch

BLOCK_ROWS = 2**16
_BLOCK_CELLS = 2**21  # A block of many columns has fewer rows, to stay within 16 MiB.
_SAMPLE_ROWS = 256
_LEFT_OUT_ROWS = 2000  # of each chunk, which is enough for a plot
LISTED_LINES = 100


class AllFiltered(ClsqfitError):
    """`where` has left out every row."""


class Sifted(NamedTuple):
    """An entry for every row of a chunk. One that is neither kept nor skipped is filtered."""

    outputs: Floats  # a row for each
    keep: Bools
    skip: Bools


class RowReader:
    """Which columns of a table are read, and what is made of them."""

    def __init__(self, binding: Binding) -> None:
        self.binding = binding
        carried = [*filter(None, [binding.order]), *binding.noise.inputs]
        self.inputs = list(dict.fromkeys([*binding.inputs, *carried]))
        self.outputs = [*self.inputs, binding.y, *filter(None, [binding.weighting])]
        self.trees = [*self.outputs, *filter(None, [binding.where])]
        self.tested = variables(filter(None, [binding.where]))
        used = [n for n in (*variables(self.outputs), *self.tested) if n not in binding.indicators]
        self.numbers = {node: binding.positions[node] for node in used if node.op == "column"}
        self.words = {node: binding.positions[node] for node in used if node.op == "name"}
        self.value_positions = sorted(self.numbers.values())
        self._output_positions = list(map(self.numbers.get, self.outputs))
        # A row needs a label in each of these columns.
        self.labels = [binding.positions[node] for node in binding.indicators]
        self.labels += [] if binding.group is None else [binding.group]
        self.text_positions = sorted({*self.words.values(), *self.labels})

    def read(self, table: Table) -> Iterator[Chunk]:
        return tracked(table.chunks(self.value_positions, self.text_positions), "Reading")

    def dates(self, table: Table) -> list[int]:
        """The positions of the date columns in use, x's first."""
        return [position for position in self.numbers.values() if table.kinds[position] == "date"]

    def has_only_numbers(self, table: Table) -> bool:
        return {table.kinds[at] for at in self.numbers.values()} <= {"number", "ordinal"}

    def earliest(self, chunks: Iterable[Chunk]) -> Origin | None:
        """The origin that these rows call for: their earliest moment that has all its values."""
        origins = []
        for chunk in chunks:
            complete = ~chunk.lacking(self.value_positions)
            if complete.any():
                origins.append(earliest_origin(self.trees, temporal(self.columns(chunk, complete))))
        return min(origins, default=None)

    def columns(self, chunk: Chunk, rows: Bools | slice) -> dict[Node, NDArray[Any]]:
        """These rows of the columns of values in use, x's first."""
        return {node: chunk.values[position][rows] for node, position in self.numbers.items()}

    def rows(self, table: Table, clock: Clock) -> Rows:
        """Read the table. If its dates have no origin yet, a first pass finds the earliest."""
        chunks: Iterable[Chunk] = self.read(table)
        if clock.origin is None and self.dates(table):
            if clock.expects_numbers:
                raise ClsqfitError(
                    "this file has dates or times, but the batch starts with a file of numbers",
                    "Name a file with dates first, so that all such files share one origin.",
                    Place(table.location),
                )
            held: Store[Chunk] = Store()
            for chunk in chunks:
                held.append(
                    chunk, 8 * len(chunk.lines) * (1 + len(chunk.values) + len(chunk.texts))
                )
            origin = self.earliest(held)
            chunks = held
            clock = clock._replace(origin=EPOCH if origin is None else origin.moment)
        watch = self.watch(table, clock)
        collector = _Collector(self, table.location, clock, watch)
        for chunk in chunks:
            collector.add(chunk)
        watch.finish()
        # Dates that only `where` or `order` looks at, or that are subtracted from each other, do
        # not make a date of x.
        trees = [*self.binding.inputs, *self.outputs[len(self.inputs) :]]
        is_dated = clock.origin is not None and needs_origin(trees, collector.moments)
        return collector.finish(table.notes, clock if is_dated else Clock())

    def watch(self, table: Table, clock: Clock) -> Watch:
        seeks_fills = NO_FILLS not in table.markers
        return Watch(
            self.numbers,
            self.binding.inputs,
            self.outputs,
            self.trees,
            clock,
            table.location,
            seeks_fills,
        )

    def sifted(self, chunk: Chunk, clock: Clock) -> Sifted:
        """The values of the `outputs`, and what becomes of each row."""
        binding = self.binding
        values = {node: clock.days(chunk.values[i]) for node, i in self.numbers.items()}
        skip = chunk.lacking(self.value_positions)
        for position in self.labels:
            skip = skip | (chunk.texts[position] == "")
        for node, indicator in binding.indicators.items():
            values[node] = indicator.values(chunk.texts[binding.positions[node]])
        keep = ~skip
        if binding.where:
            words = {node: chunk.texts[i] for node, i in self.words.items()}
            passes = np.abs(evaluate(clock.dated(binding.where), values | words)) > 0
            # A row that `where` could judge and rejects is filtered, whatever else it lacks.
            tested = [self.numbers[node] for node in self.tested if node in self.numbers]
            refused = ~passes & ~chunk.lacking(tested)
            skip, keep = skip & ~refused, keep & passes

        def output(tree: Node) -> Floats:
            column = values[tree] if tree.op == "column" else evaluate(clock.dated(tree), values)
            return column if np.ndim(column) else np.full(len(chunk.lines), column)

        outputs = chunk.matrix
        if outputs is None or list(chunk.values) != self._output_positions:
            outputs = np.array(list(map(output, self.outputs)), float)
        if binding.weighting and not binding.is_sigma:
            weightless = keep & (outputs[-1] == 0)
            if counts := binding.noise.counts:  # Successes in no trials are a mistake.
                weightless &= output(counts) == 0
            skip, keep = skip | weightless, keep & ~weightless
        return Sifted(outputs, keep, skip)


class _Collector:
    """Takes chunks of any size, and stores their kept rows in blocks of one size."""

    def __init__(self, reader: RowReader, location: str, clock: Clock, watch: Watch) -> None:
        self.watch = watch
        self.reader = reader
        self.binding = reader.binding
        self.location = location
        self.clock = clock
        self.outputs, self.where = reader.outputs, self.binding.where
        self.block_rows = min(BLOCK_ROWS, max(1024, _BLOCK_CELLS // len(self.outputs)))
        self.blocks: Store[RowBlock] = Store()
        # Each of these holds [lines, outputs, groups if any], whose last axis runs over the rows.
        self.waiting: list[list[Any]] = []
        self.samples: list[list[Any]] = []
        self.ends: list[Floats] = []
        self.labels: dict[str, int] = {}
        self.skipped_lines: list[int] = []
        self.left_out: list[dict[Node, Floats]] = []
        self.moments: Temporal = {}  # the columns of dates and times, with no rows
        # Of the rows that are `kept`, `count` are in blocks, and the rest are waiting.
        self.count = self.kept = self.skipped = self.filtered = 0

    def add(self, chunk: Chunk) -> None:
        reader, binding = self.reader, self.binding
        outputs, keep, skip = reader.sifted(chunk, self.clock)
        columns: list[Any] = [chunk.lines, outputs]
        if self.clock.origin is not None:
            self.moments = temporal(reader.columns(chunk, slice(0)))
        self.watch.add(chunk.only(keep))
        if not keep.all():
            lines = chunk.lines[skip]
            self.skipped += len(lines)
            self.filtered += int((~keep).sum()) - len(lines)
            self.skipped_lines += lines[: LISTED_LINES - len(self.skipped_lines)].tolist()
            if len(out := np.flatnonzero(~keep & ~skip)):
                out, trees = out[:: 1 + len(out) // _LEFT_OUT_ROWS], [*reader.inputs, binding.y]
                self.left_out.append({t: c[out] for t, c in zip(trees, outputs, strict=False)})
            columns = [column.compress(keep, axis=-1) for column in columns]
        try:
            self._validate(*columns)
        except ClsqfitError:
            self.watch.finish()  # a fill value is the likelier cause, as in log(-999)
            raise
        if binding.group is not None:
            columns.append(label_codes(chunk.texts[binding.group][keep], self.labels))
        self.waiting += [columns] if len(columns[0]) else []
        self.kept += len(columns[0])
        while self.kept - self.count >= self.block_rows:
            self._flush()

    def _validate(self, lines: Ints, columns: Floats) -> None:
        remedy = "Correct the cell, or leave such rows out with --where."
        if fault := self.binding.noise.fault(dict(zip(self.outputs, columns, strict=True))):
            raise ClsqfitError(
                fault.cause, fault.remedy, Place(self.location, int(lines[fault.row]))
            )
        for tree, column in zip(self.outputs, columns, strict=True):
            if tree.op != "column" and not (finite := np.isfinite(column)).all():
                place = Place(self.location, int(lines[finite.argmin()]))
                raise ClsqfitError(f"{write(tree)} is not finite", remedy, place)
        if self.binding.weighting and (wrong := columns[-1] <= 0).any():
            what = "sigma" if self.binding.is_sigma else "the weight"
            cause = f"{what} is {columns[-1][wrong.argmax()]:g}, and it must be positive"
            raise ClsqfitError(cause, remedy, Place(self.location, int(lines[wrong.argmax()])))

    def _flush(self) -> None:
        """Store one block. Blocks have one size, so results do not depend on the file's form."""
        parts, room = [], self.block_rows
        while self.waiting and room:
            head = self.waiting.pop(0)
            if len(head[0]) > room:
                self.waiting.insert(0, [column[..., room:] for column in head])
            parts.append([column[..., :room] for column in head])
            room -= len(parts[-1][0])
        lines, *rest = zip(*parts, strict=True)
        matrix, *groups = (np.concatenate(pieces, axis=-1) for pieces in rest)
        width, count = matrix.shape
        self.ends.append(np.array([matrix.min(axis=1), matrix.max(axis=1)]))
        run = range(lines[0][0], lines[-1][-1] + 1)
        numbers = run if len(run) == count else np.concatenate(lines)
        self.samples.append(_thinned(numbers, matrix, *groups))
        size = 8 * count * (width + len(groups) + (numbers is not run))
        self.blocks.append(self._block(numbers, [*matrix, *groups]), size)
        self.count += count

    def _block(self, lines: Ints | range, columns: list[Any]) -> RowBlock:
        inputs = dict(zip(self.reader.inputs, columns, strict=False))
        y, *rest = columns[len(inputs) :]
        weighting = rest.pop(0) if self.binding.weighting else None
        return RowBlock(self.count, lines, inputs, y, weighting, self.binding.is_sigma, *rest)

    def finish(self, notes: list[str], clock: Clock) -> Rows:
        if not self.kept:
            raise (ClsqfitError if self.skipped else AllFiltered)(
                f"no rows are left to fit: {self.skipped} have a missing value"
                + (f" and `where` leaves out {self.filtered}" if self.where else ""),
                "Check the choice of columns" + (" and the condition." if self.where else "."),
                Place(self.location),
            )
        if self.kept > self.count:
            self._flush()
        joined = (np.concatenate(pieces, axis=-1) for pieces in zip(*self.samples, strict=True))
        lines, sample, *groups = _thinned(*joined)
        lows, highs = np.min(self.ends, axis=(0, 1)), np.max(self.ends, axis=(0, 1))
        ends = zip(lows.tolist(), highs.tolist(), strict=True)
        extents = dict(zip([*self.reader.inputs, self.binding.y], ends, strict=False))
        return Rows(
            self.location,
            self.blocks,
            self.count,
            self._block(lines, [*sample, *groups]),
            extents,
            list(self.labels),
            clock,
            list(notes),
            self.skipped,
            self.skipped_lines,
            self.filtered,
            self.left_out,
            given_order=self.binding.order,
        )


def label_codes(texts: NDArray[Any], known: dict[str, int]) -> Ints:
    """A number for each text, in order of first appearance. New texts are added to `known`."""
    starts = np.flatnonzero(np.concatenate([[True], texts[1:] != texts[:-1]])[: len(texts)])
    runs = texts[starts].tolist()
    for label in dict.fromkeys(runs):
        known.setdefault(label, len(known))
    codes = np.fromiter(map(known.__getitem__, runs), np.intp, len(runs))
    return np.repeat(codes, np.diff(starts, append=len(texts)))


def _thinned(lines: Ints | range, *arrays: Any) -> list[Any]:
    """A few of the lines, and the same places along the last axis of each array."""
    picks = np.arange(min(len(lines), _SAMPLE_ROWS))
    if len(lines) > _SAMPLE_ROWS:
        # Evenly spaced picks could all meet the same phase of periodic data. Steps of the golden
        # ratio cannot.
        picks = (picks * GOLDEN % 1 * len(lines)).astype(np.intp)
    numbers = picks + lines[0] if isinstance(lines, range) else lines[picks]
    return [numbers, *(each.take(picks, axis=-1) for each in arrays)]
