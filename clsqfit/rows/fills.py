"""Fill values: numbers such as -999 that stand for a gap, and so must not be fitted.

A value is taken for one if it is a customary mark, is the least or the greatest of its column, and
lies far from the rest. Clean rows cost a minimum, a maximum and a thin sample of each chunk.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from clsqfit.arrays import Bools, Floats, Ints

# Given to --missing, this says that every number not declared there is data.
NO_FILLS = "none"

# Besides runs of nines: well logs, NOAA's codes, and the ends of 16-bit and 32-bit integers.
_MARKS = {-999.25, -7777, -8888, -32768, -32767, 32767, 65535, -(2**31), 2**31 - 1, 2**32 - 1}
# To three digits: climate models, netCDF, SCPI instruments, and the ends of the floats.
_HUGE_MARKS = {1e20, 1e30, 1e34, 1e35, 1e36, 9.97e36, 9.9e37, 9.91e37, 1e38, 3.4e38, 1e99, np.inf}
_HUGE = 1e20
# Enough values from each chunk to show how closely the column's values lie.
_SAMPLE_ROWS = 256


class FillFinder:
    """Watches some columns, a chunk at a time. Each column is a row of the arrays it is given."""

    def __init__(self) -> None:
        self._samples: list[Floats] = []  # with NaN for a column that had a mark in that chunk
        self._marks: defaultdict[int, dict[float, int]] = defaultdict(dict)  # with first lines
        self._others: defaultdict[int, list[Floats]] = defaultdict(list)  # from those chunks

    def add(self, columns: Floats, lines: Ints) -> None:
        if columns.size:
            self._samples.append(sample := _sample(columns))
            is_marked = are_marks(sample[:, -2:].ravel()).reshape(-1, 2).any(axis=1)
            for column in np.flatnonzero(is_marked).tolist():
                sample[column] = np.nan
                self._take_marks(column, columns[column], lines)

    def _take_marks(self, column: int, values: Floats, lines: Ints) -> None:
        while len(values):
            sample = _sample(values)
            mark = next(filter(_is_mark, sample[-2:].tolist()), None)
            if mark is None:
                self._others[column].append(sample)
                return
            marked = values == mark
            self._marks[column].setdefault(mark, int(lines[marked.argmax()]))
            values, lines = values[~marked], lines[~marked]

    @property
    def marked(self) -> Collection[int]:
        """The columns that end in a customary mark somewhere."""
        return self._marks.keys()

    def is_constant(self, column: int) -> bool:
        return not len(self._rest(column)) and len(self._marks[column]) == 1

    def fills(self, column: int) -> Iterator[tuple[float, int]]:
        """Each fill value and its first line."""
        rest, marks = self._rest(column), self._marks.get(column, {})
        # From the inside out, so that a mark which proves to be data counts among the rest.
        for mark in sorted(marks, key=abs):
            if _is_far(mark, rest if mark < rest[:1].sum() else rest[::-1]):
                yield mark, marks[mark]
            else:
                rest = np.union1d(rest, mark)

    def _rest(self, column: int) -> Floats:
        values = np.concatenate([*(each[column] for each in self._samples), *self._others[column]])
        return np.unique(values[~np.isnan(values)])


def _sample(values: Floats) -> Floats:
    """Along the last axis: some of the values, then the least and the greatest."""
    ends = values.min(axis=-1, keepdims=True), values.max(axis=-1, keepdims=True)
    return np.concatenate([values[..., :: 1 + values.shape[-1] // _SAMPLE_ROWS], *ends], axis=-1)


def ends_of_the_calendar(dates: NDArray[np.datetime64]) -> Bools:
    """Databases write 0001-01-01 or 9999-12-31 for a date that is not known."""
    return (dates < np.datetime64("0002", "us")) | (dates >= np.datetime64("9999", "us"))


def are_marks(values: Floats) -> Bools:
    """A value that is not listed, is not huge and starts with no nine is cleared at once."""
    sizes = np.abs(values)
    starts_with_nine = np.log10(sizes, where=sizes >= 1, out=np.zeros(len(sizes))) % 1 > 0.95
    found: Bools = starts_with_nine | (sizes >= _HUGE) | (values[:, None] == [*_MARKS]).any(axis=1)
    found[found] = list(map(_is_mark, values[found].tolist()))
    return found


def _is_mark(value: float) -> bool:
    if abs(value) >= _HUGE:
        return float(f"{abs(value):.3g}") in _HUGE_MARKS
    if -9 <= value < 99:
        return False
    # Seven digits find a mark that has passed through single precision.
    text = f"{value:.7g}" if abs(value) < 1e7 else f"{value:.12g}"
    return value in _MARKS or not text.strip("-9.")


def _is_far(mark: float, rest: Floats) -> bool:
    """`rest` holds distinct values in order, from the end on the mark's side.

    The margins are held by the examples of fill values and of data in tests/rows/test_fills.py.
    """
    # Real measurements often come to 99.9 or -9.9, so these need more evidence than -999 does.
    is_blatant = not -99 < mark < 999
    if len(rest) == 0:
        # A dead sensor writes nothing else. With no rest to be far from, only a run of nines such
        # as -999 or 9999.9 is evidence enough.
        return mark not in _MARKS and abs(mark) < 1e6 and not -99 <= mark <= 999
    nearest, following = float(rest[0]), float(rest[:2][-1])
    gap, span = abs(mark - nearest), abs(float(rest[-1]) - nearest)
    if is_blatant and mark < 0 <= nearest:
        # Its sign sets it apart, unless it is just one more step down an even scale.
        return gap > 3 * span / max(len(rest) - 1, 1)
    margin = 1e6 if abs(mark) >= _HUGE else 1 if is_blatant else 3
    if gap <= margin * max(span, min(abs(mark), abs(nearest))):
        return False
    if mark * nearest > 0 < nearest * following:
        # In a series such as 1, 10, 100, 999, each value is far from all those before it.
        return bool(abs(np.log(mark / nearest)) > 2 * abs(np.log(nearest / following)))
    return is_blatant or len(rest) > 2
