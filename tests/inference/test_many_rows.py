"""The shortcuts for very many rows, each against the plain way."""

import numpy as np
import pytest

import clsqfit
from clsqfit.estimators.design import Design
from clsqfit.inference import sandwich
from clsqfit.inference.coarse import seen_by
from clsqfit.inference.residuals import Diagnostics

ROWS = 80_000


def drifting(x, is_serial=True, is_uneven=True):
    random = np.random.default_rng(1)
    noise = random.normal(size=len(x))
    if is_serial:
        noise += np.convolve(random.normal(0, 0.1, len(x) + 499), 0.99 ** np.arange(500), "valid")
    return {"x": x, "y": np.sin(x) + noise * (0.2 + x / 10 if is_uneven else 0.3)}


def counted(monkeypatch):
    passes, plain = [], Design.map
    monkeypatch.setattr(Design, "map", lambda *args: passes.append(1) or plain(*args))
    return passes


EVEN = np.linspace(0, 10, ROWS)


@pytest.mark.parametrize(
    ("data", "options", "is_coarse"),
    [
        (drifting(EVEN), {"basis": "poly(7)"}, True),
        (drifting(EVEN, is_serial=False), {"basis": "spline(12)"}, True),
        (drifting(EVEN, is_uneven=False), {"basis": "fourier(30, 10)"}, True),
        (drifting(EVEN.round(2)), {"basis": "1, sin(x)"}, True),
        (drifting(EVEN), {"basis": "1, sin(x)", "robust": "huber"}, True),
        (drifting(EVEN), {"basis": "spline(20)", "smooth": 10}, True),
        (drifting(EVEN), {"formula": "A*sin(k*x) + c"}, True),
        (drifting(EVEN), {"basis": "1, sin(x), sin(2573.3*x)"}, False),
        (drifting(EVEN), {"basis": "1, sin(x), exp(-3000*x)"}, False),
    ],
)
def test_cells_stand_for_their_rows(monkeypatch, data, options, is_coarse):
    made, plain = [], sandwich.coarse_of
    monkeypatch.setattr(sandwich, "coarse_of", lambda *args: made.append(plain(*args)) or made[-1])
    quick = clsqfit.fit(data, **options).record
    assert bool(made[0]) == is_coarse
    monkeypatch.setattr(sandwich, "coarse_of", lambda *args: None)
    exact = clsqfit.fit(data, **options).record
    for ours, theirs in zip(quick.coefficients, exact.coefficients, strict=True):
        assert ours.std_error == pytest.approx(theirs.std_error, rel=0.005)
    assert quick.curve.dof == pytest.approx(exact.curve.dof, rel=0.01)


def test_a_disputed_constraint_takes_no_pass_of_its_own(monkeypatch):
    passes = counted(monkeypatch)
    data = drifting(np.linspace(0, 10, 600_000), is_serial=False, is_uneven=False)
    record = clsqfit.fit(data, basis="1, x, sin(x)", constraints=["y(0) = 1"]).record
    assert record.errors is None
    assert len(passes) == 2


@pytest.mark.parametrize("is_uneven", [False, True])
def test_the_bound_on_leverage_misses_no_outlier(monkeypatch, is_uneven):
    data = drifting(np.append(np.linspace(0, 10, 600_000), 100), False, is_uneven)
    data["y"][5] += 2
    data["y"][-1] += 40
    quick = clsqfit.fit(data, basis="1, x, x^2, sin(x)").record
    monkeypatch.setattr(Diagnostics, "_may_hold_outlier", lambda *args: True)
    assert quick.outliers
    assert quick.outliers == clsqfit.fit(data, basis="1, x, x^2, sin(x)").record.outliers


@pytest.mark.parametrize(("sd", "is_derived"), [(1.0, True), (1e-4, False)])
def test_the_residuals_without_constraints_follow_from_the_cells(sd, is_derived):
    random = np.random.default_rng(0)
    x = random.uniform(0, 5, 200_000)
    data = {"x": x, "y": 1 + x - 0.3 * x * x + random.normal(0, sd, len(x))}
    fitted = clsqfit.fit(data, basis="poly(2)", constraints="y(0) = 2")._result
    loose = fitted.diagnostics.loose()
    derived, passed = seen_by(loose, fitted.diagnostics, fitted.seen), loose.extremes()
    assert (derived is not None) == is_derived
    assert fitted.errors is None  # The pattern is the constraint's fault.
    if is_derived:
        assert np.array(derived.sample) == pytest.approx(np.array(passed.sample), abs=1e-9)
        assert derived.pools.sums == pytest.approx(passed.pools.sums, abs=0.01)
        assert derived.pools.squares == pytest.approx(passed.pools.squares, abs=0.05)
