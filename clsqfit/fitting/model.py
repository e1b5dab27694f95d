"""One model on one set of rows: all that stays the same from fold to fold."""

from collections.abc import Set
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from clsqfit.arrays import EPS, Floats
from clsqfit.data.rows import Rows
from clsqfit.data.sources import open_table
from clsqfit.data.table import ReadOptions
from clsqfit.errors import ClsqfitError, Place
from clsqfit.language.arithmetic import whole_number
from clsqfit.language.tree import Node, X
from clsqfit.model import penalties, subspaces
from clsqfit.model.basis import Basis
from clsqfit.model.conditioning import working_basis
from clsqfit.model.constraints import forced_knots, impose, read_constraint
from clsqfit.model.quantities import Quantities
from clsqfit.model.terms import expand
from clsqfit.solver.plane import Plane, plane_of
from clsqfit.solver.problem import Problem
from clsqfit.solver.relations import Relations
from clsqfit.solver.triangle import Reduced, column_norms
from clsqfit.spec.keys import PENALTIES, Spec


class Model:
    """`spec` has one value for each parameter of the basis, and its terms are bound to columns."""

    def __init__(self, spec: Spec, rows: Rows) -> None:
        self.spec, self.rows = spec, rows
        self.x_range = rows.range_of(X) if rows.x else None
        self.constraints = [read_constraint(rows.clock.dated(tree)) for tree in spec.constraints]
        columns, coefficients = expand(spec.basis, rows, forced_knots(self.constraints))
        kept = subspaces.kept_positions(spec.subspace, coefficients)
        self.basis = working_basis(columns, coefficients, kept, rows)
        self.penalty_kind = penalty_kind(spec)
        self.free = penalties.free_directions(self.basis, spec.free)
        self.imposed = impose(self.constraints, Quantities(self.basis, self.x_range))
        self.sizes, self.noise = _column_scales(self.basis, rows)
        self._usual_plane: Plane | None = None

    @property
    def is_robust(self) -> bool:
        return self.spec.robust != "none"

    @property
    def has_components(self) -> bool:
        return self.spec.subspace is not None and self.spec.subspace.name == "components"

    def why_not_linear(self) -> str | None:
        """What makes the fitted values a nonlinear function of y, if anything does."""
        reasons = {
            "an inequality": any(each.link.sense for each in self.imposed),
            "radius": self.penalty_kind == "radius",
            "components": self.has_components,
            "robust": self.is_robust,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    def problem(
        self, data: Reduced, span: Floats | None, dropped: Set[int] = frozenset()
    ) -> Problem:
        """The problem on these rows, with a strength of zero and without the dropped constraints.

        `span` holds the principal directions, if the model uses them.
        """
        return replace(self.constrained(data, span, dropped), penalty=self._penalty(data))

    def constrained(self, data: Reduced, span: Floats | None, dropped: Set[int]) -> Problem:
        """The same with no penalty."""
        imposed = [each for each in self.imposed if each.constraint not in dropped]
        is_usual, span = span is None and not dropped, self._matrix_span if span is None else span
        width = self.basis.size
        equalities = Relations.joined([i.relations for i in imposed if not i.link.sense], width)
        at_points = [i.relations for i in imposed if i.link.sense and i.interval is None]
        plane = (self._usual_plane if is_usual else None) or plane_of(equalities, self.sizes, span)
        if is_usual:
            self._usual_plane = plane
        return Problem(
            data,
            self.sizes,
            self.noise,
            equalities,
            plane,
            Relations.joined(at_points, width),
            tuple(each.interval for each in imposed if each.interval is not None),
            span,
        )

    def principal_directions(self, data: Reduced) -> Floats | None:
        if not self.has_components:
            return None
        return subspaces.principal_span(self.basis, data, self.free, self._scales(data))

    def leading(self, directions: Floats | None, subspace: Node | None) -> Floats | None:
        """As many of the principal directions as components(k) asks for."""
        if directions is None or subspace is None:
            return None
        free, wanted = (
            self.free.shape[1],
            whole_number(subspace.args[0], "the number of components"),
        )
        if free + wanted > directions.shape[1]:
            raise subspace.error(
                f"these rows have only {directions.shape[1] - free} principal components",
                "Ask for fewer.",
            )
        return directions[:, : free + wanted]

    def shrinkage(self, data: Reduced) -> Floats:
        """The rows of a ridge penalty, over the reported coefficients."""
        return penalties.shrinkage(self.basis, self.free, self._scales(data))

    def _scales(self, data: Reduced) -> Floats:
        if self.spec.scale:
            return penalties.standard_deviations(self.basis, data)
        return np.ones(self.basis.size)

    def _penalty(self, data: Reduced) -> Floats | None:
        if self.penalty_kind == "smooth":
            return self._curvature
        if self.penalty_kind is None:
            return None
        rows: Floats = self.basis.transform.working_rows(self.shrinkage(data))
        return rows

    @cached_property
    def _curvature(self) -> Floats:
        assert self.spec.smooth is not None
        return penalties.curvature(self.basis, self.free, self.rows, self.spec.smooth)

    @cached_property
    def _matrix_span(self) -> Floats | None:
        call = self.spec.subspace
        if call is None or call.name != "matrix":
            return None
        return subspaces.matrix_span(self.basis, _read_matrix(_matrix_path(call)), call)


def penalty_kind(spec: Spec) -> str | None:
    return next((kind for kind in PENALTIES if getattr(spec, kind) is not None), None)


def matrix_files(spec: Spec) -> list[Path]:
    calls = (each.subspace for each in (spec, *dict(spec.models).values()))
    return [_matrix_path(call) for call in calls if call and call.is_call("matrix") and call.args]


def _matrix_path(call: Node) -> Path:
    """The file of matrix("..."): beside the spec, if that is where it was named."""
    source = call.span.source
    return Path(Path(source.origin).parent if source.line else "", call.args[0].name)


def _read_matrix(path: Path) -> Floats:
    with open_table(path, ReadOptions()) as table:
        used = [i for i, kind in enumerate(table.kinds) if kind == "number"]
        if any(table.names):  # a header with a gap in it stands over row labels
            used = [i for i in used if table.names[i]]
        parts = [np.array([chunk.values[i] for i in used]) for chunk in table.chunks(used)]
    if not used or not parts or np.isnan(matrix := np.hstack(parts).T).any():
        raise ClsqfitError("the matrix has gaps", "Give every cell a number.", Place(str(path)))
    return matrix


def _column_scales(basis: Basis, rows: Rows) -> tuple[Floats, Floats]:
    """Each column's typical size and relative rounding error, judged from a sample of rows."""
    sample = rows.sample
    values = np.nan_to_num(basis.design(sample.inputs, len(sample.y)), posinf=0, neginf=0)
    bounds = basis.magnitudes(sample.inputs, len(sample.y))
    largest, roughest = np.abs(values).max(axis=0), bounds.max(axis=0)
    sizes = np.where(largest > 1e-12 * roughest, largest, np.where(roughest > 0, roughest, 1.0))
    for block in basis.blocks:
        if block.family is not None:
            sizes[block.places] = sizes[block.places].max()
    if (weights := sample.root_weights) is not None:
        values, bounds = values * weights[:, None], bounds * weights[:, None]
    norms, errors = column_norms(values), EPS * column_norms(bounds)
    return sizes, np.divide(errors, norms, out=np.zeros(basis.size), where=norms > 0)
