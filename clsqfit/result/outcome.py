"""One fit of a batch, reduced to what the batch reports."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from clsqfit.arrays import Floats
from clsqfit.result.schema import CheckResult

JOURNAL = "journal.jsonl"  # the file of a batch's folder that holds its outcomes


class Outcome(Struct, frozen=True, omit_defaults=True, gc=False):
    """The verdict and figures of one file, group and y, or the error that stopped its fit."""

    file: str
    group: str | None
    y: str | None
    status: Literal["ok", "failed", "error"]
    error: str = ""
    error_line: int | None = None
    checks: list[CheckResult] = []
    notes: list[str] = []
    figures: dict[str, int | float | str | None] = {}  # statistics and choices
    coefficients: dict[str, tuple[float | None, float | None]] = {}  # with their errors
    values: list[str] = []  # which of those are values
    folder: str | None = None
    x_label: str | None = None
    extent: tuple[float, float] | None = None  # of x, if the keepsake is a curve of x alone
    keepsake: bytes = b""  # enough of the fit to draw it, or to take it as a later batch's baseline
    key: str = ""  # a digest of all that the fit depends on
    digests: dict[str, bytes] = {}  # of each file that was written to its folder, by name
    is_recalled: bool = False  # taken from an earlier run by --resume
    is_unwanted: bool = False  # a group that `where` leaves out, which gets no record


Heights: TypeAlias = Callable[[Outcome, Floats], Floats]  # of a kept curve, at some x


class Series(Struct, frozen=True):
    """Consecutive outcomes that differ only in their names and numbers, which are held as columns.

    Thousands of them then cost little more than their numbers do.
    """

    first: Outcome
    files: Sequence[str]
    groups: Sequence[str | None]
    figures: dict[str, Sequence[Any]]
    coefficients: dict[str, tuple[Sequence[float], Sequence[float]]]  # with their errors
    subjects: Sequence[Sequence[float]]  # for each outcome, the value in each of its checks

    def __iter__(self) -> Iterator[Outcome]:
        for i, (file, group) in enumerate(zip(self.files, self.groups, strict=True)):
            yield replace(
                self.first,
                file=file,
                group=group,
                checks=[
                    replace(check, value=value)
                    for check, value in zip(self.first.checks, self.subjects[i], strict=True)
                ],
                figures={name: column[i] for name, column in self.figures.items()},
                coefficients={name: (a[i], e[i]) for name, (a, e) in self.coefficients.items()},
            )


class Outcomes:
    """The outcomes of a batch in order, held encoded, which takes a fraction of the memory."""

    def __init__(self) -> None:
        self._kept: list[bytes | Series] = []
        self.statuses: Counter[str] = Counter()
        # These two are sets that keep their order, so only their keys matter.
        self.figure_names: dict[str, object] = {}
        self.coefficient_names: dict[str, object] = {}
        self.value_names: set[str] = set()
        self.notes: dict[str, tuple[str, int]] = {}  # the first file with each, and how many had it
        self.folders: set[str] = set()
        self.recalled = 0

    def add(self, item: Outcome | Series) -> None:
        """Count the outcomes and keep them."""
        outcome, size = (item.first, len(item.files)) if isinstance(item, Series) else (item, 1)
        self.recalled += outcome.is_recalled
        self._kept.append(item if isinstance(item, Series) else msgspec.msgpack.encode(item))
        self.statuses[outcome.status] += size
        self.figure_names.update(outcome.figures)
        self.coefficient_names.update(outcome.coefficients)
        self.value_names.update(outcome.values)
        if outcome.folder:
            self.folders.add(outcome.folder)
        for text in outcome.notes:
            file, count = self.notes.get(text, (outcome.file, 0))
            self.notes[text] = file, count + size

    def leading_names(self, most: int) -> list[str]:
        """Of the coefficients and values. If they are too many, the values come first."""
        names = list(self.coefficient_names)
        if len(names) > most:
            names.sort(key=lambda name: name not in self.value_names)
        return names[:most]

    def __len__(self) -> int:
        return self.statuses.total()

    def __iter__(self) -> Iterator[Outcome]:
        for item in self.items():
            yield from item if isinstance(item, Series) else [item]

    def items(self) -> Iterator[Outcome | Series]:
        decode = msgspec.msgpack.Decoder(Outcome).decode
        return (each if isinstance(each, Series) else decode(each) for each in self._kept)
