"""Which tasks are fitted together, in a stack.

The last digits of a stacked fit can depend on its companions. So bundles are cut from the list of
tasks alone, and not by the time or the number of workers.
"""

import os
from collections.abc import Iterator
from contextlib import suppress

from clsqfit.batches.schedule import Item
from clsqfit.batches.task import Task, Worker
from clsqfit.reading.table import HeldTable
from clsqfit.stack import has_own_work, suits

_SMALL_BYTES = 2**17  # of a file, which then has a few thousand rows at most
_FILES = range(16, 129)  # in a bundle: enough to share its cost, and few enough to share the work
_BUNDLES = 8  # at least, if the files allow
_HELD_ROWS = 2**18  # These bound the memory that a bundle of groups takes.
_HELD_TASKS = 2**15


def bundled(items: Iterator[Item], worker: Worker, file_count: int) -> Iterator[Item]:
    """Small files get the number of a bundle, and a worker will read and stack them.

    Groups are already in memory, and would take longer to send than to fit. They are stacked here,
    unless their values or checks are worth sharing among workers.
    """
    size = min(max(file_count // _BUNDLES, _FILES[0]), _FILES[-1])
    are_sent = any(map(has_own_work, worker.jobs))
    waiting: list[Task] = []
    rows = files = groups = 0
    for item in items:
        table = item.source if isinstance(item, Task) else None
        if waiting and (
            not isinstance(table, HeldTable) or rows >= _HELD_ROWS or len(waiting) >= _HELD_TASKS
        ):
            yield from worker.stacked(waiting)
            waiting, rows = [], 0
        if not isinstance(item, Task):
            yield item
        elif isinstance(table, HeldTable) and not are_sent:
            waiting.append(item)
            rows += sum(len(chunk.lines) for chunk in table.held)
        elif isinstance(table, HeldTable) and suits(table):
            yield item._replace(bundle=1 + groups // _FILES[-1])
            groups += 1
        elif isinstance(table, str) and _is_small(table):
            yield item._replace(bundle=1 + files // size)
            files += 1
        else:
            yield item
    yield from worker.stacked(waiting) if waiting else ()


def _is_small(file: str) -> bool:
    with suppress(OSError, ValueError):
        return os.stat(file).st_size <= _SMALL_BYTES  # noqa: PTH116  # Path is slower
    return False
