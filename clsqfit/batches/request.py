"""A batch as the command and Python ask for it, from its paths to its files."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from clsqfit.batches.baselines import History, heights, load_baseline
from clsqfit.batches.journal import open_journal
from clsqfit.batches.paths import expand_paths, is_inside
from clsqfit.batches.plan import EACH_FOLDER, Plan
from clsqfit.batches.run import run_batch
from clsqfit.errors import ClsqfitError, Place, listing
from clsqfit.job import prepare
from clsqfit.language.source import Source
from clsqfit.report import batch as report
from clsqfit.report.files import Outputs, check_destinations, files_read
from clsqfit.result.outcome import JOURNAL, Outcomes
from clsqfit.result.record import Record
from clsqfit.spec.keys import Spec
from clsqfit.spec.load import with_response


class Request(NamedTuple):
    """The options of `clsqfit batch`."""

    paths: Sequence[str]
    spec: Spec
    spec_file: str | None = None
    more_y: Sequence[Source] = ()  # to be fitted besides the spec's own
    output: Path | None = None
    each: bool = False
    resume: bool = False
    junit: Path | None = None
    baseline: Record | str | None = None
    jobs: int | None = None
    scheduler: str | None = None

    def run(self) -> tuple[Outcomes, list[str]]:
        """Also what there is to say of the batch as a whole."""
        folder, path = self.output, self.baseline if isinstance(self.baseline, str) else None
        if (self.each or self.resume) and not folder:
            raise ClsqfitError("--each and --resume need an output folder", "Give it with -o.")
        files = expand_paths(self.paths, _earlier_results(folder))
        written = [folder / name for name in (*report.FILES, JOURNAL) if folder]
        inputs = files_read(files, self.spec, self.spec_file, path)
        check_destinations([*written, *filter(None, [self.junit])], inputs)
        if folder and self.each:
            _keep_inputs_out(folder / EACH_FOLDER, [*files, *filter(None, [self.spec_file, path])])
        earlier = load_baseline(self.baseline) if isinstance(self.baseline, str) else self.baseline
        plan = self._plan(files, earlier)
        plan.share_origin()
        with open_journal(folder, plan.jobs, self.resume) if folder else nullcontext() as journal:
            outcomes = run_batch(plan, journal, self.jobs, self.scheduler)
            with Outputs() as outputs:
                if self.junit:
                    outputs.write(self.junit, report.junit(outcomes))
                if journal:
                    report.write_summary(outputs, outcomes, journal.folder, self.spec, heights)
                    journal.finish(outputs, outcomes, inputs)
        return outcomes, _gone(plan.history, outcomes) if plan.history else []

    def _plan(self, files: list[str], earlier: Record | History | None) -> Plan:
        # With `share` the groups of a file make one fit. Without it, each is a fit of its own.
        spec, by = self.spec, () if self.spec.share else self.spec.by
        spec = replace(spec, by=()) if by else spec
        specs = [spec, *(with_response(spec, y) for y in self.more_y)]
        if not isinstance(earlier, History):
            return Plan(files, [prepare(each, earlier) for each in specs], by, self.each)
        if spec.share:
            raise ClsqfitError("joint fits have no batch as a baseline", "Give a fit of one curve.")
        jobs = [replace(prepare(each, earlier.sample), baseline=None) for each in specs]
        return Plan(files, jobs, by, self.each, earlier)


def _gone(history: History, outcomes: Outcomes) -> list[str]:
    """A note on the baseline's fits that have no successor in this batch."""
    met = {
        id(each)
        for new in outcomes
        for each in history.of(new.file, new.group)
        if each.y == new.y or new.error
    }
    gone = [report.title(e) for fits in history.fits.values() for e in fits if id(e) not in met]
    return [f"Gone since the baseline: {listing(gone, most=20)}."] if gone else []


def _earlier_results(folder: Path | None) -> list[Path]:
    """What an earlier batch wrote to the folder, which a glob must not take for data."""
    if folder is None or not (folder / JOURNAL).exists():
        return []
    return [(folder / name).resolve() for name in (report.SUMMARY, EACH_FOLDER)]


def _keep_inputs_out(folder: Path, inputs: list[str]) -> None:
    if folder.exists():
        places = [folder.resolve()]
        for path in (each for each in inputs if is_inside(each, places)):
            cause = "this is an input, in the folder that --each writes to"
            raise ClsqfitError(cause, "Move it, or choose another output folder.", Place(path))
