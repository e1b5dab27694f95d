"""The best minimum is found with no start, and is reported in its plainest form."""

import pickle
from functools import cache

import numpy as np
import pytest
from helpers import estimates, noisy, run, write_table
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares

import clsqfit

FUNCTIONS = {name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "sqrt", "tanh")}


def peak(x, height, center, width):
    return height * np.exp(-0.5 * ((x - center) / width) ** 2)


def assert_as_good_as_the_truth(formula, curve, count, high, noise, **keys):
    data = noisy(curve, count, high=high, noise=noise)
    fit = clsqfit.fit(data, formula=formula, errors="independent", **keys)
    assert fit.statistics["sse"] <= np.sum((data["y"] - curve(data["x"])) ** 2)
    return fit


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-6, 1e5), (1e5, 1e-7)])
@pytest.mark.parametrize(
    ("formula", "truth"),
    [
        ("A*exp(-x/s) + B*exp(-x/t)", {"A": 2, "s": 0.5, "B": 1, "t": 5}),
        ("K/(1 + (K/n - 1)*exp(-r*x))", {"K": 7, "n": 0.1, "r": 1}),
        ("c + A*exp(-exp(m/A*(d - x) + 1))", {"c": 1, "A": 5, "m": 4, "d": 3}),
        ("k*q^2*x/(1 + k*q*x)", {"k": 0.5, "q": 2}),
        ("A*(T - x)^b", {"A": 2, "T": 10.3, "b": 0.4}),
        ("a + B/(x - T)", {"a": 1, "B": 20, "T": -3}),
        ("b*(r*(x - m) + sqrt((x - m)^2 + s^2))", {"b": 1, "r": -0.2, "m": 5, "s": 1}),
        ("A*(q + (x - c)/w)^2/(1 + ((x - c)/w)^2)", {"A": 1, "q": 2, "c": 4, "w": 0.5}),
        ("A*exp(-x/t)*cos(w*x + p)", {"A": 1, "t": 3, "w": 7, "p": 2}),
        ("A*cos(w*x + p)*cos(v*x + q)", {"A": 1, "w": 8, "p": 1, "v": 1.1, "q": -2}),
        ("A*sin(a*x + b*x^2 + p)", {"A": 1, "a": 2, "b": 0.5, "p": 1}),
        ("c + K*exp(-max(0, x - d)/t)", {"c": 1, "K": 3, "d": 2.5, "t": 2}),
    ],
)
def test_the_minimum_is_that_of_scipy_from_the_truth(formula, truth, x_unit, y_unit):
    def curve(values, x):
        names = FUNCTIONS | {"max": np.maximum, "x": x} | dict(zip(truth, values, strict=True))
        return eval(formula.replace("^", "**"), names)

    x, y = noisy(lambda x: curve(truth.values(), x), 150, high=10, noise=0.02).values()
    best = least_squares(lambda p: curve(p, x) - y, list(truth.values()), ftol=1e-13)
    fit = clsqfit.fit({"x": x * x_unit, "y": y * y_unit}, formula=formula)
    assert fit.statistics["sse"] / y_unit**2 <= 2 * best.cost * (1 + 1e-6)


def test_many_peaks():
    peaks = [(1, 10, 1), (3, 14, 1.5), (2, 40, 0.4), (0.5, 52, 3), (4, 70, 2), (1, 88, 0.7)]
    fit = assert_as_good_as_the_truth(
        "peaks(6) + poly(1)", lambda x: sum(peak(x, *p) for p in peaks) + x / 99, 700, 100, 0.03
    )
    assert estimates(fit)[:18] == pytest.approx(np.ravel(peaks), rel=0.1)


def test_a_peak_of_a_few_rows_among_very_many():
    assert_as_good_as_the_truth("peaks() + c", lambda x: peak(x, 3, 617.3, 0.02), 200_000, 1e3, 0.1)


def test_a_wave_too_faint_for_the_first_sample():
    assert_as_good_as_the_truth("sine()", lambda x: 0.1 * np.sin(37.7 * x + 1), 12_000, 100, 1)


def test_the_sample_reaches_the_edge_of_the_domain():
    assert_as_good_as_the_truth("A*(T - x)^b", lambda x: (10.001 - x) ** 0.3, 300_000, 10, 0.01)


DOUBLET = noisy(lambda x: peak(x, 3, 4, 0.6) + peak(x, 2, 6, 0.8) + 1, 80, high=10, noise=0.03)


@cache
def plain_doublet():
    return estimates(clsqfit.fit(DOUBLET, formula="peaks(2) + c"))


@settings(max_examples=5)
@given(st.floats(-12, 12), st.floats(-12, 12), st.floats(-1e4, 1e4))
def test_units_and_origin_change_nothing(x_power, y_power, origin):
    a, b = 10**x_power, 10**y_power
    data = {"x": a * (DOUBLET["x"] + origin), "y": b * DOUBLET["y"]}
    scaled = estimates(clsqfit.fit(data, formula="peaks(2) + c")) / [b, a, a, b, a, a, b]
    assert scaled - [0, origin, 0, 0, origin, 0, 0] == pytest.approx(plain_doublet(), rel=1e-7)


