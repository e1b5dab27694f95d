"""A batch's outcomes as records, verdicts, JUnit XML and GitHub annotations."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from clsqfit.errors import listing
from clsqfit.report.document import TextTable, printable
from clsqfit.report.files import Outputs
from clsqfit.report.notes import failure_text
from clsqfit.report.records import Columns, cell, figure, write_csv
from clsqfit.result.outcome import Heights, Outcome, Outcomes, Series
from clsqfit.spec.keys import Spec

SUMMARY = "summary.csv"
FILES = (SUMMARY, "curves.png", "coefficients.png")
_PART = 1000  # records held at once while they are written
_SHOWN_FIGURES = ("rows", "rmse", "r2")
_SHOWN_COEFFICIENTS = 8
_ANNOTATIONS = 10  # GitHub shows this many errors of one step, and drops the rest.
_LINES_OF_A_CHECK = 10


def message(outcome: Outcome) -> str:
    """Why the fit is not ok, or nothing if it is."""
    return outcome.error or "; ".join(failure_text(c) for c in outcome.checks if not c.passed)


def title(outcome: Outcome) -> str:
    """The fit's name for a reader, as in `a.csv [group, y]`."""
    details = [each for each in (outcome.group, outcome.y) if each is not None]
    return outcome.file + (f" [{', '.join(details)}]" if details else "")


def summary_records(outcomes: Outcomes) -> Iterator[Columns]:
    """Every record has every field, so that they make one table."""

    for is_series, run in groupby(outcomes.items(), lambda item: isinstance(item, Series)):
        items: Iterator[Any] = run
        while part := list(islice(items, 1 if is_series else _PART)):
            yield _series_records(part[0], outcomes) if is_series else _records(part, outcomes)


def _records(part: list[Outcome], outcomes: Outcomes) -> Columns:
    columns: dict[str, Any] = {
        name: list(map(attrgetter(name), part)) for name in ("file", "group", "y", "status")
    }
    columns["message"] = ["" if each.status == "ok" else message(each) for each in part]
    for name in outcomes.figure_names:
        columns[name] = [each.figures.get(name) for each in part]
    for name in outcomes.coefficient_names:
        pairs = [each.coefficients.get(name, (None, None)) for each in part]
        columns[name], columns[f"{name}_std_error"] = zip(*pairs, strict=True)
    return columns | ({"folder": [each.folder for each in part]} if outcomes.folders else {})


def _series_records(series: Series, outcomes: Outcomes) -> Columns:
    own = {"file": series.files, "group": series.groups, **series.figures}
    for name, pair in series.coefficients.items():
        own[name], own[f"{name}_std_error"] = pair
    alike = _records([series.first], outcomes)
    return {name: own.get(name) or column * len(series.files) for name, column in alike.items()}


def summary_table(outcomes: Outcomes, verdicts_only: bool) -> Iterator[TextTable | str]:
    """What fits on a screen; the files and the other formats have every field.

    As verdicts, the fits that pass are only counted.
    """
    every = [each for each in outcomes if each.status != "ok" or not verdicts_only]
    columns = {"file": [each.file for each in every]}
    if any(each.group is not None for each in every):
        columns["group"] = [cell(each.group) for each in every]
    if len({each.y for each in every} - {None}) > 1:
        columns["y"] = [cell(each.y) for each in every]
    columns["status"] = [each.status for each in every]
    texts = len(columns)
    if verdicts_only:
        columns["message"], texts = list(map(message, every)), texts + 1
    else:
        chosen = [
            name
            for name in outcomes.figure_names
            if name in _SHOWN_FIGURES or name.startswith("cv_")
        ]
        columns |= {
            name: [figure(name, each.figures.get(name)) for each in every] for name in chosen
        }
        for name in outcomes.leading_names(_SHOWN_COEFFICIENTS):
            columns[name] = [cell(each.coefficients.get(name, [None])[0], 7) for each in every]
    rows = list(zip(*columns.values(), strict=True))
    if rows:
        yield TextTable(
            "",
            list(columns),
            rows,
            [i < texts or name == "cv_model" for i, name in enumerate(columns)],
        )
    yield tally(outcomes)


