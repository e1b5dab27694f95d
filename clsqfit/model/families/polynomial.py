"""poly() and chebyshev(), and the Chebyshev form in which powers are fitted."""

from typing import Any

import numpy as np

from clsqfit.arrays import Floats
from clsqfit.language.arithmetic import whole_number
from clsqfit.language.calculus import build, minus, power, times
from clsqfit.language.notation import write
from clsqfit.language.tree import ONE, Node, number
from clsqfit.limits import COEFFICIENTS
from clsqfit.model.families.base import (
    CONSTANT,
    Centred,
    Family,
    FamilyCall,
    Maker,
    Term,
    horner,
    shifted,
)
from clsqfit.numerics.doubledouble import as_precise_as

# A series is exported in powers, which is shorter, unless its brackets would nest deeper than this
# or the powers would cancel by more than this factor, and so lose three digits.
_LONGEST_NESTING = 30
_CANCELLATION = 1e3
_LOW_DEGREE = 16  # the points of a single panel of a scan show all of such a polynomial


class Chebyshev(Family, frozen=True):
    """v^lowest · T_k((v − center) / scale) for k = 0..degree."""

    degree: int
    center: float
    scale: float
    lowest: int = 0

    is_rational = True

    def __post_init__(self) -> None:
        if self.degree < 0 or self.lowest < 0 or self.scale <= 0:
            raise ValueError("a polynomial needs powers of 0 or more, and a positive scale")

    @staticmethod
    def maker() -> Maker:
        return Maker("chebyshev", ("degree",), _chebyshev)

    @property
    def count(self) -> int:
        return self.degree + 1

    def values(self, v: Any, order: int) -> Any:
        # T_{k+1} = 2t·T_k − T_{k−1}, differentiated j times, takes in the rows of order j − 1.
        t = (v - self.center) / self.scale
        twice, below, factor = t + t, None, 1.0
        for j in range(order + 1):
            rows = as_precise_as(v, np.empty((self.degree + 1, len(v))))
            rows[0] = factor * v ** (self.lowest - j) if j < self.lowest else factor
            factor *= self.lowest - j
            for k in range(self.degree):
                row = (twice if k else t) * rows[k]
                if k:
                    row -= rows[k - 1]
                if below is not None:
                    row = row + below[k] * (2.0 * j if k else 1.0 * j) / self.scale
                rows[k + 1] = row
            below = rows
        return rows

    def series(self, v: Node, weights: Floats) -> list[Node]:
        t = Node("named", (self._scaled(v),), "t")
        factor = power(v, number(self.lowest))
        if self.degree <= _LONGEST_NESTING:
            in_powers = weights @ Powers(self.degree, 0.0, 1.0).expansion(None)
            if np.abs(in_powers).sum() <= _CANCELLATION * np.abs(weights).sum():
                return [times(factor, horner(t, in_powers))]
        terms, two = [ONE, t], number(2)
        for k in range(2, self.degree + 1):  # by doubling, so that formulas stay short
            low, high = terms[k // 2], terms[(k + 1) // 2]
            product = power(low, two) if low is high else times(low, high)
            terms.append(Node("named", (minus(times(two, product), terms[k % 2]),), "T"))
        return [
            times(number(w), times(factor, term)) for w, term in zip(weights, terms, strict=True)
        ]

    def legend(self, v: str) -> str | None:
        low, high = self.center - self.scale, self.center + self.scale
        return f"T1({v}), … are Chebyshev's polynomials over [{low:.10g}, {high:.10g}]."

    @property
    def reach(self) -> float:
        return self.scale

    def stretch(self, v: Floats) -> Floats | None:
        if self.degree <= _LOW_DEGREE:
            return None
        return self.degree * np.arcsin(np.clip((v - self.center) / self.scale, -1, 1))

    def _scaled(self, v: Node) -> Node:
        return build("/", shifted(v, self.center), number(self.scale))


class Powers(Chebyshev, frozen=True):
    """The same functions, standing in for the powers v^lowest..v^(lowest + degree)."""

    @staticmethod
    def maker() -> Maker:
        return Maker("poly", ("degree",), _poly)

    def legend(self, v: str) -> None:
        return None

    def reported_series(self, v: Node, weights: Floats) -> list[Node]:
        return [times(number(w), power(v, number(k))) for k, w in enumerate(weights, self.lowest)]

    def centred(self, v: Node, t: Node) -> Centred:
        factor = power(v, number(self.lowest))
        terms = [times(factor, power(t, number(k))) for k in range(self.count)]
        return Centred(self._scaled(v), terms, Powers(self.degree, 0.0, 1.0, self.lowest))

    def expansion(self, arithmetic: object) -> Any:
        """Row k holds the coefficients of those powers in function k."""
        rows = as_precise_as(arithmetic, np.zeros((self.degree + 1, self.degree + 1)))
        rows[0, 0] = 1.0
        raised = np.arange(-1, self.degree)  # Multiplying by v moves each power up by one.
        for k in range(self.degree):
            row = (rows[k][raised] - rows[k] * self.center) / self.scale
            rows[k + 1] = row + row - rows[k - 1] if k else row
        return rows


def _degree(request: FamilyCall) -> int:
    given = request.required("degree", f"{request.call.name}(3)")
    degree = whole_number(given, "the degree")
    COEFFICIENTS.enforce(degree + 1, "this basis", request.call.place)
    return degree


def _poly(request: FamilyCall) -> list[Term]:
    of, powers = request.of, range(1, _degree(request) + 1)
    return [CONSTANT, *(Term(write(power(of, number(k))), of, k) for k in powers)]


def _chebyshev(request: FamilyCall) -> list[Term]:
    degree, (low, high) = _degree(request), request.range()
    family, of = Chebyshev(degree, (low + high) / 2, (high - low) / 2), request.of
    return [CONSTANT, *(Term(f"T{k}({write(of)})", of, k, family) for k in range(1, degree + 1))]
