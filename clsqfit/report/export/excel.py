"""The curve as one spreadsheet formula of the cells A2, B2 and so on."""

import math

from clsqfit.errors import ClsqfitError
from clsqfit.language.notation import ATOM, SIGNED, Notation, Written
from clsqfit.language.source import Source
from clsqfit.language.tree import Node
from clsqfit.report.export.formula import arguments, summands
from clsqfit.result.record import Record

_LONGEST = 8192  # characters: Excel's own limit
_FORMS = {
    "log": "LN({0})",
    "log2": "LOG({0},2)",
    "log1p": "LN(1+({0}))",
    "expm1": "(EXP({0})-1)",
    "cbrt": "(SIGN({0})*ABS({0})^(1/3))",
    "floor": "INT({0})",
    "ceil": "(-INT(-({0})))",
}


def cell_of(position: int) -> str:
    letters = ""
    while position >= 0:
        position, letter = position // 26 - 1, position % 26
        letters = chr(ord("A") + letter) + letters
    return letters + "2"


def excel(record: Record, _: Source) -> str:
    formula = "=" + _Excel(record).write(Node("+", tuple(summands(record)))).replace(" ", "")
    if len(formula) > _LONGEST:
        raise ClsqfitError(
            f"the formula has {len(formula):,} characters, over Excel's limit of {_LONGEST:,}",
            "Fit with fewer terms, or tabulate the curve with `predict --grid`.",
        )
    return formula + "\n"


class _Excel(Notation):
    def __init__(self, record: Record) -> None:
        self.cells = {node: cell_of(i) for i, node in enumerate(arguments(record))}

    def combine(self, node: Node, args: list[Written]) -> Written:
        if node.op == "neg":  # a spreadsheet reads -x^2 as (-x)^2
            return Written("-" + self.within(args[0], ATOM), SIGNED)
        return super().combine(node, args)

    def variable(self, node: Node) -> str:
        return self.cells[node]

    def number(self, value: float) -> str:
        return "PI()" if value == math.pi else repr(value).removesuffix(".0").upper()

    def call(self, name: str, args: list[Written]) -> Written:
        if name in _FORMS:
            return Written(_FORMS[name].format(args[0].text))
        return super().call(name.upper(), args)

    def comparison(self, left: Written, sign: str, right: Written) -> Written:
        return Written(f"IF({left.text}{sign.replace('!=', '<>')}{right.text},1,0)")

    def choice(self, test: Written, then: Written, otherwise: Written) -> Written:
        return Written(f"{test.text.removesuffix('1,0)')}{then.text},{otherwise.text})")

    def logic(self, op: str, args: list[Written]) -> Written:
        return Written(f"IF({self.call(op, args).text},1,0)")
