"""Each way that is taken for a large model, against the general one."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline
from solver.problems import problem

import clsqfit
from clsqfit.model import constraints
from clsqfit.numerics.leverage import leverages
from clsqfit.solver import solve
from clsqfit.solver.compress import solve_compressed
from clsqfit.solver.diagonal import Diagonal
from clsqfit.solver.failures import Undetermined
from clsqfit.solver.linear import solve_on
from clsqfit.solver.path import RegularizationPath
from clsqfit.solver.triangle import merge, reduce_block


def few_rows(random):
    return random.normal(size=(30, 220)) * random.uniform(0.2, 5, 220)


def kernels(random):
    x = random.uniform(-3, 3, 320)
    return np.exp(-((x[:, None] - x[:300]) ** 2))


@pytest.mark.parametrize("columns", [few_rows, kernels])
@pytest.mark.parametrize("strength", [1e-7, 1e-2, 1e4])
@pytest.mark.parametrize("free", [[], [0, 117]])
def test_the_dual_form_is_the_general_fit(columns, strength, free):
    random = np.random.default_rng(0)
    design = columns(random)
    weights = random.uniform(0.5, 2, design.shape[1])
    weights[free] = 0
    y = random.normal(size=len(design))
    dual = problem(design, y, penalty=Diagonal(weights), strength=strength)
    general = problem(design, y, penalty=np.asarray(dual.penalty), strength=strength)
    z, factor = solve_compressed(dual)
    true_z, true_factor = solve_on(general, general.null_space)
    # Both lose digits to the conditioning, which grows as the strength falls.
    tolerance = 1e-12 / min(strength, 1) ** 0.75
    assert z == pytest.approx(true_z, abs=tolerance * np.abs(z).max())
    assert RegularizationPath(dual).at(strength) == pytest.approx(z, abs=1e-6 * np.abs(z).max())
    covariance = true_factor @ true_factor.T
    errors = np.sqrt(covariance.diagonal())
    assert (np.abs(factor @ factor.T - covariance) < tolerance * np.outer(errors, errors)).all()


def test_the_dual_form_names_free_columns_that_repeat():
    design = few_rows(np.random.default_rng(0))
    design[:, 7] = design[:, 3]
    weights = 1.0 * ~np.isin(np.arange(220), [3, 7])
    with pytest.raises(Undetermined) as failure:
        solve_compressed(problem(design, design[:, 0], penalty=Diagonal(weights), strength=1.0))
    direction = np.abs(failure.value.directions[:, 0])
    assert np.flatnonzero(direction > 1e-9 * direction.max()).tolist() == [3, 7]


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("level", [0, 50])
def test_ridge_on_more_columns_than_rows(scale, level):
    random = np.random.default_rng(1)
    table, y = few_rows(random) + level, random.normal(size=30)
    data = {f"c{j}": column for j, column in enumerate(table.T)} | {"y": y}
    fit = clsqfit.fit(data, basis="1, columns(c0..c219)", ridge=3, scale=scale)
    units = table.std(axis=0) if scale else 1
    centred = (table - table.mean(axis=0)) / units
    slopes = centred.T @ np.linalg.solve(centred @ centred.T + 3 * np.eye(30), y - y.mean()) / units
    wanted = [y.mean() - table.mean(axis=0) @ slopes, *slopes]
    assert list(fit.estimates.values()) == pytest.approx(wanted, rel=1e-9)


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 2**32 - 1), st.integers(1, 12), st.booleans(), st.sampled_from([150, 900]))
def test_sparse_rows_keep_their_sums_of_squares(seed, band, stiff, count):
    random = np.random.default_rng(seed)
    block = np.zeros((2 * count, 130))
    places = (random.integers(0, 128, (len(block), 1)) + np.arange(band)) % 128
    np.put_along_axis(block, places, random.normal(size=places.shape), axis=1)
    block[:, [60, -2, -1]] = random.normal(size=(len(block), 3))
    block[::50] = 0
    total = merge(reduce_block(half, stiff) for half in np.split(block, 2))
    assert total.rows == len(block) > len(total.matrix)
    for each in (total, total.shortest()):
        assert each.matrix.T @ each.matrix == pytest.approx(block.T @ block, abs=1e-10)
    factor = random.normal(size=(130, band))
    assert leverages(block, factor) == pytest.approx(np.sum((block @ factor) ** 2, 1), abs=1e-10)


def test_leverages_under_a_penalty_on_very_many_columns():
    design = np.random.default_rng(0).normal(size=(20, 1000))
    stated = problem(design, design[:, 0], penalty=Diagonal(np.ones(1000)), strength=500.0)
    products = design @ design.T
    hat = np.linalg.solve(products + 500 * np.eye(20), products)
    assert leverages(design, solve_compressed(stated)[1]) == pytest.approx(hat.diagonal(), 1e-13)


def rising(count=3000):
    random = np.random.default_rng(2)
    x = random.uniform(0, 10, count)
    return {"x": x, "y": 0.3 * x + np.sin(3 * x) * (x > 5) + random.normal(0, 0.3, count)}


@pytest.mark.parametrize(
    ("basis", "constraint"),
    [
        ("spline(130)", "y' >= 0"),
        ("spline(60)", "0 <= y' <= 0.5 + x/10"),
        ("spline(60)", "y' >= 0, y(1) = y(2.03)"),
        ("spline(60)", "y' >= 0, y'(3.05) = 0"),
        ("spline(60)", "y'' >= 0"),
        ("spline(60, degree=2)", "y >= 0.3*x"),
        ("spline(60)", "0.4 <= y <= 2.5"),
        ("spline(60)", "y >= 0.3*x, y(4) = 1.2"),
        ("spline(60, degree=4)", "y' >= 0"),
        ("spline(90)", "y' = 0 on [1, 8]"),
    ],
)
def test_a_few_points_to_a_piece_give_the_fit_of_a_fine_grid(basis, constraint, monkeypatch):
    quick = clsqfit.fit(rising(), basis=basis, constraints=constraint)
    monkeypatch.setattr(constraints, "_MANY_PIECES", 10**6)
    general = clsqfit.fit(rising(), basis=basis, constraints=f"{constraint}, a1 <= 1e9")
    assert quick.statistics["sse"] == pytest.approx(general.statistics["sse"], rel=1e-7)
    assert quick.estimates == pytest.approx(general.estimates, abs=1e-5)
    assert quick.statistics["dof"] == general.statistics["dof"]


@pytest.mark.parametrize("constraint", ["y' >= 0", "y >= 1.5", "y'' <= 0"])
def test_the_spare_rows_of_a_long_stretch_change_no_error(constraint, monkeypatch):
    keys = {"basis": "spline(130)", "constraints": constraint, "errors": "independent"}
    quick = clsqfit.fit(rising(), **keys)._result.covariance.factor
    monkeypatch.setattr(solve, "_MANY_SPARE", 10**6)
    general = clsqfit.fit(rising(), **keys)._result.covariance.factor
    assert quick.shape == general.shape
    assert quick @ quick.T == pytest.approx(general @ general.T, rel=1e-7, abs=1e-12)


def test_a_spline_of_many_knots_never_falls():
    data = rising()
    fit = clsqfit.fit(data, basis="spline(200)", constraints="y' >= 0")
    knots = np.pad(np.linspace(data["x"].min(), data["x"].max(), 202), 3, mode="edge")
    slopes = BSpline(knots, list(fit.estimates.values()), 3)(np.linspace(*knots[[0, -1]], 10**6), 1)
    assert slopes.min() > -1e-10 * slopes.max()


@pytest.mark.parametrize("rows", [110, 200, 400])
@pytest.mark.parametrize("decay", [0.9, 0.1])
def test_leading_components_of_many_columns(rows, decay):
    random = np.random.default_rng(3)
    table = random.normal(size=(rows, 150)) * decay ** np.minimum(np.arange(150), 9)
    table, y = table @ np.linalg.qr(random.normal(size=(150, 150)))[0], random.normal(size=rows)
    data = {f"c{j}": column for j, column in enumerate(table.T)} | {"y": y}
    fit = clsqfit.fit(data, basis="1, columns(c0..c149)", subspace="components(6)")
    left, values, right = np.linalg.svd(table - table.mean(axis=0), full_matrices=False)
    slopes = (y @ left / values)[:6] @ right[:6]
    assert list(fit.estimates.values())[1:] == pytest.approx(slopes, abs=1e-9 * abs(slopes).max())


def test_a_spline_is_held_flat_across_a_gap_in_falling_rows():
    random = np.random.default_rng(1)
    u = random.uniform(0, 10, 1500)
    data = {"x": u + 3 * (u > 5), "y": u + random.normal(0, 0.3, 1500) - (u > 5)}
    fit = clsqfit.fit(data, basis="spline(110)", constraints="y' >= 0")
    assert np.ptp(list(fit.estimates.values())[48:66]) < 1e-9


@pytest.mark.parametrize("shape", [np.triu, np.tril, np.asarray])
def test_leverages_by_panels_are_those_of_the_whole_product(shape):
    random = np.random.default_rng(0)
    rows, factor = random.normal(size=(40, 300)), shape(random.normal(size=(300, 290)))
    assert leverages(rows, factor) == pytest.approx(np.square(rows @ factor).sum(1), rel=1e-13)


def test_a_saved_dual_form_is_small_and_gives_the_same_errors(tmp_path):
    random = np.random.default_rng(2)
    table, names = few_rows(random), [f"c{j}" for j in range(220)]
    table[:, 5] = 0
    table[3] = 4 * np.eye(220)[5]  # This coefficient lies wholly in the span of the rows.
    data = dict(zip(names, table.T, strict=True)) | {"y": random.normal(size=30)}
    fit = clsqfit.fit(data, basis="columns(c0..c219)", ridge=1e-3, errors="independent")
    fit.save(tmp_path / "fit.json")
    saved = json.loads((tmp_path / "fit.json").read_text())["curve"]
    root, span = np.array(saved["root"]), np.array(saved["dual"]["span"])
    across = np.diag(saved["dual"]["deviations"]) @ (np.eye(220) - span @ span.T)
    wanted = np.linalg.inv(table.T @ table + 1e-3 * np.eye(220))
    assert root.shape == (220, 30)
    assert root @ root.T + across @ across.T == pytest.approx(wanted, abs=1e-6)
    errors = saved["scale"] * np.sqrt(wanted.diagonal())
    assert fit.coefficients["std_error"].to_numpy() == pytest.approx(errors, rel=1e-7)
    points = dict(zip(names, np.eye(220), strict=True))
    for each in fit, clsqfit.load(tmp_path / "fit.json"):
        assert each.intervals(points)["std_error"].to_numpy() == pytest.approx(errors, rel=1e-7)
