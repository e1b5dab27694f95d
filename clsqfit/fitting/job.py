"""A spec made ready to be applied to any number of tables."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from msgspec.structs import replace

from clsqfit.data.binding import Binding, View, Wanted, bind
from clsqfit.data.clock import Clock, date_at
from clsqfit.data.rows import Rows
from clsqfit.data.selection import Selection
from clsqfit.data.sources import open_table
from clsqfit.data.table import Chunk, ReadOptions, Table
from clsqfit.fitting import checks
from clsqfit.fitting.candidates import Variant, has_candidates, variants
from clsqfit.fitting.fitted import Fitted
from clsqfit.fitting.model import Model
from clsqfit.language.arithmetic import constant
from clsqfit.language.notation import write
from clsqfit.language.tree import Node, walk
from clsqfit.model.constraints import read_constraint
from clsqfit.model.quantities import derivative_order
from clsqfit.model.terms import argument_names, is_family, unnamed
from clsqfit.result.record import Data, Record
from clsqfit.spec.keys import Spec


class Job:
    def __init__(self, spec: Spec, baseline: Record | None = None) -> None:
        self.spec, self.baseline = spec, baseline
        self.models = dict(spec.models) or {"": spec}
        checks.validate(spec.checks, baseline is not None)
        for model in self.models.values():
            for tree in model.constraints:
                read_constraint(tree)
        wants_error = checks.mentions(spec.checks, "cv_error")
        self.cross_validates = has_candidates(spec) or "cv" in spec.written or wants_error
        views = tuple(View(each.x, each.basis, _needs_x(each)) for each in self.models.values())
        self.wanted = Wanted(views, spec.y, spec.sigma, spec.weights, spec.where, spec.cv_group)
        self.hints = self.wanted.hints()
        self.options = read_options(spec)
        # Coefficients compare with a baseline's only if days count from the same date.
        self.clock = Clock.since(baseline.data.origin if baseline else None, spec.date_format)
        if spec.origin:
            origin = date_at(spec.origin.text, spec.date_format, spec.origin.place())
            self.clock = self.clock._replace(origin=origin)

    def open(self, source: Any, hints: Sequence[str] = ()) -> AbstractContextManager[Table]:
        if isinstance(source, Table):
            return nullcontext(source)
        return open_table(source, self.options, hints or self.hints)

    def fit(self, source: Any, spread: Any = None) -> Fitted:
        with self.open(source) as table:
            selection = self.select(table)
            rows = self.rows(table, selection, selection.read(table))
        return self.fit_rows(rows, selection.binding, spread)

    def select(self, table: Table) -> Selection:
        return Selection(bind(table, self.wanted))

    def rows(self, table: Table, selection: Selection, chunks: Iterable[Chunk]) -> Rows:
        has_dates = bool(selection.dates(table))
        if self.spec.origin and not has_dates:
            raise self.spec.origin.error("there is an origin, but x is not a date", "Remove it.")
        return selection.rows(table, chunks, self.clock if has_dates else Clock())

    @np.errstate(all="ignore")  # what is not finite is found and named, not warned of
    def fit_rows(self, rows: Rows, binding: Binding, spread: Any = None) -> Fitted:
        found: list[Variant] = []
        for (name, model), x, terms in zip(
            self.models.items(), binding.xs, binding.terms, strict=True
        ):
            basis = terms if rows.clock.origin is None else tuple(map(rows.clock.dated, terms))
            bound = replace(model, basis=basis, written=self.spec.written)
            seen = rows.seen_with(x, _range(model, rows.clock))
            found += variants(bound, seen, {"model": name} if self.spec.models else {})
        variant, cv = found[0], None
        spec, setting = variant.spec, (variant.settings or [0.0])[0]
        if self.cross_validates:
            from clsqfit.fitting.search import search  # a plain fit need not load it

            (spec, variant, setting), cv = search(self.spec, found, spread)
        return Fitted(
            Model(spec, variant.rows), setting, _data(variant.rows, binding), cv, self.baseline
        )


def read_options(spec: Spec) -> ReadOptions:
    return ReadOptions(*(getattr(spec, name) for name in ReadOptions._fields))


def _needs_x(spec: Spec) -> bool:
    """Whether something other than a plain term uses x."""
    families = [body for term in spec.basis if is_family(body := unnamed(term))]
    nodes = [node for tree in (*spec.constraints, *spec.checks) for node in walk(tree)]
    curves = [node for node in nodes if derivative_order(node) is not None]
    return (
        any("of" not in argument_names(call) for call in families)
        or any(not node.args or node.args[0].op not in ("keyword", "compare") for node in curves)
        or bool(spec.range)
    )


def _range(spec: Spec, clock: Clock) -> tuple[float, float] | None:
    if not spec.range:
        return None
    low, high = (constant(clock.dated(end)) for end in spec.range)
    if not low < high:
        raise spec.range[0].error("the range is empty", "Put its lower end first.")
    return low, high


def _data(rows: Rows, binding: Binding) -> Data:
    def label(tree: Node) -> str:
        return tree.name if tree.op == "column" else tree.typed or write(tree)

    def formula(tree: Node) -> str:
        return write(tree if tree.op == "column" else rows.clock.dated(tree))

    spread = formula(binding.spread) if binding.spread else None
    return Data(
        file=rows.origin,
        x=formula(rows.x) if rows.x else None,
        y=formula(binding.y),
        x_label=label(rows.x) if rows.x else None,
        y_label=label(binding.y),
        y_extent=rows.extent(binding.y),
        sigma=spread if binding.is_sigma else None,
        weights=None if binding.is_sigma else spread,
        origin=rows.clock.label,
        reading=rows.notes,
    )
