"""What every source of data offers: named columns, read once, a chunk of rows at a time."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from clsqfit.arrays import Bools, Floats, Ints
from clsqfit.errors import ClsqfitError, Place, listing

# An ordinal is `row` or `block`: a column that the source does not hold, placed after its own.
Kind: TypeAlias = Literal["number", "date", "text", "empty", "ordinal"]
# Bad cells, each with the position of its column.
Faults: TypeAlias = list[tuple[int, ClsqfitError]]


class ReadOptions(NamedTuple):
    """The user's overrides of what is otherwise found from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    missing: tuple[str, ...] = ()
    date_format: str | None = None
    sheet: str | None = None
    comments: bool | None = None
    transpose: bool = False
    strip: str = ""


class Chunk(NamedTuple):
    """Consecutive rows. Both mappings are keyed by the column's 0-based position."""

    lines: Ints
    # float64 with NaN for a missing cell. Dates are datetime64[us], and times alone
    # timedelta64[us], with NaT.
    values: dict[int, NDArray[Any]]
    # Objects: each cell's text without its quotes and outer spaces, "" for an empty cell.
    texts: dict[int, NDArray[Any]]
    # The array of which the `values` are the rows, if they were parsed into one and are all finite.
    # A step on a wide table then takes one call, and not one for each column.
    matrix: Floats | None = None

    def numbers(self, positions: list[int]) -> Floats:
        """These columns of numbers, as the rows of one array."""
        if self.matrix is not None and list(self.values) == positions:
            return self.matrix
        shape = len(positions), len(self.lines)
        return np.array([self.values[at] for at in positions]).reshape(shape)

    def lacking(self, positions: list[int]) -> Bools:
        """The rows that lack a value in any of these columns."""
        found = np.zeros(len(self.lines), bool)
        if self.matrix is None:
            for at in positions:
                found |= np.isnan(self.values[at])
        return found

    def only(self, keep: Bools) -> "Chunk":
        """The rows for which `keep` is true."""
        if keep.all():
            return self
        values, texts = ({at: each[keep] for at, each in part.items()} for part in self[1:3])
        return Chunk(self.lines[keep], values, texts)


class Table(ABC):
    """A table whose header is known and whose rows are still to be read."""

    location: str  # what messages call it: the path as typed, "standard input" or "data"
    names: tuple[str, ...]  # "" for a column with no name
    kinds: tuple[Kind, ...]  # judged from the first rows
    notes: list[str]  # how it was read, where that was not plain; whole once `chunks` has ended
    markers: frozenset[str] = frozenset()  # what --missing declares
    breaks: Sequence[int] = ()  # the lines that part blocks, in order, as far as has been read

    @abstractmethod
    def chunks(
        self, values: Sequence[int], texts: Sequence[int] = (), faults: Faults | None = None
    ) -> Iterator[Chunk]:
        """Every row, in order, with these columns as values and those as text. Call it once.

        A bad cell is an error. Given `faults`, a file lists it there and reads it as missing.
        """

    @property
    def width(self) -> int:
        """How many columns the source itself holds."""
        return len(self.kinds) - self.kinds.count("ordinal")

    def find(self, name: str) -> int | None:
        """The column so named: exactly, else ignoring case and outer spaces."""
        if not name.strip():
            return None
        alike = self._by_folded_name.get(folded(name), [])
        found = [at for at in alike if self.names[at] == name] or alike
        if len(found) > 1:
            raise ClsqfitError(
                f"the name '{name}' is shared by columns {listing(at + 1 for at in found)}",
                f"Choose the column by its position, such as {found[-1] + 1}, or rename it.",
                Place(self.location),
            )
        return found[0] if found else None

    @cached_property
    def _by_folded_name(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            places.setdefault(folded(name), []).append(at)
        return places


class HeldTable(Table):
    """Rows in memory, which can be read many times and sent to a worker."""

    def __init__(
        self, like: Table, kinds: tuple[Kind, ...], held: list[Chunk], faults: Faults | None = None
    ) -> None:
        self.location, self.names, self.notes = like.location, like.names, like.notes
        self.markers, self.kinds, self.held, self.faults = like.markers, kinds, held, faults

    def chunks(
        self, values: Sequence[int], texts: Sequence[int] = (), faults: Faults | None = None
    ) -> Iterator[Chunk]:
        if found := [error for at, error in self.faults or () if at in values]:
            raise found[0]
        return iter(self.held)


@lru_cache(maxsize=2**14)
def folded(name: str) -> str:
    """A name without what the eye passes over: case, spacing, and how an accent is stored."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def column_title(names: Sequence[str], position: int) -> str:
    """What a message calls a column."""
    return f"column '{names[position]}'" if names[position] else f"column {position + 1}"
