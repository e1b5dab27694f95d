import os

from hypothesis import HealthCheck, settings

# Small problems gain nothing from BLAS threads, and parallel tests would fight over them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
