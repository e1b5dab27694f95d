import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from clsqfit.numerics.sorting import stable_order


@settings(max_examples=30, deadline=None)
@given(st.integers(0, 2**32 - 1), st.sampled_from([0, 7, 2001, 9000]), st.integers(0, 12))
def test_it_is_the_stable_sort(seed, count, decimals):
    keys = np.random.default_rng(seed).normal(size=count).round(decimals)
    assert np.array_equal(stable_order(keys), np.argsort(keys, kind="stable"))
