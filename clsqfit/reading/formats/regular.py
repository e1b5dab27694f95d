"""The quick way through blocks whose lines are all plainly rows, comments or blank.

It holds no state, so it runs on threads. Whatever is in doubt it leaves to `Body`, which defines
the result and words the errors.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from clsqfit.arrays import Ints
from clsqfit.errors import ClsqfitError
from clsqfit.reading.formats.blocks import CR, LF, TextBlock
from clsqfit.reading.structure.body import Body
from clsqfit.reading.structure.layout import Layout
from clsqfit.reading.structure.records import (
    COMMENT_MARKS,
    SPACES,
    SplitLine,
    split_records,
)
from clsqfit.reading.table import Chunk
from clsqfit.reading.values.columns import Reader

_SPACE, _TAB, _QUOTE = b' \t"'
_DEEPEST_INDENT = 64
# A block with an odd line in it is cut finer, until only this much is left to the slow reader.
_SMALLEST_PART = 4096
_PARTS = 16


class ParseRequest(NamedTuple):
    """The columns to take from each line: these as values, by their readers, and those as text."""

    delimiter: str
    width: int
    readers: dict[int, Reader]
    texts: Sequence[int]


# Takes the lines' bytes, their numbers, and the fields that each must have. None: they do not.
Parser: TypeAlias = Callable[[ParseRequest, bytes, Ints, int], Chunk | None]


class Piece(NamedTuple):
    """A block, with its rows and the lines of its comments and blanks if it is regular."""

    block: TextBlock
    chunk: Chunk | None = None  # None where the block is not regular
    comments: Sequence[int] = ()
    blanks: Sequence[int] = ()


class RegularReader:
    """Cuts a block into pieces, and parses those that are regular."""

    def __init__(self, layout: Layout, body: Body, request: ParseRequest, parser: Parser) -> None:
        self._shape = shape = body.shape
        self._may_be_more = body.may_be_more
        self._request = request
        self._parser = parser
        self._delimiter = layout.delimiter
        self._comments = shape.vocabulary.comments
        self._marks = b"" if self._comments is False else COMMENT_MARKS.encode()
        self._is_usable = len(layout.delimiter) == 1 and bool(request.readers)
        # Where a header is repeated, it would pass for a row if its names are numbers.
        header, kind = layout.header and layout.header.record, shape.vocabulary.kind
        is_numeric = header and all(kind(header.cell(at)) != "text" for at in request.readers)
        self._header_mark = max(header.cells, key=len).encode() if header and is_numeric else b""

    def pieces(self, block: TextBlock) -> list[Piece]:
        if not self._is_usable:
            return [Piece(block)]
        if piece := self._read(block):
            return [piece]
        size = max(_SMALLEST_PART, len(block.data) // _PARTS)
        parts = list(block.parts(size))
        if len(parts) == 1:
            return [Piece(block)]
        return [piece for part in parts for piece in self.pieces(part)]

    def _read(self, block: TextBlock) -> Piece | None:
        data: bytes | None = block.data
        if self._header_mark and self._header_mark in block.data:
            return None
        if self._delimiter == SPACES:
            data = _single_spaced(block.data)
        if data is None or _has_space_before_quote(data, self._delimiter):
            return None
        lines = np.arange(block.first_line, block.first_line + block.line_count)
        has_marks = any(mark in data for mark in self._marks)
        if not has_marks and (piece := self._parse(Piece(block), data, lines)):
            return piece
        sifted = self._sift(block, data, lines)
        if sifted is None or not (has_marks or sifted[0].blanks):
            return None
        return self._parse(*sifted)

    def _sift(self, block: TextBlock, data: bytes, lines: Ints) -> tuple[Piece, bytes, Ints] | None:
        """Takes out comments and blank lines."""
        codes = np.frombuffer(data, np.uint8)
        bounds = line_bounds(data)
        firsts = bounds[:-1].copy()
        for _ in range(_DEEPEST_INDENT):
            is_indented = codes[firsts] == _SPACE
            if not is_indented.any():
                break
            firsts += is_indented
        else:
            return None
        initials = codes[firsts]
        blank = (initials == LF) | (initials == CR)
        comment = np.zeros_like(blank)
        for at in np.flatnonzero(np.isin(initials, list(self._marks))).tolist():
            record = self._record(data[bounds[at] : bounds[at + 1]])
            comment[at] = record.form == "comment"
            if comment[at] and self._may_be_more(record):
                return None
        keep = ~(blank | comment)
        if not keep.all():
            data = codes[np.repeat(keep, np.diff(bounds))].tobytes()
        return Piece(block, None, lines[comment].tolist(), lines[blank].tolist()), data, lines[keep]

    def _parse(self, piece: Piece, data: bytes, lines: Ints) -> Piece | None:
        # An open quote on the last line cannot be judged without what follows.
        last = self._record(data[data.rfind(b"\n", 0, -1) + 1 :])
        if last.form != "plain" or self._shape.role(last) != "row":
            return None
        if len(last.cells) < self._shape.width:
            return None
        try:
            chunk = self._parser(self._request, data, lines, len(last.cells))
        except ClsqfitError:
            return None
        return chunk and self._without_empty_rows(piece, chunk, data)

    def _without_empty_rows(self, piece: Piece, chunk: Chunk, data: bytes) -> Piece | None:
        """A line with no value in any column that is read may be no row at all."""
        first, *others = chunk.values.values()
        if chunk.matrix is not None or not (doubtful := np.isnan(first)).any():
            return piece._replace(chunk=chunk)
        for values in others:
            doubtful &= np.isnan(values)
        bounds = line_bounds(data)
        keep = np.ones_like(doubtful)
        for at in np.flatnonzero(doubtful).tolist():
            role = self._shape.role(self._record(data[bounds[at] : bounds[at + 1]]))
            if role not in ("row", "blank"):
                return None
            keep[at] = role == "row"
        blanks = sorted([*piece.blanks, *chunk.lines[~keep].tolist()])
        return piece._replace(chunk=chunk.only(keep), blanks=blanks)

    def _record(self, line: bytes) -> SplitLine:
        text = line.decode().rstrip("\r\n")
        return next(split_records([text], 0, self._delimiter, self._comments))


def line_bounds(data: bytes) -> Ints:
    return np.concatenate([[0], np.flatnonzero(np.frombuffer(data, np.uint8) == LF) + 1])


def _has_space_before_quote(data: bytes, delimiter: str) -> bool:
    """pyarrow takes a quote for text unless it is the very start of its field."""
    if delimiter == SPACES or _QUOTE not in data or _SPACE not in data:
        return False
    codes = np.frombuffer(data, np.uint8)
    return bool(((codes[:-1] == _SPACE) & (codes[1:] == _QUOTE)).any())


def _single_spaced(data: bytes) -> bytes | None:
    """Aligned lines with one space between cells. None if that might alter a quoted cell."""
    codes = np.frombuffer(data.replace(b"\t", b" ") if _TAB in data else data, np.uint8)
    drop = codes == _SPACE
    drop[1:] &= drop[:-1] | (codes[:-1] == LF)
    if drop.any():
        codes = codes[~drop]
    trailing = (codes[:-1] == _SPACE) & ((codes[1:] == LF) | (codes[1:] == CR))
    if trailing.any():
        codes = codes[np.append(~trailing, True)]
    return None if _QUOTE in data and len(codes) < len(data) else codes.tobytes()
