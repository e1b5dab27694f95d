"""Answers found without clsqfit: the textbook formulas, in 250-digit arithmetic."""

from itertools import pairwise
from typing import NamedTuple

import mpmath
import numpy as np
from scipy.interpolate import BSpline

mpmath.mp.dps = 250


class Exact(NamedTuple):
    estimates: np.ndarray
    multipliers: np.ndarray
    spreads: np.ndarray  # standard errors at unit scale
    sse: float


def matrix(terms, x):
    return mpmath.matrix([[term(mpmath.mpf(float(value))) for term in terms] for value in x])


def powers(*exponents):
    return [lambda x, k=k: x**k for k in exponents]


def row(terms, x, order=0):
    return [mpmath.diff(term, mpmath.mpf(x), order, direction=1) for term in terms]


def floats(vector):
    return np.array([float(value) for value in vector])


def kkt(design, y, rows=(), values=(), weights=None, penalty=None):
    """Solve [2(XᵀWX + P) Aᵀ; A 0]·[a; λ] = [2XᵀWy; b], as Gavin writes it."""
    count, size = design.rows, design.cols
    y = mpmath.matrix(np.asarray(y, float).tolist())
    weights = [1] * count if weights is None else weights
    weighted = mpmath.matrix(
        [[weights[i] * design[i, j] for i in range(count)] for j in range(size)]
    )
    system = mpmath.zeros(size + len(rows))
    right = mpmath.zeros(size + len(rows), 1)
    system[:size, :size] = 2 * (
        weighted * design + (0 if penalty is None else mpmath.matrix(penalty))
    )
    right[:size, 0] = 2 * weighted * y
    for i, (entries, value) in enumerate(zip(rows, values, strict=True), size):
        right[i] = value
        for j, entry in enumerate(entries):
            system[i, j] = system[j, i] = entry
    inverse = system**-1
    solution = inverse * right
    residuals = design * solution[:size, 0] - y
    sse = sum(w * r**2 for w, r in zip(weights, residuals, strict=True))
    spreads = [mpmath.sqrt(abs(2 * inverse[j, j])) for j in range(size)]
    return Exact(floats(solution)[:size], floats(solution)[size:], floats(spreads), float(sse))


def splines(low, high, interior, degree=3):
    """SciPy's B-splines, as one function with a column for each."""
    inner = np.linspace(low, high, interior + 2)[1:-1] if np.ndim(interior) == 0 else interior
    knots = np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])
    return BSpline(knots, np.eye(len(knots) - degree - 1), degree)


def curvature(basis):
    """∫ B″B″ᵀ, by Simpson's rule on each piece, which is exact for cubic splines."""
    edges = np.unique(basis.t)
    total = 0
    for low, high in pairwise(edges):
        second = basis([low, (low + high) / 2, high], 2)
        total = total + (high - low) / 6 * second.T @ np.diag([1, 4, 1]) @ second
    return total
