"""Work spread over threads.

Results come back in the order of the items, so a sum over them has the same bits for any number of
threads. BLAS is held to one thread meanwhile, and work inside a thread is not spread again.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# A factorisation of fewer columns gains little from BLAS's threads, and on a busy machine it can
# wait for them fifty times as long as it works.
_WIDE = 700

_allowed: ContextVar[int | None] = ContextVar("threads", default=None)
_worker = threading.local()


@cache
def core_count() -> int:
    """The cores that this process may use, given its affinity and its container's CPU quota."""
    if hasattr(os, "sched_getaffinity") and (count := len(os.sched_getaffinity(0))) <= 2:
        return count  # A quota could spare one thread at most, which is not worth the import.
    from loky import cpu_count  # A small fit never asks.

    return int(cpu_count())


def thread_count() -> int:
    """How many threads new work may use. Inside work that is already spread, that is one."""
    return 1 if hasattr(_worker, "busy") else _allowed.get() or core_count()


@contextmanager
def limited_to(count: int | None) -> Iterator[None]:
    """Allow this many threads inside the block. None allows one for each core."""
    token = _allowed.set(count)
    try:
        yield
    finally:
        _allowed.reset(token)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _blas_threads(count: int) -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = _blas().limit(limits=count, user_api="blas")
    return limit


def blas_for(width: int) -> AbstractContextManager[object]:
    """BLAS's own threads for one factorisation that is wide enough to use them."""
    return _blas_threads(thread_count()) if width >= _WIDE and thread_count() > 1 else nullcontext()


def plain_blas(width: int) -> AbstractContextManager[object]:
    """One thread again, inside `blas_for`, for many short products.

    The threads would wait for each other at each one, and on a busy machine they wait long.
    """
    return _blas_threads(1) if width >= _WIDE and thread_count() > 1 else nullcontext()


def ordered_map(function: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
    """`map` on threads. It reads only a few items ahead, so memory stays bounded."""
    items = iter(items)
    head = list(islice(items, 2))
    count = thread_count() if len(head) > 1 else 1
    items = chain(iter(head), items)
    keep_freed_memory()
    del head  # Otherwise the first two items, which may be large, would be held to the end.
    return map(function, items) if count == 1 else _threaded_map(function, items, count)


@cache
def keep_freed_memory() -> None:
    """Stop glibc from returning each step's arrays to the system, only to fault them in again.

    Its malloc keeps freed blocks up to the size of the largest that it has freed so far, to a limit
    of 32 MiB. Freeing one block just under that limit raises the threshold, and costs no memory
    because the block's pages are never touched.
    """
    bytes(31 * 2**20)


def _threaded_map(
    function: Callable[[Item], Answer], items: Iterator[Item], count: int
) -> Iterator[Answer]:
    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(count, initializer=setattr, initargs=(_worker, "busy", True))
    pending: deque[Future[Answer]] = deque()
    with _blas_threads(1):
        try:
            for item in items:
                # The context carries numpy's error state into the thread.
                pending.append(pool.submit(copy_context().run, function, item))
                if len(pending) > 2 * count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
