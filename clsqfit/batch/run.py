"""A whole batch."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from clsqfit.batch.journal import Journal
from clsqfit.batch.plan import Plan
from clsqfit.batch.pools import Pool
from clsqfit.batch.schedule import Item, outcomes
from clsqfit.batch.task import Worker
from clsqfit.errors import ClsqfitError
from clsqfit.progress import tracked
from clsqfit.result.outcome import Outcomes


def run_batch(
    plan: Plan, output: Path | None, resume: bool, jobs: int | None, scheduler: str | None
) -> Outcomes:
    plan.share_origin()
    worker = Worker(
        plan.jobs,
        output.absolute() if output and scheduler else output,
        Path.cwd() if scheduler else None,
    )
    journal = Journal(output, plan.jobs, resume) if output else None
    pool: Pool | None = None
    if scheduler:
        from clsqfit.batch.cluster import Cluster  # Dask is an extra

        pool = Cluster(scheduler, worker)
    finished = Outcomes()

    def items() -> Iterator[Item]:
        for task in plan.tasks():
            keyed = journal.keyed(task) if journal else task
            recalled = journal.recall(keyed) if journal else None
            finished.recalled += recalled is not None
            yield recalled or keyed

    with ExitStack() as stack:
        append = stack.enter_context(journal.appending()) if journal else None
        results = stack.enter_context(closing(outcomes(items(), worker, jobs, pool)))
        for outcome in tracked(results, "Batch", plan.count):
            if outcome.is_unwanted:
                continue
            line = finished.add(outcome)
            if append and outcome.key:
                append(line)
    if not len(finished):
        raise ClsqfitError("`where` leaves out every row of every group", "Check the condition.")
    return finished
