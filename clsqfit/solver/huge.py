"""QR by LAPACK's recursive routine, which repays SciPy's import only on a huge matrix."""

from scipy.linalg.lapack import dgeqrt
from threadpoolctl import threadpool_limits

from clsqfit.arrays import Floats
from clsqfit.threads import thread_count

_PANEL = 128


def packed_qr(matrix: Floats) -> Floats:
    """R, with the reflectors below its diagonal."""
    with threadpool_limits(thread_count(), "blas"):  # SciPy brings a BLAS of its own
        packed: Floats = dgeqrt(min(_PANEL, *matrix.shape), matrix)[0]
    return packed
