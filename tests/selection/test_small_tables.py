"""The hat matrix scores the folds of a small table, and must give what refits give."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clsqfit
from clsqfit.selection import scoring

SEARCHES = [
    {"basis": "poly(1..7)"},
    {"basis": "poly(2..5)", "constraints": "y(0) = 0", "sigma": "s"},
    {"basis": "spline([2, 5, 9])", "cv_split": "blocks"},
    {"basis": "spline(12)", "smooth": "auto", "cv_loss": "absolute"},
    {"basis": "gauss(0.5, 15)", "ridge": [1e-9, 1e-3, 1], "cv": 3},
    {"basis": "poly(1..3)", "cv": 7, "cv_pick": "one-se", "weights": "s^8"},
]


def errors_of(data, keys):
    try:
        return [each.error for each in clsqfit.fit(data, x="x", y="y", **keys).record.cv.candidates]
    except clsqfit.ClsqfitError as error:  # A block may hold all the rows under a spline.
        assert "no candidate" in str(error)
        return []


@pytest.mark.parametrize("keys", SEARCHES, ids=str)
@settings(max_examples=8, deadline=None)
@given(seed=st.integers(0, 2**32 - 1), rows=st.integers(20, 150), memory=st.sampled_from([0, 0.9]))
def test_the_hat_matrix_gives_the_errors_of_refits(keys, seed, rows, memory):
    random = np.random.default_rng(seed)
    x = np.sort(random.uniform(0, 5, rows))
    noise = np.convolve(random.normal(0, 0.1, rows), memory ** np.arange(20))[:rows]
    data = {"x": x, "y": np.sin(x) + noise, "s": random.uniform(0.3, 3, rows)}
    quick = errors_of(data, keys)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scoring, "_SMALL_CELLS", 0)
        general = errors_of(data, keys)
    assert quick == [each and pytest.approx(each, rel=1e-7) for each in general]
