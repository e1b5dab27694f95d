"""Worker processes for a batch, and the `Pool` interface that they share with a Dask cluster."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from clsqfit import interrupts, progress, threads
from clsqfit.batches.task import Task, Worker
from clsqfit.result.outcome import Outcome

# A call that waits for the outcomes of some tasks. It gives None if their worker died.
Promise: TypeAlias = Callable[[], list[Outcome] | None]

_MOST_ON_WINDOWS = 61  # ProcessPoolExecutor refuses more workers there.


class Pool(Protocol):
    """A place that runs tasks."""

    @property
    def size(self) -> int:
        """How many tasks can run at once."""

    def submit(self, tasks: Sequence[Task]) -> Promise:
        """Start the tasks without waiting for them."""

    def close(self) -> None:
        """Stop whatever is still running."""


class Processes:
    """Worker processes, started at the first task and started anew after one of them dies."""

    def __init__(self, worker: Worker, size: int) -> None:
        self.worker = worker
        self.size = min(size, _MOST_ON_WINDOWS) if sys.platform == "win32" else size
        self._executor: Any = None

    def submit(self, tasks: Sequence[Task]) -> Promise:
        from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
        from multiprocessing import get_context

        if self._executor is None:
            # A fork starts with our imports and caches; elsewhere forking is not safe.
            context = get_context("fork" if sys.platform == "linux" else "spawn")
            self._executor = ProcessPoolExecutor(self.size, context, _start, (self.worker,))
        executor = self._executor
        try:
            with interrupts.deferred():  # This is where workers start.
                future = executor.submit(_run, tasks)
        except BrokenExecutor:
            self.close()
            return lambda: None

        def wait() -> list[Outcome] | None:
            try:
                outcomes: list[Outcome] = future.result()
            except BrokenExecutor:
                if executor is self._executor:
                    self.close()
                return None
            return outcomes

        return wait

    def close(self) -> None:
        if self._executor is not None:
            # On SIGTERM, a worker in the middle of a fit removes its drafts and exits.
            for process in list(self._executor._processes.values()):
                process.terminate()
            self._executor.shutdown(cancel_futures=True)
        self._executor = None


_worker: Worker


def _start(worker: Worker) -> None:
    global _worker
    _worker = worker
    progress.listener.set(None)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_follow_parent, daemon=True).start()
    interrupts.release()


def _follow_parent() -> None:
    """A worker whose parent was killed would otherwise wait for tasks for ever."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _run(tasks: Sequence[Task]) -> list[Outcome]:
    """Run tasks in a worker. SIGTERM unwinds the stack meanwhile, so that drafts are removed."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        with threads.limited_to(1):
            return _worker.run(tasks)
    except SystemExit:
        os._exit(1)  # The executor would catch SystemExit, and go on to the next task.
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
