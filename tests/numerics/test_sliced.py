"""Sliced products, against fractions and against the refinement that they stand in for."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clsqfit
from clsqfit.estimators import refinement
from clsqfit.numerics.doubledouble import DoubleDouble
from clsqfit.numerics.sliced import Sliced

fractions = np.vectorize(Fraction, [object])


def exactly(number):
    return fractions(number.hi) + fractions(number.lo)


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 2**32 - 1), st.integers(1, 300), st.integers(1, 5), st.sampled_from([0, 9]))
def test_products_have_23_digits(seed, height, width, level):
    random = np.random.default_rng(seed)
    units = 10.0 ** random.integers(-40, 40, width)
    matrix = DoubleDouble(random.normal(level, 1, (height, width)) * units) / 3.0
    z = DoubleDouble(random.normal(level, 1, width) / units) / 7.0
    r = DoubleDouble(random.normal(level, 1, height)) / 7.0
    exact, sizes = exactly(matrix), np.abs(matrix.hi).max(axis=0)
    sliced = Sliced.of(matrix)
    assert (abs(exactly(sliced.times(z)) - exact @ exactly(z)) < 1e-23 * sizes @ abs(z.hi)).all()
    error = exactly(sliced.transpose_times(r)) - exactly(r) @ exact
    assert (abs(error) < 1e-23 * sizes * abs(r.hi).sum()).all()


@pytest.mark.parametrize("basis", ["chebyshev(8)", "poly(4)"])
@pytest.mark.parametrize("keys", [{}, {"sigma": "s"}, {"constraints": "y(0) = 100"}])
def test_refinement_by_slices_gives_the_same_digits(basis, keys, monkeypatch):
    random = np.random.default_rng(0)
    x = random.uniform(0, 5, 6000)
    data = {"x": x, "y": 100 + 30 * x + random.normal(size=6000), "s": 1 + x}
    used, original = [], Sliced.of
    monkeypatch.setattr(Sliced, "of", lambda matrix: used.append(1) or original(matrix))
    quick = clsqfit.fit(data, x="x", y="y", basis=basis, **keys).estimates
    assert used
    monkeypatch.setattr(refinement, "_SMALL_CELLS", 10**9)
    general = clsqfit.fit(data, x="x", y="y", basis=basis, **keys).estimates
    assert quick == pytest.approx(general, rel=1e-15, abs=0)


@pytest.mark.parametrize("basis", ["chebyshev(8)", "poly(4)"])
@pytest.mark.parametrize("step", [None, 1, 0.001, 2.0**-10])
def test_the_rounding_of_many_distinct_rows_averages_out(basis, step, monkeypatch):
    random = np.random.default_rng(0)
    x = np.arange(20_000) * step if step else random.uniform(0, 5, 20_000)
    data = {"x": x, "y": 10 + np.sin(3 * x / x.max()) + random.normal(size=len(x))}
    kinds, original = set(), Sliced.of
    monkeypatch.setattr(Sliced, "of", lambda matrix: kinds.add(type(matrix)) or original(matrix))
    quick = clsqfit.fit(data, basis=basis).estimates
    assert kinds == {np.ndarray}
    monkeypatch.setattr(refinement, "_SMALL_CELLS", 10**9)
    assert quick == pytest.approx(clsqfit.fit(data, basis=basis).estimates, rel=5e-14, abs=0)