def tally(outcomes: Outcomes) -> str:
    counts = outcomes.statuses
    fits = "1 fit" if len(outcomes) == 1 else f"{len(outcomes):,} fits"
    return f"{fits}: {counts['ok']:,} ok, {counts['failed']:,} failed, {counts['error']:,} in error"


class _Finding(NamedTuple):
    file: str
    line: int | None
    text: str


def annotations(outcomes: Outcomes) -> Iterator[str]:
    """GitHub's workflow commands for each error, and for each line behind a failed check.

    If GitHub would not show them all, every file gets one before any file gets a second. The
    last then counts the rest and names their files, and those are printed as plain lines.
    """
    shown, rest = list(_findings(outcomes)), []
    if len(shown) > _ANNOTATIONS:
        seen: Counter[str] = Counter()
        turns: list[tuple[int, int, _Finding]] = []
        for finding in shown:
            turns.append((seen[finding.file], len(turns), finding))
            seen[finding.file] += 1
        ranked = [finding for *_, finding in sorted(turns)]
        room = _ANNOTATIONS if len(seen) == _ANNOTATIONS else _ANNOTATIONS - 1
        shown, rest = ranked[:room], ranked[room:]
    for file, line, text in shown:
        place = f"file={_command_text(file, ':,')}" + (f",line={line}" if line else "")
        yield f"::error {place},title=clsqfit::{_command_text(text)}"
    if rest and len(shown) < _ANNOTATIONS:
        files = listing(dict.fromkeys(each.file for each in rest), most=50)
        text = f"{len(rest):,} more are listed in the log, for {files}"
        yield f"::error title=clsqfit::{_command_text(text)}"
    for _, line, text in rest:
        # The runner obeys a line that starts with "::" or has "##[" anywhere in it.
        yield printable(f"also{f' at line {line}' if line else ''}: {text}").replace("##[", "## [")


def _findings(outcomes: Outcomes) -> Iterator[_Finding]:
    for each in outcomes:
        if each.error:
            yield _Finding(each.file, each.error_line, f"{title(each)}: {each.error}")
        for check in (check for check in each.checks if not check.passed):
            for line in check.lines[:_LINES_OF_A_CHECK] or [0]:
                yield _Finding(each.file, line, f"{title(each)}: {failure_text(check)}")


def _command_text(text: str, more: str = "") -> str:
    """The text escaped for a workflow command. In a property, `more` signs need escaping."""
    return printable(re.sub(f"[%\r\n{more}]", lambda match: f"%{ord(match[0]):02X}", text))


def junit(outcomes: Outcomes) -> bytes:
    from xml.etree import ElementTree

    counts = {
        "tests": len(outcomes),
        "failures": outcomes.statuses["failed"],
        "errors": outcomes.statuses["error"],
    }
    totals = {"name": "clsqfit"} | {name: str(count) for name, count in counts.items()}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for each in outcomes:
        names = {
            "classname": "clsqfit",
            "name": printable(title(each)),
            "file": printable(each.file),
        }
        case = ElementTree.SubElement(suite, "testcase", names)
        if each.status != "ok":
            text = printable(message(each))
            ElementTree.SubElement(
                case, "error" if each.error else "failure", message=text
            ).text = text
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def write_summary(
    outputs: Outputs, outcomes: Outcomes, folder: Path, spec: Spec, heights: Heights
) -> None:
    from clsqfit.report import plots  # matplotlib takes longer to load than most fits take

    with outputs.open(folder / SUMMARY) as file:
        write_csv(file, summary_records(outcomes))
    curves = plots.curves_figure(outcomes, spec, heights)
    outputs.write(folder / "curves.png", plots.rendered(curves))
    outputs.write(
        folder / "coefficients.png", plots.rendered(plots.coefficient_figure(outcomes, spec))
    )
