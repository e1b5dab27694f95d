"""The columns `row` and `block`, which number a table's rows and its runs of rows from 1."""

from collections.abc import Iterator, Sequence

import numpy as np

from clsqfit.reading.table import Chunk, Faults, Kind, Table, folded


def with_ordinals(table: Table, wanted: Sequence[str]) -> Table:
    """The table, with those of the two columns that are wanted and that it does not have."""
    asked = {"row", "block"}.intersection(map(folded, wanted))
    added = asked and asked.difference(map(folded, table.names))
    return NumberedTable(table, sorted(added)) if added else table


class NumberedTable(Table):
    """Another table's columns, followed by ordinals."""

    def __init__(self, table: Table, ordinals: Sequence[str]) -> None:
        self._table = table
        self.location, self.notes, self.markers = table.location, table.notes, table.markers
        self.names = (*table.names, *ordinals)
        kind: Kind = "ordinal"
        self.kinds = table.kinds + (kind,) * len(ordinals)

    def chunks(
        self, values: Sequence[int], texts: Sequence[int] = (), faults: Faults | None = None
    ) -> Iterator[Chunk]:
        table, width = self._table, len(self._table.names)
        own_values, own_texts = ([at for at in each if at < width] for each in (values, texts))
        rows = blocks = 0
        breaks_passed = -1
        for chunk in table.chunks(own_values, own_texts, faults):
            # A block starts at each row that has more breaks above it than the row before.
            breaks_above = np.searchsorted(table.breaks, chunk.lines)
            ordinals = {
                "row": rows + np.arange(1, len(chunk.lines) + 1),
                "block": blocks + np.cumsum(np.diff(breaks_above, prepend=breaks_passed) > 0),
            }
            rows, blocks = ordinals["row"][-1], ordinals["block"][-1]
            breaks_passed = breaks_above[-1]
            for at, name in enumerate(self.names[width:], width):
                if at in values:
                    chunk.values[at] = ordinals[name].astype(float)
                if at in texts:
                    numbers, codes = np.unique(ordinals[name], return_inverse=True)
                    chunk.texts[at] = numbers.astype(str).astype(object)[codes]
            yield chunk._replace(matrix=None)
