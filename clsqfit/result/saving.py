"""A record to fit.json and back. Only here does the schema meet the code behind it."""

import math
from json import detect_encoding
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from clsqfit.arrays import Floats
from clsqfit.errors import ClsqfitError, Place
from clsqfit.language.arithmetic import checked
from clsqfit.language.notation import Notation
from clsqfit.language.parser import parse
from clsqfit.language.source import Source
from clsqfit.language.tree import Node, X, is_variable, parameter, rewrite
from clsqfit.model.basis import Basis
from clsqfit.model.block import Block
from clsqfit.model.families import SavedFamily
from clsqfit.model.formula import Formula
from clsqfit.model.formula_block import FormulaBlock
from clsqfit.model.terms import Coefficient
from clsqfit.numerics.dual_factor import DualFactor, dual_factor
from clsqfit.result.curve import Curve, Neighbour
from clsqfit.result.record import Record
from clsqfit.result.region import Region
from clsqfit.result.schema import (
    FORMAT,
    Document,
    Group,
    SavedBasis,
    SavedBlock,
    SavedCoefficient,
    SavedCurve,
    SavedDual,
    SavedFormula,
    SavedNeighbour,
    SavedRegion,
    defined,
)

_REMEDY = "Give the fit.json that `clsqfit fit -o DIR` writes."
# The fields that `Curve` and `SavedCurve` hold alike.
_SHARED = (
    *("scale", "scatter", "typical_sigma", "level", "range", "extent", "inputs"),
    *("scatter_dof", "shape", "largest_error", "inverts_band", "noise"),
)


class _Version(msgspec.Struct):
    format: int


def to_json(record: Record) -> bytes:
    """Indented for reading, but with each array of the curve on one line."""
    fields = {name: getattr(record, name) for name in Document.__struct_fields__[:-2]}
    head = msgspec.json.format(msgspec.json.encode(fields), indent=2).removesuffix(b"\n}")
    groups = b",".join(
        b"\n    " + msgspec.json.encode(replace(each, curve=_saved_curve(each.curve, None)))
        for each in record.groups
    )
    lines = b",\n".join(
        b'    "%s": %s' % (name.encode(), msgspec.json.encode(value))
        for name, value in asdict(_saved_curve(record.curve, record.unconstrained)).items()
    )
    return b'%s,\n  "groups": [%s],\n  "curve": {\n%s\n  }\n}\n' % (head, groups, lines)


def load_record(path: str | PathLike[str]) -> Record:
    file = Path(path, "fit.json") if Path(path).is_dir() else Path(path)
    place = Place(str(file))
    try:
        raw = file.read_bytes()
        text = raw.decode(detect_encoding(raw))  # PowerShell redirects output as UTF-16.
        version = msgspec.json.decode(text, type=_Version).format
    except OSError as error:
        raise ClsqfitError(f"the fit cannot be read: {error.strerror}", _REMEDY, place) from None
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ClsqfitError(f"this is not a saved fit: {error}", _REMEDY, place) from None
    if version > FORMAT:
        cause = f"this fit is in format {version}, and this clsqfit reads up to {FORMAT}"
        raise ClsqfitError(cause, "Upgrade clsqfit.", place)
    try:
        return _record(msgspec.json.decode(text, type=Document[SavedCurve]))
    except (ValueError, msgspec.DecodeError, ClsqfitError) as error:
        reason = error.cause if isinstance(error, ClsqfitError) else error
        cause = f"this saved fit is damaged: {reason}"
        raise ClsqfitError(cause, "Restore it from a copy, or fit it again.", place) from None


def _saved_curve(curve: Curve, unconstrained: Curve | None) -> SavedCurve:
    root: Any = curve.factor
    dual = None
    if isinstance(root, DualFactor):
        root, dual = root.seen, SavedDual(root.span.tolist(), root.deviations.tolist())
    return SavedCurve(
        basis=saved_basis(curve.basis),
        z=curve.z.tolist(),
        root=root.tolist(),
        dual=dual,
        dof=defined(curve.dof),
        region=_saved_region(curve.region) if curve.region else None,
        neighbours=[
            SavedNeighbour(saved_basis(n.basis), n.z.tolist(), n.shift.tolist(), n.factor.tolist())
            for n in curve.neighbours
        ],
        unconstrained_z=unconstrained.z.tolist() if unconstrained else None,
        **{name: getattr(curve, name) for name in _SHARED},
    )


def _saved_region(region: Region) -> SavedRegion:
    arrays = region.centre, region.pull, region.rows, region.values
    centre, pull, rows, values = (each.tolist() for each in arrays)
    return SavedRegion(centre, pull, rows, values, region.limits)


def saved_basis(basis: Basis) -> SavedBasis:
    return SavedBasis(
        tuple(SavedCoefficient(c.name, c.term, c.family, c.parts) for c in basis.coefficients),
        basis.kept,
        tuple(
            SavedBlock(b.of, b.positions, msgspec.to_builtins(b.family), b.members)
            for b in basis.blocks
            if b is not basis.formula
        ),
        basis.constant,
        _saved_formula(basis.formula) if basis.formula else None,
    )


def _saved_formula(block: FormulaBlock) -> SavedFormula:
    names = (each.name for each in block.formula.parameters)
    return SavedFormula(
        _Quoting().write(block.formula.tree), dict(zip(names, block.point, strict=True))
    )


class _Quoting(Notation):
    def variable(self, node: Node) -> str:
        return "x" if node == X else 'col("{}")'.format(node.name.replace('"', '""'))


