"""Inverses at jumps, on steep steps and beside poles."""

import numpy as np
import pytest

import clsqfit
from clsqfit.result.inverse import invert

X = np.linspace(0, 5, 30)


def inverse(y, basis, wanted):
    found = invert(clsqfit.fit({"x": X, "y": y}, basis=basis).record, np.array(wanted), {})
    return found["x"], list(found["status"])


@pytest.mark.parametrize("shift", [0, 1e7])
def test_a_value_that_the_curve_jumps_over_has_no_root(shift):
    x, status = inverse(shift + X + (X > 2), "1, x, x > 2", [shift + 2.5, shift + 4])
    assert status == ["no root", "ok"]
    assert x[1] == pytest.approx(3)


def test_a_root_on_a_steep_step_is_found():
    x, status = inverse(X + np.sign(X - 2), "x, tanh(1e6*(x - 2))", [2.5])
    assert status == ["ok"]
    assert x[0] - 2 == pytest.approx(np.arctanh(0.5) / 1e6, rel=1e-5)


def test_every_wave_of_a_fast_wiggle_is_counted():
    assert inverse(X + 0.01 * np.sin(9e3 * X), "x, sin(9e3*x)", [2.0])[1] == ["several roots"]


def test_a_pole_beyond_the_range_does_not_hide_a_root_there():
    x, status = inverse(1 / (X + 0.25), "1/(x + 0.25)", [8.0, 0.01])
    assert status == ["ok", "no root"]
    assert x[0] == pytest.approx(-0.125)


def test_a_jump_back_over_a_value_is_not_a_root():
    x, status = inverse(X - 9 * (X > 2), "x, x > 2", [1.0, -5.0, -1.0])
    assert status == ["ok", "ok", "no root"]
    assert x[:2] == pytest.approx([1, 4])


def test_a_root_at_an_infinite_slope_is_found():
    x, status = inverse(np.cbrt(X - 2), "cbrt(x - 2)", [0.0, 0.001])
    assert status == ["ok", "ok"]
    assert x == pytest.approx([2, 2 + 1e-9], abs=1e-13)


def test_many_readings_under_a_bound_have_the_intervals_of_a_few():
    random = np.random.default_rng(0)
    x = np.sort(random.uniform(0, 8, 70))
    data = {"x": x, "y": 3 * np.tanh(x - 4) + random.normal(0, 0.2, 70)}
    record = clsqfit.fit(data, basis="spline(8)", constraints="y' >= 0").record
    readings = random.uniform(-2.9, 2.9, 600)
    many, few = (invert(record, readings[:count], {}) for count in (600, 40))
    width = few["ci_high"] - few["ci_low"]
    for end in "ci_low", "ci_high", "pi_low", "pi_high":
        assert np.array_equal(np.isnan(many[end][:40]), np.isnan(few[end]))
        assert np.nanmax(np.abs(many[end][:40] - few[end]) / width) < 0.02
