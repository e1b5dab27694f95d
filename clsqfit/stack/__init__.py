"""Many small fits of one model at once, for batches.

A small fit spends nearly all its time in Python and little in arithmetic, so a stack does each step
once for thousands of tables. It keeps only the plain cases: those that the rows determine well, and
whose residuals call for no note. Any other table is left to `pipeline.fit_table`.
"""

from clsqfit.job import Job
from clsqfit.language.tree import Node, walk
from clsqfit.model.quantities import derivative_order, is_row_test
from clsqfit.reading.table import HeldTable
from clsqfit.result.vocabulary import is_search, varies
from clsqfit.spec.keys import KEYS, READING, REPORT

FEWEST = 6  # members. Fewer are as quickly fitted one at a time.
_MOST_ROWS = 4096  # of a member. A longer one spends its time in arithmetic.

# Any other key, and so any new one, sends a batch the general way.
_KEYS = {
    *("x", "y", "sigma", "weights", "where", "origin", "order", "range", "basis", "formula"),
    *("start", "constraints", "checks", "values", "absolute_sigma", "errors", "level"),
    *("outlier_alpha", "by"),
    *(name for name, key in KEYS.items() if key.topic in (READING, REPORT)),
}


def suits(table: HeldTable) -> bool:
    return len(table.held) == 1 and 0 < len(table.held[0].lines) <= _MOST_ROWS and not table.faults


def has_own_work(job: Job) -> bool:
    """Whether a value or a check takes longer for each member than `stack.derived` would."""
    spec = job.spec

    def is_slow(node: Node) -> bool:
        is_curve = derivative_order(node) is not None and bool(spec.formula)
        is_scanned = is_search(node) or node.is_call("integral") or varies(node)
        return is_curve or is_scanned or node.is_call("baseline")

    return any(is_slow(node) for tree in (*spec.values, *spec.checks) for node in walk(tree))


def may_stack(job: Job) -> bool:
    spec = job.spec
    is_textbook = spec.errors in (("auto",), ("independent",))
    needs_rows = job.cross_validates or any(map(is_row_test, spec.checks))
    return is_textbook and spec.written.keys() <= _KEYS and not needs_rows
