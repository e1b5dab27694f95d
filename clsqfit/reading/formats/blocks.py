"""A stream of bytes cut into blocks of whole, numbered lines, in UTF-8."""

import codecs
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from clsqfit.errors import ClsqfitError, Place
from clsqfit.limits import LINE_BYTES

BLOCK_BYTES = 2**20
_GROWTH = 4  # The blocks of a long file reach so many times that size.
_COUNTED_BYTES = 2**20  # at a time, so that the comparison's result needs no fresh memory

LF, CR = b"\n\r"
_CONTROLS = bytes([*range(9), *range(14, 26), *range(28, 32)])


class TextBlock(NamedTuple):
    """Lines that each end in LF or CRLF."""

    first_line: int
    line_count: int
    data: bytes

    def lines(self) -> list[str]:
        return self.data.decode().replace("\r", "").split("\n")[:-1]

    def split(self, count: int) -> tuple["TextBlock", "TextBlock"]:
        """The first `count` lines, and the rest."""
        count = min(count, self.line_count)
        rest = self.data.split(b"\n", count)[-1]
        return (
            TextBlock(self.first_line, count, self.data[: len(self.data) - len(rest)]),
            TextBlock(self.first_line + count, self.line_count - count, rest),
        )

    def parts(self, size: int) -> Iterator["TextBlock"]:
        """The same lines in blocks of about `size` bytes."""
        start, line = 0, self.first_line
        while start < len(self.data):
            stop = self.data.find(b"\n", start + size) + 1 or len(self.data)
            part = numbered(line, self.data[start:stop])
            yield part
            start, line = stop, line + part.line_count


def numbered(first_line: int, data: bytes) -> TextBlock:
    # numpy counts ten times as fast as bytes.count, and lets other threads run meanwhile.
    codes, count = np.frombuffer(data, np.uint8), 0
    for start in range(0, len(data), _COUNTED_BYTES):
        count += int(np.count_nonzero(codes[start : start + _COUNTED_BYTES] == LF))
    return TextBlock(first_line, count, data)


class BlockReader:
    """Reads a stream once, in bounded memory."""

    def __init__(self, read: Callable[[int], bytes], location: str, encoding: str | None) -> None:
        self.block_bytes = BLOCK_BYTES
        self.encoding = encoding  # None for as long as all is ASCII
        self.has_ended = False
        self.ends_mid_line = False
        self._read = read
        self._location = location
        self._line = 1
        self._recode: Callable[[bytes, bool], str] | None = None

    def __iter__(self) -> Iterator[TextBlock]:
        try:
            for data in self._whole_lines():
                # Line ends come first: ftfy takes bare CRs for MacRoman, in which ° reads as ∞.
                block = numbered(self._line, self._as_utf8(_with_line_feeds(data)))
                self._line += block.line_count
                yield block
        except UnicodeError:
            raise ClsqfitError(
                f"the text is not valid {self.encoding}",
                "Name its encoding with --encoding, such as cp1252.",
                Place(self._location),
            ) from None

    def _whole_lines(self) -> Iterator[bytes]:
        pending = b""
        for data, is_last in self._reads():
            if len(pending) + len(data) > LINE_BYTES.most:
                length = len(pending) + len(data.split(b"\n", 1)[0].split(b"\r", 1)[0])
                LINE_BYTES.enforce(length, "the line", Place(self._location, self._line))
            if is_last:
                self.has_ended = True
                self.ends_mid_line = not (pending + data).rstrip(b"\0\x1a").endswith((b"\n", b"\r"))
                if rest := (pending + data).rstrip(b"\r\n\0\x1a"):
                    yield rest + b"\n"
                return
            # A CR at the very end may be half of a CRLF.
            cut = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
            if cut:
                yield b"".join([pending, memoryview(data)[:cut]])
                pending = data[cut:]
            else:
                pending += data

    def _reads(self) -> Iterator[tuple[bytes, bool]]:
        data = self._read(self.block_bytes)
        # Line ends cannot be found in UTF-16 until it is decoded.
        if self.encoding is None and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self.encoding = "utf-16"
        if self.encoding is None:
            self._refuse_binary(data)
            data = data.removeprefix(codecs.BOM_UTF8)
        else:
            self._recode = codecs.getincrementaldecoder(self.encoding)().decode
        total = 0
        while True:
            # Each block costs something, so they grow once a file has proved long.
            total += len(data)
            size = max(self.block_bytes, min(total // 8, _GROWTH * BLOCK_BYTES))
            following = self._read(size) if data else b""
            is_last = not following
            yield (self._recode(data, is_last).encode() if self._recode else data), is_last
            data = following

    def _as_utf8(self, data: bytes) -> bytes:
        if data.isascii():
            return data
        if self._recode:
            text = data.decode()
        elif self.encoding:
            text = data.decode(self.encoding)
        else:
            from ftfy import guess_bytes

            text, self.encoding = guess_bytes(data)
        # Files that were joined keep their byte-order marks.
        return text.replace("\ufeff", "").encode()

    def _refuse_binary(self, data: bytes) -> None:
        start = data[:4096].rstrip(b"\0") or data[:4096]
        # Text may have a stray control character; about a tenth of random bytes are such.
        if len(start.translate(None, _CONTROLS)) < 0.95 * len(start):
            raise ClsqfitError(
                "this is a binary file, not a text table",
                "A compressed file, workbook or Parquet file needs its usual ending, such as .gz"
                " or .xlsx. For UTF-16 without a byte-order mark, give --encoding utf-16-le.",
                Place(self._location),
            )


def _with_line_feeds(data: bytes) -> bytes:
    """Leaves CRLF, which is common and slow to replace, unless a CR also stands alone."""
    if b"\r" not in data:
        return data
    codes = np.frombuffer(data, np.uint8)
    if codes[-1] == CR or ((codes[:-1] == CR) & (codes[1:] != LF)).any():
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data
