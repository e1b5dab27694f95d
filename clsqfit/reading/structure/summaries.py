"""Rows that summarize other rows, known by their numbers and by a label unlike the others.

A row is compared with the statistics of the rows above it. A match is weighed by the chance that
a row of data would come as near: the width of the match, times the density of such rows there.
Values are arrays of (columns, rows), and moments are their (count, sum, sum of squares).
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby, takewhile
from math import prod

import numpy as np

from clsqfit.arrays import Bools, Floats, Ints
from clsqfit.errors import ClsqfitError, Place
from clsqfit.reading.structure.records import SplitLine
from clsqfit.reading.structure.shape import Shape
from clsqfit.reading.table import Chunk
from clsqfit.reading.values.cells import quoted

# Matches whose chance is below the first are passed over, and below the second refused.
# test_summaries.py has cases on both sides of each, and clean tables that must lose no row.
_SURE, _DOUBTFUL = 1e-5, 1e-3
_DATED = 0.01  # the share of summaries that have a date of their own, in step with the rows'
_RUN = 12  # the most summaries that stand together
_NEIGHBOURS = 20  # rows whose labels a label must be unlike
_RECENT = 4096  # rows kept for their median and scatter; below more, only a sum is screened for

Record = Callable[[int], SplitLine]  # a row's cells, by its index in a chunk
Label = Callable[[int], str]


class Summaries:
    """Finds them a chunk at a time. `used` are the columns read as values."""

    def __init__(self, shape: Shape, used: Sequence[int], location: str, may_refuse: bool) -> None:
        self._kind, self._used, self._location = shape.vocabulary.kind, used, location
        self._columns = [at for at in used if shape.kinds[at] != "date"][:4]  # more add only time
        texts = (at for at, kind in enumerate(shape.kinds) if kind in ("text", "empty"))
        self.labels, self._sample = sorted({0, *texts}.difference(used)), shape.rows
        self._may_refuse, self._rows, self._above = may_refuse, 0, _Walk()

    def may_lead(self, chunk: Chunk, record: Record) -> bool:
        """Whether the table may start with a sum, so that it must be read whole and upward."""
        for at in self._columns if self.labels and len(chunk.lines) > 2 else ():
            first, sums = chunk.values[at][0], np.nancumsum(chunk.values[at][1:1000])[1:]
            is_sum = abs(sums - [[first], [2 * first]]) < 1e-3 * abs(first)  # twice, with subtotals
            if is_sum.any() or abs(first) > abs(sums).max() / 20:
                return len({self._label(record(at)) for at in range(3)}) > 1
        return False

    @np.errstate(all="ignore")
    def data(self, chunk: Chunk, record: Record, bad: list[int], is_last: bool) -> Bools:
        """Which of the chunk's rows are data. The `bad` lines have a word for a value."""
        lines, keep = chunk.lines, np.ones(len(chunk.lines), bool)
        values = chunk.numbers(self._columns)
        if self._columns and (bad or (self.labels and not self._is_uniform(lines, is_last))):
            label: Label = cache(lambda at: self._label(record(at)))
            likely = np.isin(lines, bad) if bad else ~keep
            if lines[-1] - lines[0] >= len(lines):  # a blank line often sets summaries apart
                likely[np.flatnonzero(np.diff(lines) > 1)[-_RUN:] + 1] = True
            odds = np.where(self._is_dated(chunk), _DATED, 1.0)
            chances = list(self._above.sift(values, label, odds, likely.copy(), keep, is_last))
            if is_last and not self._rows and len(set(map(label, range(len(lines))[:3]))) > 1:
                back = np.flatnonzero(keep)[::-1]  # summaries may stand before their rows
                kept, upward = keep[back], lambda at: label(int(back[at]))
                chances += _Walk().sift(
                    values[:, back], upward, odds[back], likely[back], kept, False
                )
                keep[back] = kept
            if chances and not self._is_sure(chances, keep, record):
                keep[:] = True
        elif not is_last:
            self._above.add(values)
        self._rows += int(np.count_nonzero(keep))
        return keep

    def _is_dated(self, chunk: Chunk) -> Bools:
        """Which rows carry on a series of dates or times, by no more than ten usual steps."""
        found = np.zeros(len(chunk.lines), bool)
        for dates in (chunk.values[at] for at in self._used if chunk.values[at].dtype.kind in "mM"):
            steps = np.diff(dates) / np.timedelta64(1, "s")
            if len(moves := steps[abs(steps) > 0]):
                steps /= np.median(moves)
                is_onward = np.pad((steps > 0) & (steps <= 10), 1, constant_values=True)
                found |= is_onward[:-1] & is_onward[1:]
        return found

    def _is_uniform(self, lines: Ints, is_last: bool) -> bool:
        """Whether the shape's rows are the whole table, with no odd label: a quick way out."""
        if not is_last or [row.line for row in self._sample] != lines[:200].tolist():
            return False
        labels = zip(*([row.cell(at) for row in self._sample] for at in self.labels), strict=True)
        forms = re.sub(r"\d+", "0", "\n".join(map(",".join, labels))).split("\n")
        return all(len(list(same)) > 2 for _, same in groupby(forms))

    def _is_sure(self, chances: list[float], keep: Bools, record: Record) -> bool:
        # Any k of the trials might have matched: hence the k! in the chance of the best k.
        chance = np.cumprod(np.sort(chances) / range(1, len(chances) + 1)).min()
        if _SURE < chance <= _DOUBTFUL and self._may_refuse:
            others = " and ".join(f"row != {self._rows + at + 1}" for at in np.flatnonzero(~keep))
            first = record(int(keep.argmin()))
            raise ClsqfitError(
                f"the row {quoted(first.text)} may be data, or a summary of other rows",
                f'Leave it out with --where "{others}", or keep it with --where "row > 0".',
                Place(self._location, first.line),
            )
        return bool(chance <= _SURE)

    def _label(self, record: SplitLine) -> str:
        """The row's words, in the form that p9 and p10 share; after ! if one stands for a value."""
        for at, kind in enumerate(takewhile("number".__ne__, map(self._kind, record.cells))):
            if kind == "text" and at in self._used:
                return "!" + record.cells[at]
        cells = (c if self._kind(c) == "text" else c and "0" for c in map(record.cell, self.labels))
        return re.sub(r"\d+", "0", " " + ",".join(cells))


