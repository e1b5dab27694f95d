"""A table in a text file, streamed: regular blocks on threads, the rest line by line."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import chain

import numpy as np

from clsqfit.arrays import Ints
from clsqfit.errors import ClsqfitError
from clsqfit.limits import LINE_BYTES
from clsqfit.reading.formats.blocks import BlockReader, TextBlock
from clsqfit.reading.formats.head import delimiter_of, layout_of
from clsqfit.reading.formats.lookahead import Lookahead
from clsqfit.reading.formats.parts import Part
from clsqfit.reading.formats.regular import Parser, ParseRequest, Piece, RegularReader, line_bounds
from clsqfit.reading.formats.splitting import parse_by_splitting
from clsqfit.reading.formats.written import WrittenTable
from clsqfit.reading.options import DELIMITER_NAMES
from clsqfit.reading.structure.body import Body
from clsqfit.reading.structure.layout import Layout
from clsqfit.reading.structure.records import SplitLine, split_line, split_records
from clsqfit.reading.table import Chunk, Faults, ReadOptions
from clsqfit.threads import ordered_map

# From this size on, pyarrow repays the time that it takes to import.
ARROW_BYTES = 2**20

_FEWEST_HEAD_LINES = 16
# Each block costs something, and so does each of its columns. Past the head, blocks are larger.
_COLUMNS_PER_BLOCK = 100
_MOST_BLOCKS_IN_ONE = 4


def open_text(
    reader: BlockReader,
    location: str,
    options: ReadOptions,
    wanted: frozenset[str],
    resources: ExitStack,
) -> WrittenTable:
    blocks = iter(reader)
    head = _head(blocks, options.skip or 0)
    if options.transpose:
        from clsqfit.reading.formats.grid import transposed_table

        delimiter = delimiter_of(head, options, location)
        lines = [line for block in chain([head], blocks) for line in block.lines()]
        records = split_records(lines, head.first_line, delimiter, options.comments)
        notes = _delimiter_notes(delimiter)
        return transposed_table(records, location, options, wanted, notes, delimiter)
    layout = layout_of(head, reader.has_ended, options, wanted, location)
    first = head.split(layout.first_line - head.first_line)[1]
    return DelimitedTable(reader, first, blocks, location, layout, options.decimal, resources)


def _delimiter_notes(delimiter: str) -> list[str]:
    name = DELIMITER_NAMES.get(delimiter[0], repr(delimiter))
    return [] if delimiter == "," else [f"{name}-separated"]


class DelimitedTable(WrittenTable):
    """The rows of a text file: those in `first`, then those in the rest of the reader's blocks."""

    def __init__(
        self,
        reader: BlockReader,
        first: TextBlock,
        rest: Iterator[TextBlock],
        location: str,
        layout: Layout,
        decimal: str | None,
        resources: ExitStack,
    ) -> None:
        notes = _delimiter_notes(layout.delimiter) if layout.shape.width > 1 else []
        super().__init__(location, layout, decimal, notes)
        self._reader, self._first, self._resources = reader, first, resources
        self._blocks = Lookahead(first, rest, resources)

    def chunks(
        self, values: Sequence[int], texts: Sequence[int] = (), faults: Faults | None = None
    ) -> Iterator[Chunk]:
        layout = self._layout
        may_hold_commas = (b'"' if layout.delimiter == "," else b",") in self._first.data
        readers = self._choose_readers(values, self._peek(), layout.delimiter, may_hold_commas)
        request = ParseRequest(layout.delimiter, layout.shape.width, readers, texts)
        if chunk := self._plain_chunk(request):
            yield chunk
            return
        body = Body(layout, values, self.location)
        regular = RegularReader(layout, body, request, self._parser(request))
        self._reader.block_bytes *= min(2 + len(values) // _COLUMNS_PER_BLOCK, _MOST_BLOCKS_IN_ONE)
        parsed = ordered_map(regular.pieces, self._blocks)
        if isinstance(parsed, Generator):
            # The threads end with the table, though a traceback may keep this frame alive.
            self._resources.callback(parsed.close)
        parts = self._read(chain.from_iterable(parsed), body, request)
        yield from self._data(parts, body, readers, faults)
        if self._reader.encoding and not self._reader.encoding.startswith("utf-8"):
            self.notes.insert(0, f"{self._reader.encoding.removeprefix('sloppy-')} text")

    def _plain_chunk(self, request: ParseRequest) -> Chunk | None:
        """All the rows of a small table of nothing but numbers, in which no line needs judging.

        A batch reads thousands of these, and setting up the judges would double its time.
        """
        if not self._layout.is_plain or self._ends_mid_line() or self._reader.encoding:
            return None
        first, line_count, data = self._first
        with suppress(ClsqfitError):
            lines = np.arange(first, first + line_count)
            chunk = parse_by_splitting(request, data, lines, request.width)
            if chunk and chunk.values and not chunk.lacking(list(chunk.values)).any():
                return chunk
        return None

    def _parser(self, request: ParseRequest) -> Parser:
        if self._reader.has_ended and len(self._first.data) < ARROW_BYTES:
            return parse_by_splitting
        from clsqfit.reading.formats.arrow import ArrowParser

        rows, used = self._layout.shape.rows, {*request.readers, *request.texts}
        return ArrowParser(request, {at: [row.cell(at) for row in rows] for at in used})

    def _peek(self) -> Iterator[SplitLine]:
        blocks = self._blocks.peek()
        for block in blocks:
            yield from self._records(block, blocks)

    def _ends_mid_line(self) -> bool:
        return self._reader.ends_mid_line

    def _read(self, pieces: Iterator[Piece], body: Body, request: ParseRequest) -> Iterator[Part]:
        for block, chunk, comments, blanks in pieces:
            if chunk and body.is_among_rows:
                body.pass_over(comments, blanks, int(chunk.lines[-1]))
                yield Part(chunk, self._record_finder(block, chunk.lines), len(block.data))
            elif rows := list(body.rows(self._records(block, (p.block for p in pieces)))):
                yield self._part(rows, request.readers, request.texts)

    def _record_finder(self, block: TextBlock, lines: Ints) -> Callable[[int], SplitLine]:
        """Splits a row of a regular block again. Few are asked for, and of most blocks none."""
        bounds: list[Ints] = []

        def record(index: int) -> SplitLine:
            bounds[:] = bounds or [line_bounds(block.data)]
            at = (line := int(lines[index])) - block.first_line
            text = block.data[bounds[0][at] : bounds[0][at + 1]].decode().rstrip("\r\n")
            return SplitLine(line, split_line(text, self._layout.delimiter), text)

        return record

    def _records(self, block: TextBlock, following: Iterator[TextBlock]) -> Iterator[SplitLine]:
        def more() -> list[str]:
            return next(map(TextBlock.lines, following), [])

        delimiter, comments = self._layout.delimiter, self._layout.shape.vocabulary.comments
        return split_records(block.lines(), block.first_line, delimiter, comments, more)


def _head(blocks: Iterator[TextBlock], skip: int) -> TextBlock:
    """The first block past the skipped lines, with more if its lines are few and long."""
    head = TextBlock(skip + 1, 0, b"")
    for block in blocks:
        if block.first_line <= skip:
            block = block.split(skip + 1 - block.first_line)[1]
        head = TextBlock(skip + 1, head.line_count + block.line_count, head.data + block.data)
        if head.line_count >= _FEWEST_HEAD_LINES or len(head.data) > LINE_BYTES.most:
            break
    return head
