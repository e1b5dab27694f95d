"""Ctrl-C and SIGTERM end the command quietly, with the shell's status of 128 + the signal.

This module is loaded before all others, so it imports next to nothing.
"""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def exit_at_once() -> None:
    """For start-up and shutdown, when there is nothing to clean up."""
    _handle(lambda number, _: os._exit(128 + number))


@contextmanager
def unwinding() -> Iterator[None]:
    """Inside this block a signal unwinds the stack first, so that drafts are removed."""
    statuses: list[int] = []

    def stop(number: int, _: object) -> None:
        statuses.append(128 + number)
        sys.exit(statuses[0])

    _handle(stop)
    try:
        yield
    finally:
        exit_at_once()
        if statuses:  # A library that was being imported may have turned the exit into an error.
            sys.exit(statuses[0])


@contextmanager
def deferred() -> Iterator[None]:
    """Signals wait until the block ends, and in a process that it starts, until `release`.

    Otherwise a new worker could meet one with its parent's handler, or lose it.
    """
    _mask("SIG_BLOCK")
    try:
        yield
    finally:
        release()


def release() -> None:
    _mask("SIG_UNBLOCK")


def _mask(change: str) -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(getattr(signal, change), (signal.SIGINT, signal.SIGTERM))


def _handle(handler: Callable[[int, object], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:  # A shell's background job ignores Ctrl-C.
            signal.signal(number, handler)