def test_every_run_gives_the_same_bits_even_after_pickling():
    one, other = (clsqfit.fit(DOUBLET, formula="peaks(2) + c") for _ in range(2))
    assert one.estimates == other.estimates
    assert pickle.loads(pickle.dumps(one.record)).coefficients == other.record.coefficients


TWO = "h*exp(-0.5*((x - c)/w)^2) + k*exp(-0.5*((x - d)/v)^2) + b"
EVEN = np.arange(100) / 10
WAVE = {"x": EVEN, "y": -2 * np.sin(3 * EVEN + 7) + np.random.default_rng(0).normal(0, 0.01, 100)}
SINE = "A*sin(w*x + p)"


@pytest.mark.parametrize(
    ("data", "keys", "expected"),
    [
        (DOUBLET, {"formula": TWO}, [3, 4, 0.6, 2, 6, 0.8, 1]),
        (DOUBLET, {"formula": TWO, "start": "c=6, d=4"}, [2, 6, 0.8, 3, 4, 0.6, 1]),
        (DOUBLET, {"formula": TWO, "start": "w=-0.5"}, [3, 4, -0.6, 2, 6, 0.8, 1]),
        (DOUBLET, {"formula": TWO, "constraints": "c >= d"}, [2, 6, 0.8, 3, 4, 0.6, 1]),
        (WAVE, {"formula": SINE}, [2, 3, 7 - 3 * np.pi]),
        (WAVE, {"formula": SINE, "start": "A=-2, w=3, p=7"}, [-2, 3, 7]),
        (WAVE, {"formula": SINE, "start": "w=66"}, [2, 3 + 20 * np.pi, 7 - 3 * np.pi]),
        (WAVE, {"formula": SINE, "start": "w=11"}, [2, 3, 7 - 3 * np.pi]),
        (WAVE, {"formula": SINE, "constraints": "0 <= p <= 2*pi"}, [2, 3, 7 - np.pi]),
    ],
)
def test_the_plainest_form_unless_a_start_or_a_constraint_breaks_the_tie(data, keys, expected):
    fit = clsqfit.fit(data, **keys)
    assert estimates(fit) == pytest.approx(expected, rel=0.05)
    assert not fit.record.other_minima


def test_another_minimum_is_reported_only_if_it_fits_about_as_well(tmp_path):
    def twins(second):
        return {"x": EVEN, "y": peak(EVEN, 1, 3, 0.3) + peak(EVEN, second, 7, 0.3)}

    (other,) = clsqfit.fit(twins(0.995), formula="peaks()").record.other_minima
    assert other.estimates["center"] == pytest.approx(7)
    assert not clsqfit.fit(twins(0.8), formula="peaks()").record.other_minima
    done = run("fit", write_table(tmp_path / "twins.csv", **twins(0.995)), "-f", "peaks()")
    assert "Another minimum" in done.stdout + done.stderr


def test_a_pole_does_not_chase_a_stray_row_but_a_true_one_is_fitted():
    data = noisy(lambda x: (1 + 2 * x) / (1 + x + 0.3 * x * x), noise=0.01, seed=2)
    data["y"][20] += 0.04
    q = estimates(clsqfit.fit(data, formula="rational(3, 3)"))[4:]
    assert np.polyval([*q[::-1], 1], np.linspace(0, 5, 5000)).min() > 0
    fit = clsqfit.fit(noisy(lambda x: 1 / (x - 2.2)), formula="A/(x - p)")
    assert fit.estimates["p"] == pytest.approx(2.2, abs=0.01)


def test_a_y_that_the_formula_only_approaches():
    random = np.random.default_rng(0)
    x = random.uniform(-8, 8, 100)
    y = 1.0 * (random.random(100) < 1 / (1 + np.exp(-x)))
    best = least_squares(lambda p: 1 / (1 + np.exp(-p[0] - p[1] * x)) - y, [0, 1])
    fit = clsqfit.fit({"x": x, "y": y}, formula="1/(1 + exp(-c - b*x))")
    assert fit.statistics["sse"] <= 2 * best.cost * (1 + 1e-9)


@pytest.mark.parametrize("seed", [289, 308, 317, 360])
def test_the_rounding_of_an_endless_decay_does_not_beat_the_true_minimum(seed):
    """Beside a constant, exp(-x/1e15) is rounding, which could fit a little of the noise."""
    random = np.random.default_rng(seed)
    x = np.sort(random.uniform(0, 10, random.integers(25, 90)))
    truth = [random.normal(), random.uniform(1, 4), random.uniform(0.3, 1.5)]
    truth += [random.uniform(-3, 3), random.uniform(3, 9)]

    def curve(c, first, a, second, b):
        return c + first * np.exp(-x / a) + second * np.exp(-x / b)

    y = curve(*truth) + random.normal(0, random.choice([0.01, 0.05]), len(x))
    fit = clsqfit.fit({"x": x, "y": y}, formula="c + A*exp(-x/a) + B*exp(-x/b)")
    peer = least_squares(lambda values: curve(*values) - y, truth)
    assert fit.statistics["sse"] <= 2 * peer.cost * (1 + 1e-9)
