"""The shared tangent, against numpy's own sine and cosine."""

import numpy as np
import pytest

import clsqfit
from clsqfit.arrays import EPS
from clsqfit.numerics.waves import sine_and_cosine


def test_waves_are_right_to_rounding():
    random = np.random.default_rng(0)
    spread = random.normal(size=50_000) * 10.0 ** random.integers(-30, 30, 50_000)
    angles = np.concatenate([spread, random.uniform(-7, 7, 50_000), np.arange(999) * np.pi / 2])
    sine, cosine = np.empty((2, len(angles)))
    sine_and_cosine(angles, sine, cosine)
    assert (np.abs(sine - np.sin(angles)) <= 4 * EPS * np.abs(sine)).all()
    assert np.abs(cosine - np.cos(angles)).max() <= 2 * EPS


def test_terms_that_share_an_angle_keep_their_places():
    x = np.linspace(0, 9, 5000)
    y = 1 * np.cos(2 * x) + 2 * np.sin(x) + 3 * x + 4 * np.sin(2 * x) + 5 * np.cos(3 * x)
    fit = clsqfit.fit({"x": x, "y": y}, basis="cos(2*x), sin(x), x, sin(2*x), cos(3*x)")
    assert list(fit.estimates.values()) == pytest.approx([1, 2, 3, 4, 5], rel=1e-13)
