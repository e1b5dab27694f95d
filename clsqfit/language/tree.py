"""The expression tree, and ways to walk it that no depth of nesting can overflow."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, TypeAlias, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from clsqfit.errors import ClsqfitError, Place
from clsqfit.language.source import NOWHERE, Span

Value = TypeVar("Value")

Op: TypeAlias = Literal[
    "number",
    "text",  # a quoted string, in `name`; in arithmetic it is a date
    "word",  # one that is known to be compared with a column's text
    "name",  # a word, whose meaning depends on where it stands
    "column",  # a name that can only be a column: col("...")
    "parameter",  # a name in a formula that is no column, and so is to be fitted
    "+",  # any number of arguments; a - b is a + neg(b)
    "neg",
    "*",
    "/",
    "^",
    "call",
    "compare",  # `name` holds the signs between the arguments, as in "<= <"
    "and",
    "or",
    "not",
    "if",  # condition, then, else; never typed
    "list",
    "..",
    "keyword",  # name=argument in a call
    "named",  # name: term
    "on",  # relation on [lo, hi]
]


class Node(Struct, frozen=True, cache_hash=True):
    """An operation and its arguments. Trees are immutable, and equal if they say the same."""

    op: Op
    args: tuple["Node", ...] = ()
    name: str = ""
    number: float = 0.0
    span: Span = NOWHERE

    @property
    def typed(self) -> str:
        """The user's own text for this node."""
        return self.span.source.text[self.span.start : self.span.stop]

    def is_call(self, name: str) -> bool:
        return self.op == "call" and self.name == name

    def is_name(self, name: str) -> bool:
        return self.op == "name" and self.name == name

    @property
    def place(self) -> Place:
        return self.span.source.place(self.span.start, self.span.stop)

    def error(self, cause: str, remedy: str = "") -> ClsqfitError:
        return ClsqfitError(cause, remedy, self.place)


def number(value: float, span: Span = NOWHERE) -> Node:
    return Node("number", number=float(value), span=span)


def parameter(name: str, span: Span = NOWHERE) -> Node:
    return Node("parameter", name=name, span=span)


ZERO = number(0)
ONE = number(1)
X = Node("name", name="x")


def walk(root: Node, is_leaf: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Each node once, after its arguments. It does not look inside what `is_leaf` accepts."""
    seen: set[int] = set()
    stack = [(root, False)]
    while stack:
        node, opened = stack.pop()
        if opened:
            yield node
        elif id(node) not in seen:
            seen.add(id(node))
            stack.append((node, True))
            if node.args and not (is_leaf and is_leaf(node)):
                stack.extend([(arg, False) for arg in reversed(node.args)])


def fold(
    root: Node,
    combine: Callable[[Node, list[Value]], Value],
    is_leaf: Callable[[Node], bool] | None = None,
) -> Value:
    """Combine each node with the values of its arguments, from the leaves up."""
    if not root.args:  # A wide table has thousands of terms that are one name each.
        return combine(root, [])
    values: dict[int, Value] = {}
    for node in walk(root, is_leaf):
        args = () if is_leaf and is_leaf(node) else node.args
        values[id(node)] = combine(node, [values[id(arg)] for arg in args])
    return values[id(root)]


def rewrite(root: Node, is_target: Callable[[Node], bool], change: Callable[[Node], Node]) -> Node:
    """The tree with each outermost target changed."""

    def combine(node: Node, args: list[Node]) -> Node:
        if is_target(node):
            return change(node)
        return replace(node, args=tuple(args)) if args else node

    return fold(root, combine, is_target)


def is_variable(node: Node) -> bool:
    return node.op in ("name", "column")


def variables(roots: Iterable[Node]) -> list[Node]:
    """The distinct names and columns in the trees, in order of appearance."""
    nodes = (node for root in roots for node in (walk(root) if root.args else [root]))
    return list(dict.fromkeys(filter(is_variable, nodes)))


def summands(tree: Node) -> Iterator[Node]:
    """Trees that add up to this one, and are not themselves sums."""
    if tree.op == "+":
        yield from (each for arg in tree.args for each in summands(arg))
    elif tree.op == "neg" and tree.args[0].op in ("+", "neg"):
        for each in summands(tree.args[0]):
            yield each.args[0] if each.op == "neg" else Node("neg", (each,), span=each.span)
    else:
        yield tree
