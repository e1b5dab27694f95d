"""fourier(): the harmonics of a period."""

import math
from typing import Any

import numpy as np

from clsqfit.arrays import Floats
from clsqfit.language.arithmetic import positive_number, whole_number
from clsqfit.language.calculus import build, times
from clsqfit.language.notation import PRODUCT, bracketed
from clsqfit.language.tree import Node, number
from clsqfit.limits import COEFFICIENTS
from clsqfit.model.families.base import CONSTANT, Family, FamilyCall, Maker, Term
from clsqfit.numerics.waves import sine_and_cosine


class Fourier(Family, frozen=True):
    """The sine and then the cosine of 2πk·v/period, for k = 1..harmonics."""

    harmonics: int
    period: float

    def __post_init__(self) -> None:
        if self.harmonics < 0 or self.period <= 0:
            raise ValueError("a Fourier series needs a count of harmonics and a positive period")

    @staticmethod
    def maker() -> Maker:
        return Maker("fourier", ("harmonics", "period"), _columns)

    @property
    def count(self) -> int:
        return 2 * self.harmonics

    def values(self, v: Any, order: int) -> Floats:
        # Whole periods come off exactly, so the phase of a timestamp keeps all its digits.
        angle = np.fmod(v, self.period) * (math.tau / self.period)
        waves = np.empty((self.harmonics, len(angle)), complex)
        sine_and_cosine(angle, waves[0].imag, waves[0].real)
        # Each harmonic is the product of two near half its own, so errors grow only as log k.
        for k in range(1, self.harmonics):
            np.multiply(waves[k // 2], waves[(k - 1) // 2], out=waves[k])
        if order:
            rates = np.arange(1, self.harmonics + 1) * (math.tau / self.period)
            waves *= 1j**order * rates[:, None] ** order
        return np.stack([waves.imag, waves.real], axis=1).reshape(self.count, len(angle))

    def series(self, v: Node, weights: Floats) -> list[Node]:
        phase = Node("call", (v, number(self.period)), "mod")
        angle = Node("named", (times(number(math.tau / self.period), phase),), "w")
        waves = (
            build("call", times(number(k), angle), name=wave)
            for k in range(1, self.harmonics + 1)
            for wave in ("sin", "cos")
        )
        return [times(number(weight), wave) for weight, wave in zip(weights, waves, strict=True)]

    def stretch(self, v: Floats) -> Floats:
        return v * (math.tau * self.harmonics / self.period)

    @property
    def reach(self) -> float:
        return self.period


def _columns(request: FamilyCall) -> list[Term]:
    example = "fourier(2, period=24)"
    harmonics = whole_number(request.required("harmonics", example), "the number of harmonics")
    COEFFICIENTS.enforce(2 * harmonics + 1, "this basis", request.call.place)
    period = request.required("period", example)
    family = Fourier(harmonics, positive_number(period, "the period"))
    angles = (_angle(k, period, family.period, request.of) for k in range(1, harmonics + 1))
    labels = (f"{wave}({angle})" for angle in angles for wave in ("sin", "cos"))
    return [CONSTANT, *(Term(label, request.of, i, family) for i, label in enumerate(labels))]


def _angle(harmonic: int, period: Node, length: float, of: Node) -> str:
    """The text of one harmonic's angle, as short as it can be written."""
    variable, rate = bracketed(of, PRODUCT), math.tau * harmonic / length
    if abs(rate - round(rate, 3)) < 1e-14 * rate:  # a period such as 4*pi
        return f"{round(rate, 3):g}*{variable}".removeprefix("1*")
    return f"{2 * harmonic}*pi*{variable}" + ("" if length == 1 else f"/{bracketed(period)}")