class _Walk:
    """The rows passed, in three scopes: since the last subtotal, the last total, and the top."""

    def __init__(self) -> None:
        self._scopes = self._recent = np.zeros((3, 3, 1))  # moments, by scope and column
        self._closed = 3  # so many of the scopes start afresh at the next row of data
        self._earlier: list[Callable[[], str]] = []  # the last labels of the chunk before

    def add(self, values: Floats) -> None:
        if values.size:
            kept = [self._recent] * (self._closed < 3)
            self._recent = np.hstack([*kept, values[:, -_RECENT:]])[:, -_RECENT:]
            self._scopes[:, : self._closed], self._closed = 0, 0
            self._scopes = self._scopes + _moments(values)[:, None]

    def sift(
        self, values: Floats, label: Label, odds: Floats, likely: Bools, keep: Bools, ends: bool
    ) -> Iterator[float]:
        """Clears `keep` for each run of summaries, and yields its chance. The `likely` rows are
        tried whatever the screen says, as are those that may start a footer if the table `ends`.
        A row's `odds` are those of its being a summary before its numbers are seen, at most 1."""
        # Rows are screened in windows that grow, since each summary starts the group afresh.
        count, start, done, size = len(keep), 0, 0, 256
        likely[0] |= 0 < self._closed < 3
        if ends:  # a median is near the middle, and an extreme repeats a value
            signs = np.sign(values[:, -_RUN:, None] - values[:, None, -_RECENT:])
            width = signs.shape[2]
            ranks = (signs * np.tri(min(_RUN, count), width, max(0, width - _RUN) - 1)).sum(axis=2)
            is_ranked = (abs(ranks) < 3) | ((signs == 0).sum(axis=2) > 1)
            likely[-_RUN:] |= is_ranked.all(axis=0) | (count > size)
        while start < count:
            self.add(values[:, done:start])
            done, stop, size = start, min(count, start + size), size * 16
            tried = likely[start:stop] | self._screen(values[:, start:stop])
            for at in (start + tried.nonzero()[0]).tolist():
                rows = [i for i in range(max(0, at - _NEIGHBOURS), at) if keep[i]]
                if len(rows + self._earlier) > 1 and label(at) not in map(label, rows[::-1]):
                    above = [*(each() for each in self._earlier[at:]), *map(label, rows)]
                    self.add(values[:, done:at])
                    done, (length, chance) = at, self._run(values, at, label, odds, above, ends)
                    if length:
                        yield chance
                        keep[at : at + length], size = False, 256
                        done = stop = at + length
                        break
            start = stop
        if not ends:
            self.add(values[:, done:])
            self._earlier = [partial(label, at) for at in range(count)[-_NEIGHBOURS:] if keep[at]]

    def _screen(self, values: Floats) -> Bools:
        """Which rows are roughly a statistic of the group's rows above them."""
        group = self._scopes[:, 0, :, None] * (not self._closed)
        if group[0].max() > _RECENT and not (_largest(values) > 2 * _largest(self._recent)).any():
            return np.zeros(values.shape[1], bool)
        whole = np.where(has_value := values == values, values, 0)
        own = np.array([has_value, whole, whole * whole])
        above = group + own.cumsum(axis=2) - own
        slack = np.where(values == np.rint(values), 0.501, 0.0501)  # at least half the last digit
        is_near = ((abs(values - _statistics(above)) <= slack) | ~has_value).all(axis=1).any(axis=0)
        miss = abs(values - above[1]) / abs(values)
        return np.asarray(is_near | (miss < 1e-3).any(axis=0) | ~(miss > 0.05).any(axis=0))

    def _run(
        self, values: Floats, first: int, label: Label, odds: Floats, above: list[str], ends: bool
    ) -> tuple[int, float]:
        """How many summaries there are on end from this row on, and the chance of a coincidence."""
        count, is_no_data = values.shape[1], label(first).startswith("!")
        novelty = max(0.1, len(set(above)) / (len(above) + 1))  # how often a row has a new label
        stands_out = is_no_data or novelty <= 0.5
        chances: list[Floats] = []  # by row and scope
        for at in range(first, min(count, first + _RUN)):
            each = _chances(values[:, at], self._scopes, self._recent) / odds[at]
            # A group's label recurs; a group of one row has the numbers of its subtotal below it.
            is_twin = at + 1 < count and (values[:, at] == values[:, at + 1]).all()
            is_group = is_twin or (at + 1 < count and label(at) == label(at + 1))
            if (
                label(at) in above
                or (is_group and each.min() > 0.01)
                or (each.min() > 1 and at == first)
            ):
                break
            chances.append(each)
            if not stands_out and sum(each.min() > 1 for each in chances) > 2:
                break
        best = [float(each.min()) for each in chances]
        matches = [each <= (1 if stands_out else 0.2) for each in best]
        # In a footer, statistics that are not known here, such as a skew, go with the others.
        is_footer = ends and first + len(best) == count
        is_apart = stands_out and len(above) > 2 and all(odds[first : first + _RUN] == 1)
        is_footer &= 2 * sum(matches) > len(best) or is_apart
        length = len(best) if is_footer else [*matches, False].index(False)
        length -= 0 < length < count - first and label(first + length - 1) == label(first + length)
        # Rows of data resemble each other, so several weak matches count for little more than one.
        own = {tuple(values[:, first + at]): min(1, best[at]) for at in range(length)}.values()
        chance = max(prod(own), min(own, default=1) / 100)
        if is_no_data:  # such a row cannot be fitted, so that far less evidence will do
            chance = float(chance > 0.1)
        # A weak match is a coincidence if the odd row after it is no summary of the same rows.
        is_weak = chance > _DOUBTFUL and not all(matches[:2])
        # A label that stands out is seldom data's; but every new label is a trial, if not the last.
        chance *= novelty**2 * (1 if is_footer else count * novelty)
        if not length or is_weak or not (stands_out or (chance <= _DOUBTFUL and len(above) > 2)):
            return 0, 1
        self._closed = max(self._closed, 1 + any(each.min() < each[0] for each in chances[:length]))
        return length, chance


