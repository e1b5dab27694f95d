"""pyarrow as the parser of regular blocks, and its arrays as numpy's."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from clsqfit.arrays import Floats, Ints
from clsqfit.reading.formats.blocks import LF
from clsqfit.reading.formats.regular import ParseRequest
from clsqfit.reading.table import Chunk
from clsqfit.reading.values.cells import MISSING_SPELLINGS
from clsqfit.reading.values.columns import DATES, DateReader, NumberReader, Reader, text_array

# A larger block with an odd cell is better cut up than read through Python whole.
_MOST_BYTES_AS_TEXT = 2**17
_WIDE = 100  # columns
# pyarrow reads the year 0, which the defining reader refuses.
_FIRST_DATE = np.datetime64("0001-01-01", "us")


class ArrowParser:
    """Converts in pyarrow what is spelt plainly, and hands other columns to their readers."""

    def __init__(self, request: ParseRequest, sample: dict[int, list[str]]) -> None:
        readers = request.readers
        numbers = [reader for reader in readers.values() if isinstance(reader, NumberReader)]
        self._mark = numbers[0].mark if numbers else "."
        markers = next((reader.column.vocabulary.markers for reader in readers.values()), ())
        self._nulls = [*MISSING_SPELLINGS, *markers]
        # pyarrow indexes these anew for each column of each block, so the rest wait until needed.
        self._known_nulls = ["", *markers, *MISSING_SPELLINGS & set().union(*sample.values())]
        self._types = {
            at: native
            for at, reader in readers.items()
            if (native := self._native_type(reader, sample[at])) is not None
        }
        self._numbers = [at for at in self._types if isinstance(readers[at], NumberReader)]
        self._are_plain = len(self._numbers) == len(readers) and all(r.is_plain for r in numbers)
        is_most = len(readers) >= max(_WIDE, 0.9 * request.width) and not request.texts
        self._is_wide = self._are_plain and is_most
        # Labels that recur are made into Python strings once each.
        self._labels = {
            at: pa.dictionary(pa.int32(), pa.string())
            for at in request.texts
            if at not in readers and 2 * len(set(sample[at])) < len(sample[at])
        }

    @np.errstate(all="ignore")
    def __call__(
        self, request: ParseRequest, data: bytes, lines: Ints, fields: int
    ) -> Chunk | None:
        def as_text(positions: set[int]) -> Any:
            types = {at: self._labels.get(at, pa.string()) for at in positions}
            return self._table(request, data, len(lines), fields, types)

        if self._is_wide:
            whole = _as_one_column(data, request.delimiter, self._mark, (len(lines), fields))
            if whole is not None:
                matrix = np.ascontiguousarray(whole.T[self._numbers])
                return Chunk(lines, dict(zip(self._numbers, matrix, strict=True)), {}, matrix)
            self._is_wide = False
        wanted = {*request.readers, *request.texts}
        native = self._types
        as_strings = dict.fromkeys(wanted - native.keys(), pa.string()) | self._labels
        knows_all = self._known_nulls is self._nulls
        table = self._table(request, data, len(lines), fields, native | as_strings)
        if table is None and not knows_all:
            self._known_nulls = self._nulls
            return self(request, data, lines, fields)
        if table is None and native and len(data) <= _MOST_BYTES_AS_TEXT:
            native, table = {}, as_text(wanted)
        if table is None:
            return None
        # A column that is wanted both ways is parsed twice, which is quicker than Python's float.
        both = native.keys() & request.texts
        again = as_text(both) if both else table
        cells = {
            at: (again if at in both else table)[str(at)].to_pylist()
            for at in (wanted - native.keys() - self._labels.keys()) | both
        }
        texts = {
            at: _labels(table[str(at)].chunk(0)) if at in self._labels else text_array(cells[at])
            for at in request.texts
        }
        matrix = _matrix(table, self._numbers if native else [])
        numbers = dict(zip(self._numbers, matrix, strict=False))
        if native and self._are_plain and np.isfinite(matrix.sum()):
            return Chunk(lines, numbers, texts, matrix)
        values = {}
        for at, reader in request.readers.items():
            if at not in native:
                values[at] = reader.read(cells[at], lines)
            elif isinstance(reader, NumberReader):
                values[at] = reader.screened(numbers[at], lines)
            else:
                values[at] = as_numpy(table[str(at)].chunk(0))
                if (values[at] < _FIRST_DATE).any():
                    return None
        return Chunk(lines, values, texts)

    def _native_type(self, reader: Reader, sample: list[str]) -> Any:
        if isinstance(reader, DateReader):
            cell = next((cell for cell in sample if cell not in self._nulls), "")
            is_iso = cell[4:5] == cell[7:8] == "-" and not cell.endswith(("]", "C", "M"))
            if reader.date_format or not is_iso:
                return None
            return pa.timestamp("us", "UTC" if reader.has_zone else None)
        plain = "0123456789+-eE" + reader.mark
        is_plain = all(cell in self._nulls for cell in sample if cell.strip(plain))
        return pa.float64() if reader.mark == self._mark and is_plain and not reader.unit else None

    def _table(
        self, request: ParseRequest, data: bytes, rows: int, fields: int, types: dict[int, Any]
    ) -> Any:
        """The columns in these types, or None unless each line is one row of so many fields."""
        beyond = range(request.width, fields)
        named = {str(at): kind for at, kind in types.items()} | {
            str(at): pa.binary() for at in beyond
        }
        try:
            table = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(
                    use_threads=False,
                    block_size=len(data) + 1,
                    column_names=list(map(str, range(fields))),
                ),
                csv.ParseOptions(delimiter=request.delimiter),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=named,
                    include_columns=list(named),
                    null_values=self._known_nulls,
                    decimal_point=self._mark,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != rows or not all(_is_empty(table[str(at)].chunk(0)) for at in beyond):
            return None
        return table


def _as_one_column(data: bytes, delimiter: str, mark: str, shape: tuple[int, int]) -> Floats | None:
    """The cells of a table of this shape, or None unless each is a finite number.

    pyarrow pays for each column of each block. So a wide table goes to it one cell to a line, with
    an infinity after each row, whose places show whether the rows were equally long.
    """
    codes = np.frombuffer(data.replace(b"\n", b"\ninf\n"), np.uint8)
    lines = (codes == ord(delimiter)).view(np.uint8)
    lines *= (LF - ord(delimiter)) % 256
    lines += codes
    try:
        (column,) = csv.read_csv(
            pa.BufferReader(lines.data),
            csv.ReadOptions(use_threads=False, block_size=len(lines) + 1, column_names=["0"]),
            csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types={"0": pa.float64()}, null_values=[], decimal_point=mark
            ),
        ).columns
        cells = as_numpy(column.chunk(0)).reshape(shape[0], shape[1] + 1)
    except ValueError:
        return None
    return (
        cells[:, :-1] if np.isinf(cells[:, -1]).all() and np.isfinite(cells[:, :-1].sum()) else None
    )


def _matrix(table: Any, positions: list[int]) -> Floats:
    """These columns of doubles as rows, with NaN for a missing cell."""
    if not positions:
        return np.empty((0, table.num_rows))
    (batch,) = table.select(list(map(str, positions))).to_batches()
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T)


def _labels(array: Any) -> NDArray[Any]:
    codes = np.frombuffer(array.indices.buffers()[1], np.int32, len(array))
    return text_array(array.dictionary.to_pylist())[codes]


def _is_empty(strings: Any) -> bool:
    offsets = np.frombuffer(strings.buffers()[1], np.int32)
    return bool(offsets[0] == offsets[len(strings)])


def as_numpy(array: Any) -> NDArray[Any]:
    """Doubles or microsecond timestamps. pyarrow's own `to_numpy` would import pandas."""
    is_date = pa.types.is_timestamp(array.type)
    validity, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values = np.frombuffer(data, DATES if is_date else np.float64, rows.stop)[rows]
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows]
    return np.where(is_valid, values, np.datetime64("NaT", "us") if is_date else np.nan)
