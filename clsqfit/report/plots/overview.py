"""A batch at a glance: its curves together, and each coefficient from fit to fit."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from msgspec.structs import replace

from clsqfit.errors import ClsqfitError
from clsqfit.language.arithmetic import checked, constant
from clsqfit.language.inversion import solved
from clsqfit.language.tree import Node, number, variables, walk
from clsqfit.report.plots import canvas
from clsqfit.report.plots.canvas import BLUE, GREY, VERMILION, label, styled
from clsqfit.result.checks import mentions
from clsqfit.result.outcome import Heights, Outcome, Outcomes
from clsqfit.spec.keys import Spec

_MOST_CURVES = 300  # of each status
_CURVE_POINTS = 64
_MOST_NAMED = 10
_MOST_PANELS = 24
_MOST_BARS = 200
_COLOURS = {"ok": BLUE, "failed": VERMILION}


@styled
def curves_figure(outcomes: Outcomes, spec: Spec, heights: Heights) -> Figure:
    figure = canvas.new_figure(4.6)
    axes = figure.add_subplot()
    steps = {status: math.ceil(total / _MOST_CURVES) for status, total in outcomes.statuses.items()}
    turns = {status: count() for status in steps}
    shown = [e for e in outcomes if e.extent and not next(turns[e.status]) % steps[e.status]]
    shown.sort(key=lambda each: each.status != "ok")
    if not shown:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "No fit is a curve of x alone.", ha="center", transform=axes.transAxes)
        return figure
    origin = shown[0].figures.get("origin")
    shift = canvas.date_axis(axes, origin if isinstance(origin, str) else None)

    def line(each: Outcome) -> np.ndarray:
        low, high = each.extent or (0, 1)
        x = np.linspace(low, high, _CURVE_POINTS)
        return np.column_stack([x + shift, heights(each, x)])

    if len(shown) <= _MOST_NAMED:
        for each, name in zip(shown, _names(shown, shown), strict=True):
            failed = each.status == "failed"
            axes.plot(
                *line(each).T, "--" if failed else "-", label=label(name, 40) + " (failed)" * failed
            )
    else:
        for status, colour in _COLOURS.items():
            if lines := [line(each) for each in shown if each.status == status]:
                alpha = float(np.clip(6 / len(lines) ** 0.7, 0.08, 0.9))
                axes.add_collection(LineCollection(lines, color=colour, linewidth=0.8, alpha=alpha))
                axes.plot([], [], color=colour, label=f"{status} ({outcomes.statuses[status]:,})")
        axes.autoscale()
        failures = [each for each in shown if each.status == "failed"][:_MOST_NAMED]
        for turn, (each, name) in enumerate(zip(failures, _names(failures, shown), strict=True)):
            # Curves that fail often lie together, so each is named at another place along it.
            points = line(each)
            _name(axes, points[int(len(points) * (0.85 - 0.08 * turn))], name)
    responses = {each.y for each in shown}
    axes.set(
        xlabel=label(spec.x_label or shown[0].x_label or "x"),
        ylabel=label(spec.y_label or (str(*responses) if len(responses) == 1 else "y")),
    )
    share = f"{len(shown):,} of {len(outcomes):,} fits" * (len(shown) < len(outcomes))
    axes.set_title(label(": ".join(filter(None, [spec.title, share])), 90))
    canvas.log_axes(axes, spec.x_scale == "log", spec.y_scale == "log")
    canvas.add_legend(figure, axes)
    return figure


def _names(shown: list[Outcome], among: Iterable[Outcome]) -> list[str]:
    """A short name for each fit, from those of file, group and y that differ among the fits."""
    columns = list(map(set, zip(*((each.file, each.group, each.y) for each in among), strict=True)))
    fields = [
        f for f, seen in zip(("file", "group", "y"), columns, strict=True) if len(seen - {None}) > 1
    ]
    if len({Path(file).parent for file in columns[0]}) == 1:
        shown = [replace(each, file=Path(each.file).name) for each in shown]
    return [", ".join(str(getattr(each, f))[-40:] for f in fields or ["file"]) for each in shown]


@styled
def coefficient_figure(outcomes: Outcomes, spec: Spec) -> Figure:
    names = outcomes.leading_names(_MOST_PANELS)
    table, verdicts, failures = np.empty((len(outcomes), 2 * len(names))), [], list[Outcome]()
    for figures, each in zip(table, outcomes, strict=True):
        figures[:] = [part for name in names for part in each.coefficients.get(name, (None, None))]
        verdicts.append(each.status)
        if each.status == "failed" and len(failures) < _MOST_NAMED:
            failures.append(each)
    statuses = np.array(verdicts)
    order = np.arange(1, len(outcomes) + 1)
    failed_names = _names(failures, outcomes) if failures and len(outcomes) > _MOST_NAMED else []
    columns = 1 if len(names) <= 3 else 2
    rows = max(1, math.ceil(len(names) / columns))
    figure = canvas.new_figure(1.2 + 1.4 * rows)
    size = float(np.clip(14 / len(outcomes) ** 0.35, 1, 4.5))
    dots: dict[str, Any] = {"markeredgewidth": 0}
    # The failures are named in one panel: the last that a check speaks of, which puts values first.
    subject = max((i for i, name in enumerate(names) if mentions(spec.checks, name)), default=0)
    for position, name in enumerate(names):
        axes = figure.add_subplot(rows, columns, position + 1, ylabel=label(name, 18))
        values, errors = table[:, 2 * position : 2 * position + 2].T
        if len(outcomes) <= _MOST_BARS:
            low, high = values - errors, values + errors
            axes.vlines(order, low, high, GREY, linewidth=0.8, label="± standard error")
        for status, colour in _COLOURS.items():
            if (chosen := statuses == status).any():
                dots["markersize"] = size if status == "ok" else max(size, 3.5)
                axes.plot(order[chosen], values[chosen], "o", color=colour, label=status, **dots)
        for limit in _limits(spec, name):
            axes.axhline(limit, color=VERMILION, linestyle=":", linewidth=1.2, label="limit")
        if position == subject:
            for row, text in zip(np.flatnonzero(statuses == "failed"), failed_names, strict=False):
                _name(axes, (order[row], values[row]), text, bool(row > len(order) / 2))
        axes.yaxis.set_major_locator(MaxNLocator(4))
        _label_fits(axes, outcomes, is_lowest=position >= len(names) - columns)
    if spec.title:
        figure.suptitle(label(spec.title, 90), size=10)
    canvas.add_legend(figure, *figure.axes)
    return figure


def _limits(spec: Spec, name: str) -> Iterator[float]:
    """Where the checks on this coefficient or value alone, such as abs(gain - 1) < 0.02, turn."""
    own = Node("name", name=name)
    for test in (node for tree in spec.checks for node in walk(tree) if node.op == "compare"):
        for sides in pairwise(test.args):
            side, bound = sorted(sides, key=lambda each: not variables([each]))
            with suppress(ClsqfitError):
                if variables([side]) == [own]:
                    limits = [constant(bound)]
                    if side.is_call("abs"):
                        side, limits = side.args[0], [-limits[0], limits[0]]
                    found = (solved(checked(side), number(limit)) for limit in limits)
                    yield from map(constant, filter(None, found))


def _name(axes: Axes, point: Any, text: str, leftward: bool = True) -> None:
    offset, side = ((-4, 2), "right") if leftward else ((4, 2), "left")
    style: dict[str, Any] = {"size": 7.5, "color": VERMILION, "ha": side, "in_layout": False}
    axes.annotate(label(text, 24), point, offset, textcoords="offset points", **style)


def _label_fits(axes: Axes, outcomes: Outcomes, is_lowest: bool) -> None:
    if len(outcomes) > _MOST_NAMED:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set_xlabel("row of summary.csv" if is_lowest else "")
        return
    names = [label(name, 24) if is_lowest else "" for name in _names(list(outcomes), outcomes)]
    axes.set_xticks(range(1, len(names) + 1), names, rotation=30, ha="right", size=8)
