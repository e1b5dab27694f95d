"""A stable sort of many doubles, from numpy's unstable one, which is several times as quick."""

import numpy as np

from clsqfit.arrays import Floats, Ints

_FEW = 2000  # Up to here, the further steps cost more than is saved.


def stable_order(keys: Floats) -> Ints:
    """The places of the keys in rising order. Keys that tie keep their order. None may be NaN."""
    count = len(keys)
    if count <= _FEW or (keys[1:] >= keys[:-1]).all():
        return np.argsort(keys, kind="stable")
    order = np.argsort(keys)
    ordered = keys[order]
    if not (is_new := ordered[1:] != ordered[:-1]).all():
        # Each run of ties is put back in order by sorting (the run's number, the place) as one.
        runs = np.concatenate([[0], is_new.cumsum()]) * count
        order = np.sort(runs + order) - runs
    return order
