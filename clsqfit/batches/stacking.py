"""Tasks whose rows are in memory, fitted in stacks and put back in their order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from clsqfit.batches.summary import against_earlier, outcome_of, series_of
from clsqfit.batches.task import Task
from clsqfit.inference.fitted import Fitted
from clsqfit.job import Job
from clsqfit.reading.table import HeldTable
from clsqfit.result.outcome import Outcome, Series
from clsqfit.stack import FEWEST, suits
from clsqfit.stack.fitting import fit_stacked
from clsqfit.stack.member import Member

_Pair = tuple[Task, Member | Fitted | None]


def stacked(
    tasks: Sequence[Task], jobs: Sequence[Job], is_kept: bool
) -> Iterator[Task | Outcome | Series]:
    """Whatever goes wrong here leaves a task as it was, to go wrong again in its own record."""

    def summary(task: Task, fit: Member | Fitted | None) -> Task | Outcome:
        with suppress(Exception):
            if fit:
                return outcome_of(
                    task, against_earlier(task, fit), jobs[task.response].spec, is_kept
                )
        return task

    def likeness(pair: _Pair) -> object:
        """It is equal for members whose outcomes differ only in their names and numbers."""
        task, fit = pair
        if isinstance(fit, Member) and fit.is_bare and task.earlier is None and not is_kept:
            is_replicated = fit.statistics.lack_of_fit_p is not None
            return id(fit.pilot), fit.table.notes, fit.extrapolated, is_replicated
        return None

    for key, alike in groupby(zip(tasks, _fits(tasks, jobs), strict=True), likeness):
        first = summary(*(run := list(alike))[0])
        is_series = key and len(run) >= FEWEST
        if is_series and isinstance(first, Outcome):
            members = [fit for _, fit in run if isinstance(fit, Member)]
            yield series_of([task for task, _ in run], members, first)
        else:
            yield first
            yield from (summary(*pair) for pair in run[1:])


def _fits(tasks: Sequence[Task], jobs: Sequence[Job]) -> list[Member | Fitted | None]:
    fits: list[Member | Fitted | None] = [None] * len(tasks)
    alike: defaultdict[object, dict[int, HeldTable]] = defaultdict(dict)
    for place, task in enumerate(tasks):
        if isinstance(table := task.source, HeldTable) and suits(table):
            alike[task.response, table.names, table.kinds][place] = table
    for tables in (each for each in alike.values() if len(each) >= FEWEST):
        places = list(tables)
        with suppress(Exception):
            found = fit_stacked(jobs[tasks[places[0]].response], list(tables.values()))
            for position, fit in found.items():
                fits[places[position]] = fit
    return fits
