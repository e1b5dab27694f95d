"""The factor of a ridge fit's covariance, held in its dual form. In full it could fill the memory.

The rows see a span Q (p × k, orthonormal) of the weighted coefficients, where the factor is some S.
Across it each coefficient keeps the deviation d that the penalty alone gives it. So

    F = [S  diag(d)·C],

for any C whose p − k columns are orthonormal and orthogonal to Q. Here they are the last columns of
the one reflection that takes the first k axes onto Q. If the first k rows of Q are U·diag(σ)·Vᵀ,
that is I − M·diag(1 / (1 + σ))·Mᵀ with M = Q·V + [U; 0]. A product with F then costs O(p·k).
"""

from functools import cached_property
from typing import Any, cast

import numpy as np

from clsqfit.arrays import Floats

_CANCELLED = 0.01  # Where 1 − ‖Qᵢ‖² is below this, the subtraction would lose two digits.


def dual_factor(seen: Floats, span: Floats, deviations: Floats) -> Floats:
    """F, given S, Q and d. It serves wherever an array does."""
    return cast(Floats, DualFactor(seen, span, deviations))


class DualFactor(np.lib.mixins.NDArrayOperatorsMixin):
    """Products and the lengths of rows use the parts. Anything else makes the p × p matrix."""

    def __init__(self, seen: Floats, span: Floats, deviations: Floats) -> None:
        self.seen, self.span, self.deviations = seen, span, deviations
        self.shape, self.size = (len(span),) * 2, len(span) ** 2

    def __len__(self) -> int:
        return len(self.span)

    def __matmul__(self, steps: Floats) -> Floats:
        (mirrors, gains), count = self._reflection, self.span.shape[1]
        across = -(steps[count:].T @ mirrors[count:] * gains) @ mirrors.T
        across[..., count:] += steps[count:].T
        return np.asarray(self.seen @ steps[:count] + (across * self.deviations).T)

    def __rmatmul__(self, rows: Floats) -> Floats:
        (mirrors, gains), count = self._reflection, self.span.shape[1]
        scaled = rows * self.deviations
        across = scaled[..., count:] - (scaled @ mirrors * gains) @ mirrors[count:].T
        return np.concatenate([rows @ self.seen, across], axis=-1)

    @cached_property
    def row_norms(self) -> Floats:
        across = 1 - np.einsum("ij,ij->i", self.span, self.span)
        if len(close := np.flatnonzero(across < _CANCELLED)):
            across[close] = np.sum(self._complement(close) ** 2, axis=1)
        seen = np.linalg.norm(self.seen, axis=1)
        return np.asarray(np.hypot(seen, self.deviations * np.sqrt(across)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self._whole.copy() if copy else self._whole

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keys: Any) -> Any:
        if ufunc is np.matmul and not keys and inputs[0] is not self:
            return self.__rmatmul__(inputs[0])
        wholes = (self._whole if each is self else each for each in inputs)
        return getattr(ufunc, method)(*wholes, **keys)

    def __getitem__(self, index: Any) -> Any:
        return self._whole[index]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._whole, name)

    @cached_property
    def _whole(self) -> Floats:
        across = self._complement(np.arange(len(self)))
        across *= self.deviations[:, None]
        return np.hstack([self.seen, across])

    @cached_property
    def _reflection(self) -> tuple[Floats, Floats]:
        """M and 1 / (1 + σ)."""
        count = self.span.shape[1]
        left, values, right = np.linalg.svd(self.span[:count])
        mirrors = self.span @ right.T
        mirrors[:count] += left
        return mirrors, 1 / (1 + values)

    def _complement(self, rows: Any) -> Floats:
        """Those rows of C."""
        (mirrors, gains), count = self._reflection, self.span.shape[1]
        found: Floats = (mirrors[rows] * -gains) @ mirrors[count:].T
        own = np.flatnonzero(rows >= count)
        found[own, rows[own] - count] += 1
        return found
