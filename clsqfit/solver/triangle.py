"""Rows reduced to a small matrix with the same sums of squares.

A block holds the weighted columns W½·[X 1 y]. Its triangular QR factor [R o c] has
‖Rz − c‖² = ‖W½(Xz − y)‖² for every z, so it can stand for the rows; o carries the means.
Factors merge by stacking and another QR.
"""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from clsqfit.arrays import Bools, Floats
from clsqfit.numerics.bands import Band, bands_of
from clsqfit.numerics.dual_factor import DualFactor
from clsqfit.solver.gram import gram_factor

# These sizes choose between ways to the same result, and bear only on speed.
_MERGE_CELLS = 2**15  # factors wait to be merged until they fill this many cells
_WAITING_CELLS = 2**21  # or, if they are wide, until there are eight within this many
_FEW_CELLS = 1000  # up to here, one slow call of hypot beats several quick calls
_HUGE_CELLS = 2**23  # from here, SciPy's QR repays its import
_WIDE = 100  # columns, from which a nearly square block is kept whole
_NEARLY_SQUARE = 2  # rows to a column
# numpy's QR lets other threads run only if it is given more columns than this in all. So a tall
# block goes to it as a stack of slabs, each at least _SLAB_SHAPE times as tall as it is wide.
_LOCKED_COLUMNS = 500
_SLAB_SHAPE = 4
_SQUARABLE = 1e140  # A norm between this and its reciprocal has lost nothing by being squared.


class Triangle:
    """About p + 2 rows of [R o c], or fewer, standing for `rows` rows of data.

    R is `design`, o is `ones` and c is `target`. A block that `is_kept_whole` stays as it came,
    and so need not be triangular.
    """

    __slots__ = ("_norms", "design", "matrix", "ones", "rows", "target")

    def __init__(self, matrix: Floats, rows: int) -> None:
        self.matrix, self.rows = matrix, rows
        self.design, self.ones, self.target = matrix[:, :-2], matrix[:, -2], matrix[:, -1]
        self._norms: Floats | None = None

    @classmethod
    def of(cls, design: Floats, ones: Floats, target: Floats, rows: int) -> "Triangle":
        return cls(np.column_stack([design, ones, target]), rows)

    def leading(self, count: int) -> "Triangle":
        """The same rows with only the first columns of the design."""
        return Triangle.of(self.design[:, :count], self.ones, self.target, self.rows)

    @property
    def norms(self) -> Floats:
        """The length of each column of W½·X."""
        if self._norms is None:
            self._norms = column_norms(self.design)
        return self._norms

    @property
    def is_whole(self) -> bool:
        """Whether the matrix is still the rows themselves."""
        return self.rows == len(self.matrix)

    @property
    def weight(self) -> float:
        """The sum of the rows' weights."""
        return float(self.ones @ self.ones)

    @property
    def spread(self) -> float:
        """The root of the weighted sum of squares of y about its mean."""
        return float(np.linalg.norm(self.centred(self.target))) if self.weight else 0.0

    def shortest(self) -> "Triangle":
        """With the triangles of any bands merged, which spares each later solve that QR."""
        if self.is_whole or len(self.matrix) <= len(self.matrix.T):
            return self
        return Triangle(qr_factor(heavy_first(self.matrix)), self.rows)

    def within(self, span: Floats) -> "Triangle":
        """A few rows with the same sums of squares for each z in the span, and the same `norms`."""
        seen = np.linalg.qr(np.column_stack([self.design @ span, self.matrix[:, -2:]]))[0]
        if len(seen.T) == len(self.matrix):
            return self
        short = Triangle(seen.T @ self.matrix, self.rows)
        short._norms = self.norms
        return short

    def sse(self, z: Floats) -> float:
        residual = self.design @ z - self.target
        return float(residual @ residual)

    def centred(self, columns: Floats) -> Floats:
        """Triangle columns less their weighted means."""
        deviations: Floats = columns - np.multiply.outer(
            self.ones, self.ones @ columns / self.weight
        )
        return deviations


def qr_factor(matrix: Floats) -> Floats:
    """R of a matrix, or of each of a stack of them."""
    width = matrix.shape[-1]
    if matrix.ndim > 2 or matrix.size < _HUGE_CELLS:
        packed = np.linalg.qr(matrix, mode="raw")[0].swapaxes(-1, -2)[..., :width, :]
    else:
        from clsqfit.solver.huge import packed_qr

        packed = packed_qr(matrix)[:width]
    # On a small matrix, numpy's own way of clearing the lower part takes as long as the QR.
    return np.where(_upper_part(*packed.shape[-2:]), packed, 0.0)


