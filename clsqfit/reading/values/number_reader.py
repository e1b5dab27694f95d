"""A column's cells as numbers, with one decimal mark and one unit throughout.

`_read_cell` defines the result and words the errors. `_read_together` gives the same for many cells
at once, or else declines.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress

import numpy as np

from clsqfit.arrays import Floats, Ints
from clsqfit.errors import ClsqfitError
from clsqfit.reading.values.cells import (
    MARK_NAMES,
    MISSING_SPELLINGS,
    PLAIN_SIGNS,
    ColumnSource,
    any_number,
    quoted,
    read_number,
)
from clsqfit.reading.values.dates import DateFormat
from clsqfit.reading.values.units import is_familiar

_SLICE_ROWS = 512
_MARK_IN_THOUSANDS = r"[-+]?[1-9]\d{0,2}\.\d{3}"


class NumberReader:
    """Reads numbers that all carry one `unit`, or none. Percentages become fractions.

    With no `mark` known it reads decimal points, and refuses what a comma would change. `whole` is
    the largest of the first cells, where these are all whole numbers below a thousand.
    """

    def __init__(
        self, column: ColumnSource, mark: str | None = None, unit: str = "", whole: int = 0
    ) -> None:
        self.column = column
        self.mark = mark or "."
        self.unit = unit
        self._is_mark_known = mark is not None
        self._whole = whole
        self._has_thousands = False

    @property
    def is_plain(self) -> bool:
        """Whether `screened` would pass any finite numbers as they are."""
        return not (self._whole or self.column.vocabulary.marker_numbers)

    def notes(self) -> list[str]:
        notes = ["decimal comma"] if self.mark == "," else []
        if self.unit:
            meaning = "percentages as fractions" if self.unit == "%" else f"the unit {self.unit}"
            notes.append(f"{meaning} in {self.column.title}")
        return notes + [f"grouped thousands in {self.column.title}"] * self._has_thousands

    def read(self, cells: Sequence[str], lines: Ints) -> Floats:
        numbers = np.empty(len(cells))
        # In slices, so that one odd cell slows only its neighbours.
        for start in range(0, len(cells), _SLICE_ROWS):
            rows = slice(start, start + _SLICE_ROWS)
            try:
                numbers[rows] = self._read_together(cells[rows])
            except ValueError:
                numbers[rows] = list(map(self._read_cell, cells[rows], lines[rows].tolist()))
        return self.screened(numbers, lines, cells)

    def screened(self, numbers: Floats, lines: Ints, cells: Sequence[str] = ()) -> Floats:
        """The numbers with declared markers made missing, unless one is infinite."""
        if markers := self.column.vocabulary.marker_numbers:
            if self.unit == "%":  # a marker may be given as it is written or as it is read
                markers = [*markers, *map(_hundredth, markers)]
            numbers = np.where(np.isin(numbers, markers), np.nan, numbers)
        if self._whole:
            self._refuse_late_thousands(numbers, lines, cells)
        infinite = np.isinf(numbers)
        if infinite.any():
            at = int(infinite.argmax())
            cell = cells[at].strip() if cells else str(numbers[at])
            remedy = f"Correct it, or skip such rows with --missing={numbers[at]}."
            raise self.column.refusal(cell, lines[at], "is infinite", remedy)
        return numbers

    def _refuse_late_thousands(self, numbers: Floats, lines: Ints, cells: Sequence[str]) -> None:
        """A count that has passed 999 by the time it reaches 1.001 shows no point until then."""
        parts = np.flatnonzero(numbers > np.floor(numbers))
        if len(parts):
            if not cells:  # the block is read again, as text
                raise self.column.either_mark(str(numbers[parts[0]]), lines[parts[0]])
            pointed = [self.column.vocabulary.split(cells[at].strip())[0] for at in parts.tolist()]
            if suggest_thousands(pointed, self._whole):
                raise self.column.either_mark(pointed[0], lines[parts[0]])
        if len(parts) or (numbers >= 1000).any():
            self._whole = 0

    def _read_together(self, cells: Sequence[str]) -> Floats:
        """What `_read_cell` gives for each cell. Raises ValueError where that is not certain."""
        text = "\n".join(cells)
        if self.unit or "_" in text or text.count("\n") != len(cells) - 1:
            raise ValueError
        if self.column.vocabulary.flags and not set(self.column.vocabulary.flags).isdisjoint(text):
            raise ValueError
        if self.mark == ".":
            with suppress(ValueError):
                return np.array(cells, np.float64)
        cells = list(map(str.strip, cells))
        if not MISSING_SPELLINGS.isdisjoint(cells):
            is_present = [cell not in MISSING_SPELLINGS for cell in cells]
            numbers = np.full(len(cells), np.nan)
            if any(is_present):
                numbers[is_present] = self._read_together(list(compress(cells, is_present)))
            return numbers
        text = self._without_thousands("\n".join([*cells, ""]).translate(PLAIN_SIGNS))
        return np.array(text.replace(self.mark, ".").split("\n")[:-1], np.float64)

    def _without_thousands(self, text: str) -> str:
        other = "," if self.mark == "." else "."
        separator = next((each for each in (other, "'", " ") if each in text), None)
        if separator is None:
            return text
        number = rf"(?:[1-9]\d{{0,2}}(?:[{separator}]\d{{3}})++|\d*+)(?:[{self.mark}]\d*+)?"
        is_certain = self._is_mark_known or separator != other
        if not (is_certain and re.fullmatch(rf"(?a)(?:[-+]?{number}\n)*+", text)):
            raise ValueError
        self._has_thousands |= separator == other
        return text.replace(separator, "")

    def _read_cell(self, cell: str, line: int) -> float:
        cell, vocabulary = cell.strip(), self.column.vocabulary
        if vocabulary.is_missing(cell):
            return np.nan
        digits, unit = vocabulary.split(cell)
        number = read_number(digits, self.mark)
        other = "," if self.mark == "." else "."
        if not unit and number in vocabulary.marker_numbers:
            return np.nan
        if number is None or unit != self.unit:
            raise self._not_a_number(cell, line, other)
        if other in digits:
            if not self._is_mark_known and read_number(digits, other) is not None:
                raise self.column.either_mark(cell, line)
            self._has_thousands = True
        return _hundredth(number) if unit == "%" else number

    def _not_a_number(self, cell: str, line: int, other_mark: str) -> ClsqfitError:
        digits, unit = self.column.vocabulary.split(cell)
        is_number = any_number(digits) is not None
        if is_number and unit != self.unit and (self.unit or is_familiar(unit)):
            fault = f"has {f'the unit {unit}' if unit else 'no unit'}, where others have "
            fault += self.unit or "none"
            remedy = f"Use one unit in a column, or skip such rows with --missing={quoted(cell)}."
        elif unit == self.unit and read_number(digits, other_mark) is not None:
            fault = f"is not a number with a decimal {MARK_NAMES[self.mark]}"
            remedy = f"Use one mark in a column, or give --decimal {MARK_NAMES[other_mark]}."
        else:
            fault = "is not a number"
            remedy = f"Correct it, or skip such rows with --missing={quoted(cell)}."
            if flagged := re.fullmatch(r"[-+]?[\d.,]*\d ?([^\d\s.,]{1,2})", cell):
                flags = self.column.vocabulary.flags + flagged[1]
                remedy += f" If it is a number with a flag, give --strip={flags!r}."
            if re.search(r"\d[-/:]|\w[-/ ]\d|\d\. ?\d+\.", cell):
                remedy += " If the column holds dates, give --date-format."
                remedy += DateFormat.of(self.column.vocabulary.date_format or "").hint
        return self.column.refusal(cell, line, fault, remedy)


def suggest_thousands(pointed: Sequence[str], whole: int) -> bool:
    """Whether cells such as 1.100 may be thousands, in a column that also has this whole number.

    A writer of decimals that drops the zeros of 800.000 would drop those of 1.100 too. And 800 is
    nearer to 1125 than to 1.125 in ratio, as is any number past 1.125 times the root of 1000.
    """
    if not (whole and all(re.fullmatch(_MARK_IN_THOUSANDS, cell) for cell in pointed)):
        return False
    return any(cell[-1] == "0" or whole > 1000**0.5 * abs(float(cell)) for cell in pointed)


def _hundredth(number: float) -> float:
    """Moves the decimal point, since 81.6 / 100 is not the double nearest to 0.816."""
    digits, _, exponent = repr(number).partition("e")
    return float(f"{digits}e{int(exponent or 0) - 2}") if np.isfinite(number) else number
