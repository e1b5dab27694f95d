"""What a family of columns is, and what it is made from."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

from msgspec import Struct

from clsqfit.arrays import Floats, Ints
from clsqfit.language.calculus import plus, times
from clsqfit.language.tree import ONE, Node, number


class Family(Struct, frozen=True, tag_field="kind", tag=str.lower):
    """Functions of one variable v. Everything they learned from the data is in their fields.

    A subclass defines `maker`, `count`, `values` and `series`, and overrides what else applies to
    it. Its fields are saved in fit.json, so its `__post_init__` raises ValueError for bad ones.
    """

    # Whether `values` takes a DoubleDouble v, and then gives that many digits.
    is_rational: ClassVar[bool] = False
    # Whether the functions add up to 1, so that together they supply the model's constant.
    sums_to_one: ClassVar[bool] = False
    # Whether each function is a local bump. `smooth` acts on such families alone, if there are any.
    is_local: ClassVar[bool] = False

    @staticmethod
    def maker() -> "Maker":
        """How a spec calls for this family."""
        raise NotImplementedError

    @property
    def count(self) -> int:
        """How many functions there are."""
        raise NotImplementedError

    def values(self, v: Any, order: int) -> Any:
        """The derivatives of that order with respect to v, of shape (count, len(v))."""
        raise NotImplementedError

    def sparse_values(self, v: Any, order: int) -> tuple[Ints | None, Any]:
        """For each v, the few functions that are not zero and their `values`; or None and all."""
        return None, self.values(v, order)

    def series(self, v: Node, weights: Floats) -> list[Node]:
        """Trees that add up to Σ weight · function, for writing in other languages."""
        raise NotImplementedError

    def legend(self, v: str) -> str | None:
        """What its columns' labels leave unsaid."""
        return None

    @property
    def reach(self) -> float:
        """A length in v. Computing the functions is as if v were off by epsilon times this."""
        return 0.0

    @property
    def breaks(self) -> tuple[float, ...]:
        """Values of v at which some derivative jumps."""
        return ()

    @property
    def ends(self) -> tuple[float, ...]:
        """The breaks at which derivatives are taken from one side, and so exist all the same."""
        return ()

    def stretch(self, v: Floats) -> Floats | None:
        """A monotone function of v that changes by about 1 across each feature of the functions.

        A scan puts its points evenly along it. None says that, between the breaks, they are all
        polynomials of low degree.
        """
        return None

    # The rest concerns a family that is fitted in place of the terms that the user typed.

    def expansion(self, arithmetic: object) -> Any:
        """Row k holds function k's coefficients in the typed terms; None if they are the same."""
        return None

    def reported_series(self, v: Node, weights: Floats) -> list[Node]:
        """Trees that add up to Σ weight · typed term."""
        return self.series(v, weights)

    def centred(self, v: Node, t: Node) -> "Centred | None":
        """The typed terms rewritten in a variable t of order one, where that saves digits."""
        return None


class Centred(NamedTuple):
    """Terms in a centred, scaled variable t that span the same curves as a family."""

    definition: Node  # of t, in v
    terms: list[Node]
    family: Family  # one whose `expansion` is in these terms


class Term(NamedTuple):
    """One reported coefficient's term: function `index` of a family, or else of^index."""

    label: str
    of: Node
    index_: int = 1
    family: Family | None = None


CONSTANT = Term("1", ONE)


class Domain(Protocol):
    """What a family may learn from the data."""

    def range_of(self, of: Node) -> tuple[float, float]:
        """Where knots and centres live: the least and greatest values, or the user's range."""

    def envelope(self, of: Node, bits: int = 6) -> tuple[float, float]:
        """Round numbers, of about that many bits of the spread, that enclose the values."""

    def distinct(self, of: Node) -> tuple[float, ...]:
        """The distinct values, in order."""

    def spans_decades(self, of: Node) -> bool:
        """Whether most values are tiny beside the largest."""


class FamilyCall(NamedTuple):
    """A family as the user called it."""

    call: Node
    arguments: Mapping[str, Node]
    of: Node
    domain: Domain
    forced_knots: tuple[float, ...]

    def required(self, name: str, example: str) -> Node:
        """The argument of that name, or an error that shows the example."""
        if name not in self.arguments:
            raise self.call.error(f"{self.call.name}() needs its {name}", f"Write {example}.")
        return self.arguments[name]

    def range(self) -> tuple[float, float]:
        """Where the family's knots or centres live, which must have some length."""
        low, high = self.domain.range_of(self.of)
        if not low < high:
            raise self.call.error(
                f"{self.call.name}() needs a range, but every row has the same value, {low:g}",
                "Check the choice of column, or give --range.",
            )
        return low, high


class Maker(NamedTuple):
    """How a family's name in a spec becomes columns."""

    name: str
    parameters: tuple[str, ...]  # in the order of positional arguments
    columns: Callable[[FamilyCall], list[Term]]
    lists: tuple[str, ...] = ()  # keywords for which a list is one value, and not candidates
    auto: Mapping[str, Callable[[FamilyCall], Floats]] = {}  # the candidates that `auto` stands for


def shifted(v: Node, center: float) -> Node:
    """The tree of v − center."""
    return plus(v, number(-center))


def horner(t: Node, coefficients: Floats) -> Node:
    """The polynomial with these coefficients, lowest power first, in nested form."""
    tree = number(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        tree = plus(number(coefficient), times(t, tree))
    return tree
