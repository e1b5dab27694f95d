"""Which rows each fold holds out, and the triangles of those left to train on."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from clsqfit.arrays import Bools, Ints
from clsqfit.errors import ClsqfitError, Place
from clsqfit.numerics.sorting import stable_order
from clsqfit.rows.rows import Rows
from clsqfit.solver.triangle import Triangle, merge
from clsqfit.spec.keys import Spec

ALWAYS_TRAINED = -1
_DEFAULT_FOLDS = 10
_RULES: dict[str, Literal["loo", "gcv", "reml"]] = {"loo": "loo", "gcv": "gcv", "reml": "reml"}
_RUN = 5  # times the errors' memory: in such a run, few rows are near one that is trained on


class Folds(NamedTuple):
    """How the rows are divided."""

    kind: int | Literal["loo", "gcv", "reml"]  # a count, or a rule that needs no labels
    split: str | None = None
    labels: Ints | None = None  # each row's fold

    def training(self, fold: int) -> Bools:
        assert self.labels is not None
        return np.asarray(self.labels < fold if self.split == "forward" else self.labels != fold)

    def training_sets(self, held_out: dict[int, Triangle]) -> Iterator[Triangle]:
        """For each fold in order, the triangle of its training rows."""
        base = [part for label, part in held_out.items() if label == ALWAYS_TRAINED]
        folds = [part for label, part in held_out.items() if label != ALWAYS_TRAINED]
        if self.split != "forward":
            yield from _all_but_each(folds, base)
            return
        for fold in folds:
            yield base[0]
            base = [merge([base[0], fold])]


def _all_but_each(folds: Sequence[Triangle], outside: list[Triangle]) -> Iterator[Triangle]:
    """By halves, so that k folds take k·log k merges and not k²."""
    if len(folds) == 1:
        yield merge(outside)
        return
    left, right = folds[: len(folds) // 2], folds[len(folds) // 2 :]
    yield from _all_but_each(left, [merge([*outside, *right])])
    yield from _all_but_each(right, [merge([*outside, *left])])


def make_folds(spec: Spec, rows: Rows) -> Folds:
    given, split, place = spec.cv_folds, spec.cv_split, Place(rows.location)
    if spec.cv_group is not None:
        if len(rows.groups) < 2:
            raise spec.cv_group.error("this column has one value, so one fold", "Choose another.")
        if split is not None or given not in (None, len(rows.groups)):
            raise spec.cv_group.error(
                f"the group already makes {len(rows.groups)} folds",
                "Drop `folds` and `split`, or the group.",
            )
        return Folds(len(rows.groups), "group", rows.gather(lambda block: block.groups))
    spare = rows.count - (split == "forward")
    if spare < 2 or (isinstance(given, int) and given > spare):
        raise ClsqfitError(
            f"{rows.count} rows are too few for {given or 'any'} folds",
            "Use fewer folds, --cv loo, or more data.",
            place,
        )
    if given in _RULES:
        if split == "forward":
            raise ClsqfitError(f"{given} cannot train on the past only", "Give a count of folds.")
        return Folds(_RULES[str(given)])
    count = int(given or min(_DEFAULT_FOLDS, spare))
    return Folds(count, split or "random", _labels(rows, count, split or "random", spec.cv_seed))


def runs_of(rows: Rows, count: int, memory: float) -> Folds:
    """Folds for serial errors: runs of neighbours, dealt to the folds in turn.

    Half a run at either end is always trained on, so that no fold is a test of extrapolation.
    """
    runs = max(count, int(rows.count / (_RUN * max(memory, 1))) - 1)
    places = np.floor((np.arange(rows.count) + 0.5) * (runs + 1) / rows.count - 0.5).astype(np.intp)
    labels = np.where((places < 0) | (places >= runs), ALWAYS_TRAINED, places % count)
    return Folds(count, "runs", _in_order(rows, labels))


def _labels(rows: Rows, count: int, split: str, seed: int) -> Ints:
    folds = np.arange(count, dtype=np.min_scalar_type(-count - 1))
    if split == "forward":
        sizes = np.full(count, rows.count // (count + 1))
    else:
        sizes = rows.count // count + (folds < rows.count % count)
    first = np.full(rows.count - sizes.sum(), ALWAYS_TRAINED, folds.dtype)
    labels: Ints = np.concatenate([first, np.repeat(folds, sizes)])
    if split == "random":
        # The legacy generator's stream is frozen, so a seed gives the same folds in any release.
        np.random.RandomState(seed % 2**32).shuffle(labels)
        return labels
    return _in_order(rows, labels)


def _in_order(rows: Rows, labels: Ints) -> Ints:
    """The labels dealt to the rows in their order, or else in that of the file."""
    if order := rows.order:
        labels[stable_order(rows.gather(lambda block: block.inputs[order]))] = labels.copy()
    return labels
