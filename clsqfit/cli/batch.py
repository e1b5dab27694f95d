"""`clsqfit batch`, and `clsqfit check`, which is the same but prints verdicts."""

import sys
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from clsqfit.batches.request import Request
from clsqfit.cli import options
from clsqfit.cli.console import (
    DONE,
    ERROR,
    FAILED,
    FORMATS,
    note,
    print_spec,
    show_document,
    show_records,
)
from clsqfit.cli.options import Given, option
from clsqfit.errors import ClsqfitError
from clsqfit.language.source import Source
from clsqfit.report import batch as report
from clsqfit.result.outcome import Outcomes
from clsqfit.spec.keys import COLUMNS, KEYS
from clsqfit.spec.load import load_spec

_MOST_NOTES = 20  # on standard error. More would push the table off the screen.


def _command(verdicts: bool, description: str) -> Callable[..., int]:
    """Make `batch`, or with `verdicts` make `check`. They share all their options."""

    @options.with_keys([name for name in KEYS if name != "y"])
    def command(
        paths: Annotated[
            list[str] | None,
            typer.Argument(
                metavar="PATH...", help="Files, folders, quoted globs or -.", show_default=False
            ),
        ] = None,
        spec_file: options.SpecFile = None,
        output: Annotated[
            str | None,
            option(
                "-o", "--output", metavar="DIR", help="Write summary.csv and overview plots here."
            ),
        ] = None,
        each: Annotated[bool, option("--each", help="Also write each fit's own folder.")] = False,
        resume: Annotated[
            bool, option("--resume", help="Refit only what is new or has changed.")
        ] = False,
        y: Annotated[
            list[str] | None,
            option("--y", metavar="COLUMN", help="The y column. Repeats.", panel=COLUMNS),
        ] = None,
        form: Annotated[
            str,
            option(
                "--format",
                metavar="table|json|csv|markdown|github",
                help="What goes to standard output.",
            ),
        ] = "table",
        junit: Annotated[
            str | None, option("--junit", metavar="FILE", help="Write JUnit XML.")
        ] = None,
        baseline: options.Baseline = None,
        jobs: options.Jobs = None,
        scheduler: options.Scheduler = None,
        only_spec: options.PrintSpec = False,
        **keys: Given,
    ) -> int:
        form = options.chosen(form, "--format", (*FORMATS, "github"))
        first = load_spec(spec_file, options.given_entry(keys | {"y": y[0] if y else None}))
        if only_spec:
            if y and y[1:]:
                note(f"A spec has one y. To fit all {len(y)}, give them with --y beside it.")
            return print_spec(first)
        if verdicts and not first.checks:
            raise ClsqfitError(
                "there is nothing to check", "Add --check, or `checks:` to the spec."
            )
        outcomes, remarks = Request(
            paths or (),
            first,
            spec_file,
            [Source(name, "--y") for name in (y or [])[1:]],
            Path(output) if output else None,
            each,
            resume,
            Path(junit) if junit else None,
            baseline,
            options.counted(jobs, "--jobs", 1),
            scheduler,
        ).run()
        for text in remarks:
            note(text)
        _print(outcomes, form, verdicts)
        return (
            ERROR if outcomes.statuses["error"] else FAILED if outcomes.statuses["failed"] else DONE
        )

    command.__doc__ = description
    return command


batch = _command(False, "Fit many files, groups or columns, and give one record for each.")
check = _command(True, "Fit as `batch` does, and say which fits pass their checks.")


def _print(outcomes: Outcomes, form: str, verdicts: bool) -> None:
    is_table = form in ("table", "markdown")
    remarks = _remarks(outcomes, with_problems=not (verdicts and is_table))
    for text in islice(remarks, _MOST_NOTES):
        note(text)
    if more := sum(1 for _ in remarks):
        note(f"{more:,} more notes are not shown; the records hold every failure and error.")
    if is_table:
        show_document(report.summary_table(outcomes, verdicts), form)
    elif form == "github":
        sys.stdout.writelines(
            f"{line}\n" for line in (*report.annotations(outcomes), report.tally(outcomes))
        )
    else:
        show_records(report.summary_records(outcomes), form)


def _remarks(outcomes: Outcomes, with_problems: bool) -> Iterator[str]:
    if outcomes.recalled:
        yield f"Resumed: {outcomes.recalled:,} of {len(outcomes):,} fits were already done."
    if with_problems and outcomes.statuses["ok"] < len(outcomes):
        yield from (
            f"{report.title(each)}: {report.message(each)}"
            for each in outcomes
            if each.status != "ok"
        )
    yield from (
        f"{label}: {text}" if count == 1 else f"{label} and {count - 1:,} more: {text}"
        for text, (label, count) in outcomes.notes.items()
    )
