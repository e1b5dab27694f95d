"""`clsqfit fit`."""

import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from clsqfit import threads
from clsqfit.cli import options
from clsqfit.cli.console import DONE, FAILED, FORMATS, note, show_document, show_records
from clsqfit.cli.options import Given, option
from clsqfit.cli.setup import files_read, print_spec
from clsqfit.errors import ClsqfitError
from clsqfit.fitting.fitted import Detail
from clsqfit.fitting.job import Job
from clsqfit.report.files import check_destinations
from clsqfit.report.folder import FILES, write_results
from clsqfit.report.summary import coefficient_columns, failure_text, notes, summary
from clsqfit.result.saving import load_record, to_json
from clsqfit.spec.keys import KEYS
from clsqfit.spec.load import load_spec


@options.with_keys(KEYS)
def fit(
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="DATA", help="A table, or - for standard input.", show_default=False
        ),
    ] = None,
    spec_file: options.SpecFile = None,
    output: Annotated[
        str | None,
        option("-o", "--output", metavar="DIR", help="Write tables, plots and a report here."),
    ] = None,
    plot: Annotated[
        str | None,
        option("--plot", metavar="FILE", help="Write the plot of the fit: PNG, SVG or PDF."),
    ] = None,
    form: options.Format = "table",
    baseline: options.Baseline = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    only_spec: options.PrintSpec = False,
    **keys: Given,
) -> int:
    """Fit one curve, as in `clsqfit fit data.csv -b "poly(3)" -c "y(0) = 0"`."""
    form = options.chosen(form, "--format", FORMATS)
    spec = load_spec(spec_file, options.given_entry(keys))
    if only_spec:
        return print_spec(spec)
    if data is None:
        raise ClsqfitError("no data were named", "Give a file, or - for standard input.")
    job = Job(spec, load_record(baseline) if baseline else None)
    folder, picture = (Path(path) if path else None for path in (output, plot))
    written = [*(folder / name for name in FILES if folder), *filter(None, [picture])]
    check_destinations(written, files_read([data], spec, spec_file, baseline))
    with threads.limited_to(options.counted(jobs, "--jobs", 1)), ExitStack() as stack:
        spread = None
        if scheduler:
            from clsqfit.batch.cluster import Cluster  # Dask is an extra

            spread = stack.enter_context(closing(Cluster(scheduler))).spread
        fitted = job.fit(data, spread)
        # A table shows nothing that takes SciPy or a second pass, and -o does not change it.
        brief = {"table": Detail.AUDIT, "csv": Detail.AUDIT | Detail.INTERVALS}
        record = fitted.record(brief.get(form, Detail.ALL))
        if written:
            write_results(fitted.record(), fitted.judge.residuals, folder, picture)
    for text in notes(record):
        note(text)
    if form == "json":
        sys.stdout.buffer.write(to_json(record))
    elif form == "csv":
        show_records([coefficient_columns(record)], form)
    else:
        show_document(summary(record), form)
    for check in record.checks:
        if not check.passed:
            note(f"{record.data.file}: {failure_text(check)}")
    return DONE if record.passed else FAILED
