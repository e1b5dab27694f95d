"""A document on standard output."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from clsqfit.report.document import Document, Table, padded, printable

_LONG = 200  # rows, past which Rich would take longer than the fit
_VERDICTS = {"ok": "green", "passed": "green", "failed": "bold red", "error": "bold red"}


def show(document: Document) -> None:
    # Users' text is never markup; and in a pipe nothing is wrapped, so that digits stay whole.
    width = None if sys.stdout.isatty() else 10_000
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    pieces = []
    for part in document:
        if isinstance(part, str):
            pieces.append(printable(part))
        elif len(part.rows) > _LONG or _least_width(part) > console.width:
            lines = ("  ".join(cells).rstrip() for cells in padded(part, printable))
            pieces.append("\n".join(filter(None, [part.title, *lines])))
        else:
            with console.capture() as capture:
                console.print(_rich(part))
            pieces.append("\n".join(line.rstrip() for line in capture.get().splitlines()))
    sys.stdout.write("\n\n".join(pieces) + "\n")


def _least_width(table: Table) -> int:
    """Text can be folded to fit, but a folded number would be misread."""
    widths = (len(cell) for cell in padded(table, str)[0])
    return sum(3 + (min(w, 12) if text else w) for w, text in zip(widths, table.texts, strict=True))


def _rich(table: Table) -> RichTable:
    rich = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, title_justify="left")
    rich.title = Text(table.title, "bold", no_wrap=True, overflow="ignore") if table.title else None
    for heading, is_text in zip(table.headings, table.texts, strict=True):
        rich.add_column(
            Text(printable(heading)),
            justify="left" if is_text else "right",
            no_wrap=not is_text,
            overflow="fold",
        )
    for row in table.rows:
        rich.add_row(*(Text(printable(cell), _VERDICTS.get(cell, "")) for cell in row))
    return rich
