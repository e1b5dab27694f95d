"""The `clsqfit` command."""

import atexit
import gc
import os
import sys
from contextlib import suppress

from clsqfit import interrupts


def main() -> None:
    interrupts.exit_at_once()
    statuses: list[object] = []
    atexit.register(_leave, statuses)  # It runs after whatever a library registers later.
    # OpenBLAS starts a thread for each core when numpy is imported, and those would compete with
    # our own. `threads.blas_for` turns them on for the few steps that gain from them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A virtual machine can take six times as long to supply huge pages as ordinary ones, and a
    # command that runs for a second touches its arrays too few times to gain from them.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    # Imports make many objects and no garbage, so collecting during them is wasted time.
    gc.set_threshold(200_000, 20, 20)
    from clsqfit.cli.app import run

    try:
        run(sys.argv[1:])
    except SystemExit as stop:
        statuses.append(stop.code)
        raise


def _leave(statuses: list[object]) -> None:
    """End the process without taking the interpreter apart, which is 7% of a small fit's time."""
    if statuses and isinstance(statuses[0], int):
        with suppress(AttributeError, OSError, ValueError):  # Python reports such a stream itself.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(statuses[0])


if __name__ == "__main__":
    main()