def _formula_block(saved: SavedFormula, first: int) -> FormulaBlock:
    def meaning(node: Node) -> Node:
        return parameter(node.name) if node.op == "name" and node.name in saved.parameters else node

    tree = rewrite(checked(parse(Source(saved.of))), is_variable, meaning)
    formula = Formula(tree, tuple(map(parameter, saved.parameters)))
    positions = tuple(range(first, first + len(saved.parameters) + 1))
    return FormulaBlock("", positions, formula=formula, point=tuple(saved.parameters.values()))


def _record(document: Document[SavedCurve]) -> Record:
    """It raises ValueError where the parts do not agree with one another."""
    data, estimates = document.data, {each.name: each.estimate for each in document.coefficients}
    for formula in (data.x or "x", data.y):
        parse(Source(formula))
    _require(data.origin is None or not np.isnat(np.datetime64(data.origin)), "it has no origin")
    groups = [
        Group(each.label, each.rows, each.sse, _curve(each.curve, estimates, f"[{each.label}]"))
        for each in document.groups
    ]
    curve, unconstrained = groups[0].curve if groups else _curve(document.curve, estimates), None
    if z := document.curve.unconstrained_z:
        _require(len(z) == len(curve.z), "the unconstrained curve does not match its basis")
        _require(len(document.coefficients) == len(curve.coefficients), "a coefficient is extra")
        loose = np.array([each.unconstrained_estimate for each in document.coefficients], float)
        unconstrained = curve.moved_to(np.array(z), loose)
    fields = asdict(replace(document, format=FORMAT, curve=curve, groups=groups))
    return Record(**fields, unconstrained=unconstrained)


def _curve(saved: SavedCurve, estimates: dict[str, float], ending: str = "") -> Curve:
    """In a joint fit, the names of a group's own coefficients have an `ending`."""
    basis = restored_basis(saved.basis)
    own = [estimates.get(c.name + ending, estimates.get(c.name)) for c in basis.coefficients]
    _require(None not in own and len(own) == basis.transform.height, "a coefficient is missing")
    curve = Curve(
        basis=basis,
        z=np.array(saved.z),
        coefficients=np.array(own),
        factor=_factor(saved),
        dof=math.inf if saved.dof is None else saved.dof,
        region=_region(saved.region, np.shape(saved.root)) if saved.region else None,
        neighbours=[_neighbour(each, basis) for each in saved.neighbours],
        **{name: getattr(saved, name) for name in _SHARED},
    )
    _require(len(saved.z) == len(saved.root) == basis.size, "the curve does not match its basis")
    _require(set(basis.inputs) <= curve.extents.keys(), "the curve has an unknown input")
    _require(0 < curve.level < 1 and curve.dof >= 0, "its level or its dof is impossible")
    intervals = [*curve.extents.values(), *filter(None, [curve.range])]
    _require(all(low <= high for low, high in intervals), "a range is the wrong way round")
    _require(len({len(each.factor) for each in curve.neighbours}) < 2, "its neighbours disagree")
    _require((curve.scatter_dof or 0) >= 0, "the dof of its scatter is impossible")
    if shape := curve.shape:
        is_line = len(shape.knots) == len(shape.heights) > 0 and (np.diff(shape.knots) > 0).all()
        _require(bool(is_line) and min(shape.heights) > 0, "the shape of its scatter is impossible")
    return curve


def _factor(saved: SavedCurve) -> Floats:
    root = np.array(saved.root)
    if saved.dual is None:
        return root
    span, deviations = np.array(saved.dual.span), np.array(saved.dual.deviations)
    fits = root.ndim == 2 and span.shape == root.shape and len(deviations) == len(root)
    _require(fits and len(root.T) <= len(root), "its dual form does not match the curve")
    return dual_factor(root, span, deviations)


def _region(saved: SavedRegion, shape: tuple[int, ...]) -> Region:
    """`shape` is that of the curve's factor."""
    _require((len(saved.centre), len(saved.pull)) == shape, "its region does not match the curve")
    rows = np.reshape(saved.rows, (len(saved.values), shape[0]))
    centre, pull, values = map(np.array, (saved.centre, saved.pull, saved.values))
    return Region(centre, pull, rows, values, saved.limits)


def _neighbour(saved: SavedNeighbour, own: Basis) -> Neighbour:
    basis = restored_basis(saved.basis)
    fits = (len(saved.z), len(saved.shift)) == (basis.size, own.size)
    _require(fits and set(basis.inputs) <= set(own.inputs), "a neighbour does not match the curve")
    return Neighbour(basis, np.array(saved.z), np.array(saved.shift), np.array(saved.factor))


def restored_basis(saved: SavedBasis) -> Basis:
    blocks = []
    for each in saved.blocks:
        family = msgspec.convert(each.family, SavedFamily | None)
        _require(
            0 < len(each.members) == len(each.positions)
            and all(0 <= member < (family.count if family else 1) for member in each.members),
            f"the terms of {each.of} do not match their family",
        )
        blocks.append(Block(each.of, each.positions, family, each.members))
    if saved.formula:
        blocks.append(_formula_block(saved.formula, sum(len(each.positions) for each in blocks)))
    columns = range(len(saved.kept) + bool(saved.formula))
    positions = sorted(position for each in blocks for position in each.positions)
    _require(
        positions == list(columns) != []
        and set(saved.constant) <= set(columns)
        and len(set(saved.kept) & set(range(len(saved.coefficients)))) == len(saved.kept),
        "the columns of its basis do not add up",
    )
    coefficients = tuple(
        Coefficient(c.name, c.term, c.family, parts=c.parts) for c in saved.coefficients
    )
    return Basis(coefficients, saved.kept, tuple(blocks), saved.constant)


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
