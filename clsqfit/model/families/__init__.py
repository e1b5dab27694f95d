"""The families of terms. A new one is a file here and an entry in each of these two."""

from typing import TypeAlias

from clsqfit.model.families.fourier import FOURIER, Fourier
from clsqfit.model.families.gauss import GAUSS, Gauss
from clsqfit.model.families.polynomial import CHEBYSHEV, POLY, Chebyshev, Powers
from clsqfit.model.families.spline import SPLINE, Spline

__all__ = ["MAKERS", "Chebyshev", "Gauss", "Powers", "SavedFamily", "Spline"]

MAKERS = {
    "poly": POLY,
    "chebyshev": CHEBYSHEV,
    "fourier": FOURIER,
    "gauss": GAUSS,
    "spline": SPLINE,
}

SavedFamily: TypeAlias = Chebyshev | Powers | Fourier | Gauss | Spline