def _chances(row: Floats, scopes: Floats, recent: Floats) -> Floats:
    """For each scope, the chance of so near a match to one statistic; above 1 if there is none."""
    if not (has_value := row == row).any():
        return np.full(3, np.inf)
    row, scopes, recent = row[has_value], scopes[..., has_value], recent[has_value]
    # The last digit that is not a zero, of seven, shows how finely a value was rounded.
    written = (f"{value:.6e}".partition("e") for value in row.tolist())
    grid = np.array([10.0 ** (int(e) + min(0, 2 - len(m.strip("-0")))) for m, _, e in written])
    unit, count = np.minimum(grid, 1), scopes[0]
    ranked = [np.sort(recent[:, -int(each.max()) :]) for each in count]
    middles = [(r[:, (r.shape[1] - 1) // 2] + r[:, r.shape[1] // 2]) / 2 for r in ranked]
    low, high = (np.array([end.reduce(r, 1) for r in ranked]) for end in (np.fmin, np.fmax))
    known = np.array([*_statistics(scopes), low, middles, high, high - low])
    is_match = (abs(row - known) <= np.minimum(0.501 * unit, abs(known) / 3 + 1e-9)) & (count > 1)
    # A sum may be of rounded parts, may count in the totals above it, and may stand beside a rate.
    miss = abs(row - scopes[1] * np.arange(1, 5)[:, None, None])
    is_sum = miss <= np.clip(unit * np.sqrt(count) / 2, 1e-3 * abs(row), 0.05 * abs(row))
    is_beyond = (abs(scopes[1]) > 1.5 * _largest(recent)).any(axis=1)  # else multiples are rows
    is_sum[1:] &= (is_sum[1:].all(axis=2) & is_beyond)[..., None]
    if not (is_sum.any() or is_match.all(axis=2).any()):
        return np.full(3, np.inf)
    density = _density(row, recent, grid)
    chances = np.where(is_match, np.minimum(grid * density, 1), np.inf).prod(axis=2)
    chances[1:] = np.maximum(chances[1:], 0.02)  # the rarer statistics convince only together
    # In a series that doubles, such as of dilutions, every row is near the sum of those above it.
    doubles = (abs(recent[:, -1] / np.nansum(recent[:, :-1], 1) - 1) < 0.1) & (count > 4)
    sums = np.minimum(np.maximum(grid, 20 * miss) * density, 1)
    sums = np.where(is_sum & ~doubles, sums, 1).prod(axis=2)
    if (recent == row[:, None]).all(axis=0).any():
        # A repeated reading may well be an extreme, or the sum of its twin and some blanks.
        chances, sums = np.maximum(chances, 0.2), np.maximum(sums, 0.2)
    return np.asarray(np.vstack([chances, sums * np.where(is_sum.all(axis=2), 1, 20)]).min(axis=0))


def _density(row: Floats, recent: Floats, grid: Floats) -> Floats:
    """How densely rows of data fall at each value, with the tails of Student's t on 2 degrees.

    Columns that are fitted move together, so that a match in one makes a match in the next
    likelier. Each is therefore measured from its straight line through the first column.
    """
    count, total, _ = _moments(recent)
    others, own = np.nan_to_num(recent - (total / count)[:, None]), row - total / count
    slopes = np.append(0, others[1:] @ others[0] / (others[0] @ others[0] or 1))
    spread = np.ptp(others - np.outer(slopes, others[0]), axis=1)
    spread = np.max(
        [spread, grid, np.ptp(others, axis=1) * (2 / count) ** 2], 0
    )  # few rows understate it
    spread[1:] *= max(1, abs(own[0]) / spread[0])  # and the line is unsure far from the rows
    return np.asarray((1 + (2 * (own - slopes * own[0]) / spread) ** 2) ** -1.5 / spread)


def _largest(values: Floats) -> Floats:
    return np.asarray(np.fmax(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1)))


def _moments(values: Floats) -> Floats:
    counts, totals = np.full(len(values), values.shape[1]), values.sum(axis=1)
    if np.isnan(totals).any():
        is_missing = np.isnan(values)
        counts, values = counts - is_missing.sum(axis=1), np.where(is_missing, 0, values)
        totals = values.sum(axis=1)
    return np.array([counts, totals, np.einsum("ij,ij->i", values, values)])


def _statistics(moments: Floats) -> list[Floats]:
    """The mean, count and variance, both standard deviations, and the standard error."""
    count, total, squares = moments
    scatter = np.maximum(squares - total * total / count, 0)
    variance = scatter / (count - 1)
    return [total / count, count, variance, *np.sqrt([variance, scatter / count, variance / count])]
