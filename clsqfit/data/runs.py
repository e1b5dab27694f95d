"""Finding the rows among the first lines of a file, and the delimiter that shows them best."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from clsqfit.data.cells import Vocabulary
from clsqfit.data.records import Record, trimmed
from clsqfit.data.shape import VALUE_KINDS, usual_length

# Fewer rows of values than this may be a file's settings, and not a table.
FEWEST_ROWS = 3


class Run(NamedTuple):
    """Rows with no line of words among them, within the records of one way of splitting."""

    delimiter: str
    records: list[Record]
    rows: list[Record]
    values_per_row: int


def best_run(splittings: dict[str, list[Record]], vocabulary: Vocabulary) -> Run | None:
    """The longest run of rows with two values or more, else with one.

    Of splittings that do equally well, the earliest wins.
    """
    counts = {
        delimiter: [_count_values(record, vocabulary) for record in records]
        for delimiter, records in splittings.items()
    }

    def best(values_per_row: int) -> Run | None:
        runs = [
            Run(delimiter, records, rows, values_per_row)
            for delimiter, records in splittings.items()
            if (rows := max(_runs(records, counts[delimiter], values_per_row), key=len))
        ]
        if len(runs) < 2:
            return runs[0] if runs else None
        # A wrong delimiter can cut as many numbers from `0,5;1,5` as the right one.
        longest = max(len(run.rows) for run in runs)
        rivals = [run for run in runs if 2 * len(run.rows) > longest]
        return max(rivals, key=lambda run: _tidiness(run, vocabulary))

    pairs = best(2)
    if pairs and len(pairs.rows) >= FEWEST_ROWS:
        return pairs
    singles = best(1)
    if pairs and singles:
        is_further = singles.rows[0].line > pairs.rows[-1].line
        return singles if is_further and len(singles.rows) > 2 * len(pairs.rows) else pairs
    return singles


def _count_values(record: Record, vocabulary: Vocabulary) -> int | None:
    """The record's numbers and dates, counted up to two. None for a line of words."""
    if record.form == "comment":
        return 0
    count, has_text = 0, False
    for kind in map(vocabulary.kind, record.cells):
        count += kind in VALUE_KINDS
        has_text |= kind == "text"
        if count == 2:
            break
    return None if has_text and not count else count


def _runs(
    records: list[Record], counts: Sequence[int | None], least: int
) -> Iterator[list[Record]]:
    rows: list[Record] = []
    for record, count in zip(records, counts, strict=True):
        if count is None:
            yield rows
            rows = []
        elif count >= least:
            rows.append(record)
    yield rows


def _tidiness(run: Run, vocabulary: Vocabulary) -> tuple[bool, bool, int]:
    """Whether the line above is as wide as the rows, they are even, and little is left as text."""
    rows = run.rows[:20]
    length = usual_length(rows)
    above = (
        record
        for record in reversed(run.records)
        if record.line < rows[0].line and record.form != "comment" and any(record.cells)
    )
    heading = next(above, None)
    texts = sum(vocabulary.kind(cell) == "text" for row in rows for cell in islice(row.cells, 20))
    is_even = all(len(row.cells) == length for row in rows)
    # Uneven rows suggest spaces only if tabs pad them: `1<tab><tab>2` above `100<tab>2`.
    is_padded = run.delimiter == "\t" and not is_even and any("" in trimmed(r.cells) for r in rows)
    return heading is not None and len(heading.cells) == length > 1, not is_padded, -texts
