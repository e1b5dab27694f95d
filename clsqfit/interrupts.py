"""Ctrl-C and SIGTERM end the command quietly, with the shell's status of 128 + the signal.

This module is loaded before all others, so it imports next to nothing.
"""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOPS = signal.SIGINT, signal.SIGTERM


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
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def release() -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)


def _handle(handler: Callable[[int, object], None]) -> None:
    for number in _STOPS:
        if signal.getsignal(number) != signal.SIG_IGN:  # A shell's background job ignores Ctrl-C.
            signal.signal(number, handler)