@lru_cache(maxsize=16)
def _upper_part(height: int, width: int) -> Bools:
    return ~np.tri(height, width, -1, bool)


def is_triangle(matrix: Floats) -> bool:
    # A look at the first column settles it for most matrices.
    return not np.count_nonzero(matrix[1:, :1]) and not matrix[~_upper_part(*matrix.shape)].any()


def heavy_first(matrix: Floats) -> Floats:
    """Rows by falling size, the order in which Householder QR keeps the light ones' digits."""
    return matrix[np.argsort(-np.abs(matrix[:, :-1]).max(axis=1, initial=0.0), kind="stable")]


def reduce_block(block: Floats, stiff: bool = False) -> Triangle:
    """The triangle of a block W½·[X 1 y]. `stiff` says that the weights differ by many orders."""
    rows, width = block.shape
    if is_kept_whole(rows, width):
        return Triangle(block, rows)
    return Triangle(_factor(block, stiff), rows)


def is_kept_whole(rows: int, width: int) -> bool:
    """Whether so many rows stand for themselves.

    A QR would shorten a wide, nearly square block by little, and cross-validation has a shortcut
    that needs the rows.
    """
    return rows <= (_NEARLY_SQUARE * width if width >= _WIDE else width)


def _factor(block: Floats, stiff: bool) -> Floats:
    """About as many rows as columns, for a block that is taller."""
    rows, width = block.shape
    if bands := bands_of(block):
        block = _reduced_bands(bands, width, stiff)
        if len(block) <= _NEARLY_SQUARE * width:  # A QR of it all would fill in the zeros.
            return block
        rows, stiff = len(block), True
    elif width >= _WIDE and (factor := gram_factor(block)) is not None:
        return factor
    slabs = _LOCKED_COLUMNS // width + 1
    if slabs > 1 and rows >= _SLAB_SHAPE * slabs * width and not stiff:
        even = rows - rows % slabs
        factors = qr_factor(block[:even].reshape(slabs, -1, width))
        block = np.vstack([factors.reshape(-1, width), block[even:]])
    return qr_factor(heavy_first(block) if stiff else block)


def _reduced_bands(bands: list[Band], width: int, stiff: bool) -> Floats:
    """The triangles of the bands, each in its own columns."""
    factors = []
    for _, columns, values in bands:
        is_tall = len(values) > len(columns) > 0
        small = qr_factor(heavy_first(values) if stiff else values) if is_tall else values
        factors.append(np.zeros((len(small), width)))
        factors[-1][:, columns] = small
    return np.vstack(factors)


class Accumulator:
    """Merges factors as they come, a few at a time."""

    def __init__(self) -> None:
        self._parts: list[Floats] = []
        self._height = 0
        self._rows = 0

    def add(self, part: Triangle) -> None:
        self._parts.append(part.matrix)
        self._height += len(part.matrix)
        self._rows += part.rows
        width = part.matrix.shape[1]
        if self._height > max(
            3 * width, _MERGE_CELLS // width, min(8 * width, _WAITING_CELLS // width)
        ):
            self.total()

    def total(self) -> Triangle:
        if len(self._parts) > 1:
            block = np.vstack(self._parts)
            width = block.shape[1]
            is_short = len(block) <= width or is_kept_whole(self._rows, width)
            self._parts = [block if is_short else _factor(block, stiff=True)]
            self._height = len(self._parts[0])
        return Triangle(self._parts[0], self._rows)


def merge(parts: Iterable[Triangle]) -> Triangle:
    accumulator = Accumulator()
    for part in parts:
        accumulator.add(part)
    return accumulator.total()


def row_norms(factor: Floats) -> Floats:
    """Of a covariance's factor, these are the standard errors."""
    return factor.row_norms if isinstance(factor, DualFactor) else column_norms(factor.T)


def column_norms(matrix: Floats) -> Floats:
    """Euclidean norms that neither overflow nor underflow."""
    if matrix.size <= _FEW_CELLS:
        return np.asarray(np.hypot.reduce(matrix, axis=0, initial=0.0))
    norms: Floats = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    if len(extreme := np.flatnonzero(~((norms > 1 / _SQUARABLE) & (norms < _SQUARABLE)))):
        largest = np.abs(columns := matrix[:, extreme]).max(axis=0)
        scaled = columns / np.where(largest > 0, largest, 1.0)
        norms[extreme] = largest * np.sqrt(np.einsum("ij,ij->j", scaled, scaled))
    return norms
