"""Columns of records as CSV, JSON or a table. Files carry every digit."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, BinaryIO, TypeAlias

import msgspec
import numpy as np

from clsqfit.report.document import TextTable

# Each column is an array, or a list of Python values. NaN and None are both "undefined".
Columns: TypeAlias = Mapping[str, Any]

_PART_ROWS = 2**15  # formatted at once, which bounds the memory that the text takes
# Text that a spreadsheet would run: it starts with a sign, = or @, and is not simply a number.
_FORMULA = re.compile(r"(?![-+]?[\d.,]+(?:[eE][-+]?\d+)?\Z)\s*[-+=@].|[\t\r]", re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[",\n\r]')
# Numbers, and text that starts with a letter or a digit and needs no quotes.
_HARMLESS_LINES = re.compile(r'(?:(?:\w[^",\n\r]*+|[-+][\d.]++(?:[eE][-+]?\d++)?)?\n)*+')


def columns_of(records: Sequence[Mapping[str, Any]]) -> Columns:
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def parts(columns: Columns, size: int = _PART_ROWS) -> Iterable[Columns]:
    count = len(next(iter(columns.values())))
    for first in range(0, max(count, 1), size):
        yield {name: values[first : first + size] for name, values in columns.items()}


def write_csv(file: BinaryIO, pieces: Iterable[Columns]) -> None:
    """One table from pieces that have the same columns."""
    for position, columns in enumerate(piece for each in pieces for piece in parts(each)):
        if not position:
            file.write(",".join(map(_csv_text, columns)).encode(errors="replace") + b"\n")
        file.write(_csv_rows(list(columns.values())))


def _csv_rows(columns: list[Any]) -> bytes:
    if not len(columns[0]):
        return b""
    # The JSON encoder prints the shortest round-trip digits several times faster than repr. All
    # the columns after the last column of text go through it in one call, as a list of rows.
    texts = [i for i, column in enumerate(columns) if _is_text(column)]
    first = texts[-1] + 1 if texts else 0
    cells = [
        _csv_cells(_plain(column)) if i in texts else _numbers(column)
        for i, column in enumerate(columns[:first])
    ]
    if first < len(columns):
        rows = msgspec.json.encode(list(zip(*map(_plain, columns[first:]), strict=True)))
        rows = rows[2:-2].replace(b"],[", b"\n").replace(b"null", b"")
        if not cells:
            return rows + b"\n"
        cells.append(rows.decode().split("\n"))
    return "\n".join(map(",".join, zip(*cells, strict=True))).encode(errors="replace") + b"\n"


def _numbers(column: Any) -> list[str]:
    return msgspec.json.encode(_plain(column))[1:-1].replace(b"null", b"").decode().split(",")


def _csv_cells(values: list[Any]) -> list[str]:
    with suppress(TypeError):  # Some cell is no text.
        lines = "\n".join([*values, ""])
        if lines.count("\n") == len(values) and _HARMLESS_LINES.fullmatch(lines):
            return values
    texts = {each: _csv_text(each) for each in set(values) if isinstance(each, str)} | {None: ""}
    return [texts[each] if each in texts else str(each) for each in values]


def _csv_text(text: str) -> str:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads it."""
    text = "'" + text if _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def write_json(file: BinaryIO, pieces: Iterable[Columns]) -> None:
    """A list with one record to a line."""
    opening, encoder = b"[\n", msgspec.json.Encoder()
    for columns in (piece for each in pieces for piece in parts(each)):
        rows = zip(*map(_plain, columns.values()), strict=True)
        if lines := encoder.encode_lines([dict(zip(columns, row, strict=True)) for row in rows]):
            file.write(opening + lines[:-1].replace(b"\n", b",\n"))
            opening = b",\n"
    file.write(b"[]\n" if opening == b"[\n" else b"\n]\n")


def as_table(
    columns: Columns, digits: int = 7, exact: Sequence[str] = (), title: str = ""
) -> TextTable:
    """The columns with their numbers rounded to `digits`, or to 15 in the `exact` columns."""
    cells = [
        [cell(v, 15 if name in exact else digits) for v in _plain(values)]
        for name, values in columns.items()
    ]
    return TextTable(
        title,
        list(columns),
        list(zip(*cells, strict=True)),
        [_is_text(v) for v in columns.values()],
    )


def cell(value: object, digits: int = 6) -> str:
    if isinstance(value, float):
        return f"{value:.{digits}g}" if value == value else "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else str(value)


def figure(name: str, value: object) -> str:
    """A statistic, with as many more digits as keep a good r2 from reading as a perfect one."""
    if name.startswith("r2") and isinstance(value, float) and 0 < 1 - value < 1e-4:
        return cell(value, min(16, 1 - math.floor(math.log10(1 - value))))
    return cell(value)


def _is_text(column: Any) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "OUM"
    return any(issubclass(kind, str) for kind in set(map(type, column)))


def _plain(column: Any) -> list[Any]:
    """The column as Python values, with dates as ISO text in the coarsest unit that is exact."""
    if not isinstance(column, np.ndarray):
        return list(column)
    if column.dtype.kind == "M":
        known = ~np.isnat(column)
        unit = next(
            u for u in ("D", "s", "us") if (column.astype(f"M8[{u}]") == column)[known].all()
        )
        column = np.where(known, np.datetime_as_string(column, unit), None)  # type: ignore[call-overload]
    values: list[Any] = column.tolist()
    return values
