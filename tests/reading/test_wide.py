"""A wide table is parsed as one column, which must read it as the line-by-line reader does."""

import numpy as np
import pytest

from clsqfit.errors import ClsqfitError
from clsqfit.reading.formats import arrow, delimited
from clsqfit.reading.sources import open_table
from clsqfit.reading.table import ReadOptions

WIDTH = 120
SPOILERS = {
    "nothing": lambda rows: None,
    "an empty cell": lambda rows: rows[30].__setitem__(7, ""),
    "an empty cell too many": lambda rows: rows[30].insert(7, ""),
    "a cell moved to the next row": lambda rows: rows[31].insert(0, rows[30].pop()),
    "an infinity where a short row ends": lambda rows: rows[30].__setitem__(-1, "inf"),
    "a quoted cell": lambda rows: rows[30].__setitem__(7, '"2"'),
    "a blank line": lambda rows: rows.insert(30, []),
    "a word": lambda rows: rows[30].__setitem__(7, "oops"),
}


def read(path):
    try:
        with open_table(path, ReadOptions()) as table:
            chunks = list(table.chunks(range(1, WIDTH)))
            return np.hstack([[each.lines, *each.values.values()] for each in chunks]).tobytes()
    except ClsqfitError as error:
        return str(error)


@pytest.mark.parametrize("form", [",.\n", ";,\r\n", "\t.\n"])
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_one_column_gives_what_the_lines_give(tmp_path, monkeypatch, spoiler, form):
    cells = np.random.default_rng(0).normal(size=(60, WIDTH)).round(5).astype(str)
    rows = [[f"c{j}" for j in range(WIDTH)], *np.strings.replace(cells, ".", form[1]).tolist()]
    SPOILERS[spoiler](rows)
    (path := tmp_path / "wide.csv").write_bytes(
        "".join(form[0].join(row) + form[2:] for row in rows).encode()
    )
    general, found, original = read(path), [], arrow._as_one_column
    monkeypatch.setattr(delimited, "ARROW_BYTES", 0)
    monkeypatch.setattr(delimited.DelimitedTable, "_plain_chunk", lambda *_: None)
    monkeypatch.setattr(arrow, "_as_one_column", lambda *a: found.append(original(*a)) or found[-1])
    assert read(path) == general
    assert (bool(found) and found[0] is not None) == (spoiler in ("nothing", "a quoted cell"))
