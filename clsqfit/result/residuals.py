"""What a fit says of each row. There may be too many to hold, so they come a part at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from clsqfit.arrays import Bools, Floats, Ints


class Residuals(NamedTuple):
    line: Ints
    x: Floats | None
    y: Floats
    fit: Floats
    sigma: Floats | None  # 1/√weight, if the rows have weights
    studentized: Floats
    outlier: Bools
    robust_weight: Floats | None

    @property
    def residual(self) -> Floats:
        return self.y - self.fit


ResidualSource: TypeAlias = Callable[[], Iterator[Residuals]]
