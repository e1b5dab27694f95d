"""A whole batch: the plan's tasks are recalled from the journal or run, and then collected."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from clsqfit import threads
from clsqfit.batches.bundles import bundled
from clsqfit.batches.journal import Journal
from clsqfit.batches.plan import Plan
from clsqfit.batches.pools import Pool
from clsqfit.batches.schedule import Item, outcomes
from clsqfit.batches.task import Worker
from clsqfit.errors import ClsqfitError
from clsqfit.progress import tracked
from clsqfit.result.outcome import Outcomes, Series
from clsqfit.stack import may_stack

_MANY_FILES = 1000  # So many need not prove slow before workers are started.


def run_batch(
    plan: Plan, journal: Journal | None, jobs: int | None, scheduler: str | None
) -> Outcomes:
    """The outcome of every task of the plan. Only a batch with an output folder has a journal."""
    output = journal.folder if journal else None
    worker = Worker(
        plan.jobs,
        output.absolute() if output and scheduler else output,
        Path.cwd() if scheduler else None,
    )
    pool: Pool | None = None
    if scheduler:
        from clsqfit.batches.cluster import Cluster  # Dask is an extra

        pool = Cluster(scheduler, worker)
    finished = Outcomes()

    def items() -> Iterator[Item]:
        for task in plan.tasks():
            if journal is None:
                yield task
            elif recalled := journal.recall(keyed := journal.keyed(task)):
                yield recalled
            else:
                journal.announce(keyed)
                yield keyed

    work = items()
    if not plan.each and all(map(may_stack, plan.jobs)):
        work = bundled(work, worker, len(plan.files))
    if len(plan.files) >= _MANY_FILES:
        jobs = jobs or threads.core_count()
    with threads.limited_to(jobs), closing(outcomes(work, worker, jobs, pool)) as results:
        for outcome in tracked(results, "Batch", plan.count):
            if isinstance(outcome, Series):  # A batch that has a journal makes none.
                finished.add(outcome)
            elif not outcome.is_unwanted:
                finished.add(outcome)
                if journal and (outcome.key or outcome.folder):
                    journal.append(msgspec.json.encode(outcome))
    if not len(finished):
        raise ClsqfitError("`where` leaves out every row of every group", "Check the condition.")
    return finished
