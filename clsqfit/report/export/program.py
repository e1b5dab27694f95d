"""The curve as a Python or C function that needs only the language's own mathematics."""

import json
import keyword
import re
from collections.abc import Iterator
from itertools import count
from typing import ClassVar

from clsqfit.language.functions import FUNCTIONS
from clsqfit.language.notation import ATOM, SIGNED, Notation, Written
from clsqfit.language.source import Source
from clsqfit.language.tree import Node, X, variables
from clsqfit.report.export.formula import arguments, meaning, summands
from clsqfit.result.record import Record

_INDENT = "    "


class _Program(Notation):
    """Statements that add up the curve. Users' text appears only quoted, in comments."""

    reserved: ClassVar[frozenset[str]]
    comment: ClassVar[str]
    end: ClassVar[str]  # of a statement

    def __init__(self, record: Record, name: Source) -> None:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name.text) or name.text in self.reserved:
            raise name.error(
                f"'{name.text}' cannot name a function in this language",
                "Use letters, digits and underscores, and no word that the language has taken.",
            )
        self.record, self.name, self.taken = record, name.text, set(self.reserved)
        self.names = {node: self._fresh(node.name, node == X) for node in arguments(record)}
        self.total = self._fresh("total")
        self.definitions: list[str] = []

    @classmethod
    def function(cls, record: Record, name: Source) -> str:
        program = cls(record, name)
        trees = summands(record)
        additions = [line for tree in trees for line in program._additions(tree)]
        unused = [program.names[node] for node in arguments(record) if node not in variables(trees)]
        body = [
            *program.definitions,
            *program.opening(unused),
            *additions,
            f"return {program.total}{cls.end}",
        ]
        return (
            "\n".join(program.wrapped(list(program._comments()), [_INDENT + line for line in body]))
            + "\n"
        )

    def wrapped(self, comments: list[str], body: list[str]) -> list[str]:
        raise NotImplementedError

    def opening(self, unused: list[str]) -> list[str]:
        raise NotImplementedError

    def assignment(self, name: str, value: str) -> str:
        raise NotImplementedError

    def branches(self, test: str, then: list[str], otherwise: list[str]) -> list[str]:
        raise NotImplementedError

    def _comments(self) -> Iterator[str]:
        record = self.record
        yield self.comment.format(
            f"{_quoted(record.data.y_label)}, fitted by clsqfit to {_quoted(record.data.file)}."
        )
        for node, (low, high) in record.curve.extents.items():
            what = _quoted(meaning(record, node))
            extent = f"{low:.15g} to {high:.15g}"
            yield self.comment.format(f"{self.names[node]}: {what}, fitted from {extent}.")

    def _additions(self, tree: Node) -> list[str]:
        if tree.op != "if":
            return [f"{self.total} += {self.write(tree)}{self.end}"]
        test, *sides = tree.args
        then, otherwise = ([_INDENT + line for line in self._additions(side)] for side in sides)
        return self.branches(" < ".join(map(self.write, test.args)), then, otherwise)

    def _fresh(self, wish: str, exact: bool = False) -> str:
        stem = re.sub(r"[^a-z0-9]+", "_", wish.lower()).strip("_")
        stem = stem if stem[:1].isalpha() else "v" + stem
        options = (stem + (f"_{n}" if n > 1 else "") for n in count(1))
        name = next(each for each in options if each not in self.taken and (exact or each != "x"))
        self.taken.add(name)
        return name

    def variable(self, node: Node) -> str:
        return self.names[node]

    def number(self, value: float) -> str:
        return repr(value)

    def definition(self, node: Node, value: Written) -> Written:
        if node not in self.names:
            self.names[node] = self._fresh(node.name)
            self.definitions.append(self.assignment(self.names[node], value.text))
        return Written(self.names[node])

    def power(self, base: Written, exponent: Written) -> Written:
        return self.call("pow", [base, exponent])

    def _sign(self, value: Written) -> Written:
        positive, negative = (self.comparison(value, sign, Written("0.0")) for sign in "><")
        return Written(f"({positive.text} - {negative.text})")


class Python(_Program):
    reserved = frozenset([*keyword.kwlist, "math", "min", "max", "float", "bool"])
    comment, end = "# {}", ""

    def wrapped(self, comments: list[str], body: list[str]) -> list[str]:
        head = f"def {self.name}({', '.join(self.names[node] for node in arguments(self.record))}):"
        return ["import math", "", "", head, *(_INDENT + line for line in comments), *body]

    def opening(self, unused: list[str]) -> list[str]:
        return [f"{self.total} = 0.0"]

    def assignment(self, name: str, value: str) -> str:
        return f"{name} = {value}"

    def branches(self, test: str, then: list[str], otherwise: list[str]) -> list[str]:
        return [f"if {test}:", *then, "else:", *otherwise]

    def call(self, name: str, args: list[Written]) -> Written:
        if name == "sign":
            return self._sign(args[0])
        name = {"abs": "fabs", "mod": "fmod"}.get(name, name)
        return super().call(name if name in ("min", "max") else f"math.{name}", args)

    def logic(self, op: str, args: list[Written]) -> Written:
        return Written("bool" + super().logic(op, args).text)


class C(_Program):
    reserved = frozenset(
        "auto break case char const continue default do double else enum extern float for goto if "  # noqa: SIM905
        "inline int long register restrict return short signed sizeof static struct switch typedef "
        "union unsigned void volatile while asm typeof bool true false alignas alignof constexpr "
        "nullptr static_assert thread_local typeof_unqual linux unix main errno math_errhandling "
        "pow fabs fmod fmin fmax hypot round trunc atan2 gamma nan y0 y1 yn j0 j1 jn".split()
    ) | frozenset(FUNCTIONS)
    comment, end = "/* {} */", ";"

    def wrapped(self, comments: list[str], body: list[str]) -> list[str]:
        parameters = ", ".join(f"double {self.names[node]}" for node in arguments(self.record))
        return [
            "#include <math.h>",
            "",
            *comments,
            f"double {self.name}({parameters})",
            "{",
            *body,
            "}",
        ]

    def opening(self, unused: list[str]) -> list[str]:
        return [f"double {self.total} = 0.0;", *(f"(void){name};" for name in unused)]

    def assignment(self, name: str, value: str) -> str:
        return f"const double {name} = {value};"

    def branches(self, test: str, then: list[str], otherwise: list[str]) -> list[str]:
        return [f"if ({test}) {{", *then, "} else {", *otherwise, "}"]

    def call(self, name: str, args: list[Written]) -> Written:
        if name == "sign":
            return self._sign(args[0])
        if len(args) > 2:
            args = [args[0], self.call(name, args[1:])]
        return super().call("f" + name if name in ("abs", "mod", "min", "max") else name, args)

    def comparison(self, left: Written, sign: str, right: Written) -> Written:
        return Written(f"({super().comparison(left, sign, right).text} ? 1.0 : 0.0)", ATOM)

    def logic(self, op: str, args: list[Written]) -> Written:
        tests = [f"{self.within(arg, SIGNED)} {'==' if op == 'not' else '!='} 0.0" for arg in args]
        return Written(f"({(' && ' if op == 'and' else ' || ').join(tests)} ? 1.0 : 0.0)")


def _quoted(text: str) -> str:
    """In ASCII on one line, with nothing that could open or close a comment, or be a trigraph."""
    return re.sub(r"(?<=\*)/|(?<=/)\*|(?<=\?)\?", lambda m: f"\\u{ord(m[0]):04x}", json.dumps(text))
