"""A stack must give what the general path gives, and leave to it whatever is not plain."""

from itertools import chain

import mpmath
import numpy as np
import pytest
from helpers import GAVIN, run, run_json, write_table
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

from clsqfit.batches.groups import read_groups
from clsqfit.batches.task import Task, Worker
from clsqfit.cli.options import given_entry
from clsqfit.job import prepare
from clsqfit.language.source import Source
from clsqfit.result.outcome import Series
from clsqfit.spec.load import load_spec
from clsqfit.stack import may_stack


def groups_of(curve, count=30, rows=(30, 45), noise=0.1, seed=0, x=None):
    random = np.random.default_rng(seed)
    parts = []
    for unit in range(count):
        size = random.integers(rows[0], rows[1] + 1)
        at = random.uniform(0, 5, size) if x is None else x(random, unit, size)
        sigma = noise * random.uniform(1, 2, len(at))
        y = curve(at, random) + random.normal(size=len(at)) * sigma.mean()
        parts.append((np.full(len(at), unit), at, y, sigma, random.normal(size=len(at))))
    return dict(
        zip(
            ["unit", "x", "y", "s", "t"], map(np.concatenate, zip(*parts, strict=True)), strict=True
        )
    )


def both_ways(folder, columns, **keys):
    """Each group's outcome from a stack, or its task if it was left; and its outcome alone."""
    path = str(write_table(folder / "groups.csv", **columns))
    job = prepare(load_spec(None, given_entry({"x": "x", "y": "y"} | keys)))
    assert may_stack(job)
    tables = read_groups(path, [job], [Source("unit", "--by")])
    tasks = [Task(path, table, 0, label) for label, table in tables.items()]
    worker = Worker([job], None)
    items = (item if isinstance(item, Series) else [item] for item in worker.stacked(tasks))
    return list(chain.from_iterable(items)), worker.run(tasks)


def assert_alike(stacked, alone, least=0.8, tolerance=1e-10):
    pairs = [(a, b) for a, b in zip(stacked, alone, strict=True) if not isinstance(a, Task)]
    assert len(pairs) >= least * len(alone)
    for ours, theirs in pairs:
        ours, theirs = asdict(ours), asdict(theirs)
        figures = {k: v and pytest.approx(v, 1e-8, 1e-12) for k, v in theirs.pop("figures").items()}
        assert ours.pop("figures") == figures
        assert list(ours["coefficients"]) == list(theirs["coefficients"])
        for (a, error), (b, wanted) in zip(
            ours.pop("coefficients").values(), theirs.pop("coefficients").values(), strict=True
        ):
            assert error == (wanted and pytest.approx(wanted, rel=1e-8))
            assert a is b is None or abs(a - b) <= tolerance * (abs(b) + wanted) * bool(wanted)
        for check, other in zip(ours.pop("checks"), theirs.pop("checks"), strict=True):
            assert (check.passed, check.value) == (other.passed, pytest.approx(other.value))
        assert ours == theirs


def wave(x, random):
    return 3 + random.normal() * x


@pytest.mark.parametrize(
    "keys",
    [
        {"basis": GAVIN, "constraints": ["y(5) = 11", "dy(0) = 0"], "errors": "independent"},
        {"basis": "1, x", "constraints": ["y(0) = 3"], "checks": ["r2 > 0.9", "y(2) > 3"]},
        {"basis": "poly(3)", "sigma": "s"},
        {"basis": "poly(2)", "sigma": "s", "absolute_sigma": "true"},
        {"basis": "1, x, t", "weights": "1/s^2", "where": "t > -1.5"},
        {"basis": "1, x", "constraints": ["a1 >= 0"], "order": "t"},
        {"basis": "spline(3)", "range": "0, 5"},
    ],
)
def test_a_stack_agrees_with_single_fits(tmp_path, keys):
    stacked, alone = both_ways(tmp_path, groups_of(wave), **keys)
    assert_alike(stacked, alone, least=0.1 if "errors" in keys else 0.8)


def test_replicates_give_the_same_lack_of_fit(tmp_path):
    columns = groups_of(wave, x=lambda *_: np.repeat(np.arange(8.0), 3))
    stacked, alone = both_ways(tmp_path, columns, basis="chebyshev(2)")
    assert alone[0].figures["lack_of_fit_p"] > 0
    assert_alike(stacked, alone)


@pytest.mark.parametrize("keys", [{"basis": "spline(3)"}, {"basis": "1, x", "sigma": "1 + fit^2"}])
def test_what_each_group_must_find_for_itself_is_not_shared(tmp_path, keys):
    stacked, alone = both_ways(tmp_path, groups_of(wave), **keys)
    assert sum(not isinstance(each, Task) for each in stacked) == 1
    assert_alike(stacked, alone, least=0)


@pytest.mark.parametrize("constraints", [[], ["y(0) = 1"]])
def test_groups_far_apart_keep_every_digit(tmp_path, constraints):
    def window(random, unit, size):
        return 1000.0 * unit + random.uniform(0, 500, size)

    columns = groups_of(lambda x, _: 1 + 1e-3 * x, count=100, noise=1e-4, x=window)
    stacked, _ = both_ways(tmp_path, columns, basis="poly(2)", constraints=constraints)
    done = [each for each in stacked if not isinstance(each, Task)]
    assert len(done) > 70
    powers = range(len(constraints), 3)
    with mpmath.workdps(80):
        for each in done[::9]:
            x, y = (columns[name][columns["unit"] == int(each.group)].tolist() for name in "xy")
            design = mpmath.matrix([[mpmath.mpf(at) ** k for k in powers] for at in x])
            exact = mpmath.lu_solve(design.T * design, design.T * (mpmath.matrix(y) - powers[0]))
            found = [value for value, _ in each.coefficients.values()]
            assert found[powers[0] :] == pytest.approx(list(map(float, exact)), rel=1e-13, abs=0)


SPOILERS = {
    "an outlier": lambda x, y: y + 5 * (np.arange(len(y)) == 7),
    "a drift": lambda x, y: y + np.sin(3 * x),
    "growing scatter": lambda x, y: 3 + (y - 3) * np.exp(x),
    "a fill value": lambda x, y: np.where(np.arange(len(y)) == 7, -999, y),
    "no noise": lambda x, y: 1 + 2 * x,
    "a bound that binds": lambda x, y: y - 10,
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_a_member_that_is_not_plain_is_left(tmp_path, spoiler):
    columns = groups_of(lambda x, _: 3.0, rows=(60, 60))
    own = columns["unit"] == 9
    columns["y"][own] = SPOILERS[spoiler](columns["x"][own], columns["y"][own])
    stacked, alone = both_ways(tmp_path, columns, basis="1, x", constraints=["a1 >= 0"])
    assert isinstance(stacked[9], Task)
    assert_alike(stacked, alone)


def test_gaps_are_counted_for_their_own_group(tmp_path):
    columns = groups_of(wave)
    columns["y"][::37] = np.nan
    columns["y"][columns["unit"] == 4] = np.nan
    stacked, alone = both_ways(tmp_path, columns, basis="1, x")
    assert alone[4].status == "error"
    assert any("Skipped" in note for each in alone for note in each.notes)
    assert_alike(stacked, alone)


FORMULAS = {
    "c + A*exp(-x/tau)": lambda x, r: (
        r.normal() + r.choice([-4, 4]) * np.exp(-x / r.uniform(0.5, 2))
    ),
    "A*exp(-(x-m)^2/(2*w^2))": lambda x, r: 5 * np.exp(-((x - r.uniform(1, 4)) ** 2) / 0.5),
    "V*x/(K + x)": lambda x, r: r.uniform(5, 9) * x / (r.uniform(0.3, 2) + x),
    "A*sin(w*x + p)": lambda x, r: 2 * np.sin(r.uniform(2, 2.4) * x + r.uniform(-3, 3)),
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_stack_of_formulas_agrees_with_a_search_of_each(tmp_path, formula):
    columns = groups_of(FORMULAS[formula], count=24, rows=(40, 50))
    assert_alike(*both_ways(tmp_path, columns, formula=formula), least=0.6, tolerance=1e-8)


@settings(max_examples=12)
@given(st.integers(0, 2**16), st.integers(1, 4), st.integers(8, 40), st.floats(0, 0.4))
def test_the_two_ways_agree_on_rows_near_every_threshold(
    tmp_path_factory, seed, degree, rows, bend
):
    def curve(x, random):
        return bend * np.sin(4 * x) + 0.1 * random.standard_t(3, len(x))

    columns = groups_of(curve, rows=(rows, rows + 3), seed=seed)
    stacked, alone = both_ways(tmp_path_factory.mktemp("rows"), columns, basis=f"poly({degree})")
    assert_alike(stacked, alone, least=0)


def test_files_give_the_same_digits_with_any_number_of_workers(tmp_path):
    columns = groups_of(wave, count=40)
    for unit in range(40):
        own = columns["unit"] == unit
        write_table(tmp_path / f"{unit:02}.csv", x=columns["x"][own], y=columns["y"][own])
    one, two = (run_json("batch", tmp_path, "-b", "poly(2)", "-j", jobs) for jobs in (1, 2))
    assert one == two
    for unit, record in enumerate(one):
        x, y = (columns[name][columns["unit"] == unit] for name in "xy")
        assert [record[f"a{j}"] for j in (3, 2, 1)] == pytest.approx(np.polyfit(x, y, 2), rel=1e-9)


@pytest.mark.parametrize("form", ["csv", "json", "markdown"])
def test_groups_print_alike_with_and_without_an_output_folder(tmp_path, form):
    """Without a folder most are held as a series, and with one each has its own outcome."""
    columns = groups_of(wave)
    columns["y"][[400, 700]] = np.nan, 50
    path = write_table(tmp_path / "groups.csv", **columns)
    options = ["batch", path, "--by", "unit", "-b", "1, x", "--sigma", "s", "--format", form]
    bare, kept = run(*options), run(*options, "-o", tmp_path / "out")
    assert (bare.stdout, bare.stderr) == (kept.stdout, kept.stderr)
    assert len(bare.stdout.splitlines()) > 30


VALUES = ["v: a1/a2", "w: y(2) - y'(4.9)*std_error(a1)", "a2", "log(a2)", "top: max(y)"]
CHECKS = ["-1 < a2 <= 1", "r2 > 0.5 and y(1) > 2", "outliers == 0", "a1 < 3 or a2 > 0", "v > 0"]
CHECKS += ["(log(a2) > -1) + (r2 > 0) >= 1", "1/exp(1e3*a2) < 1"]


@pytest.mark.parametrize(
    "keys",
    [
        *({"values": [each]} for each in VALUES),
        *({"values": [VALUES[0], "a2"], "checks": [each]} for each in CHECKS),
        {"constraints": ["y(0) = 3"], "checks": ["y(0) == 3", "y(0) > 3"]},
    ],
    ids=str,
)
def test_values_and_checks_of_a_stack_are_those_of_each_fit(tmp_path, keys):
    assert_alike(*both_ways(tmp_path, groups_of(wave), basis="1, x", **keys))


def test_values_of_a_stack_of_formulas(tmp_path):
    formula = "c + A*exp(-x/tau)"
    keys = {"values": ["half: tau*log(2)", "y(1)"], "checks": ["half < 1", "std_error(A) < 1"]}
    columns = groups_of(FORMULAS[formula], count=24, rows=(40, 50))
    for values in keys["values"], keys["values"][:1]:
        both = both_ways(tmp_path, columns, formula=formula, **keys | {"values": values})
        assert_alike(*both, least=0.6, tolerance=1e-8)


@pytest.mark.parametrize("order", ["x", "t"])
def test_ties_that_differ_among_the_members(tmp_path, order):
    columns = groups_of(wave, x=lambda random, _, size: random.integers(0, 12, size) / 2)
    columns["y"] += 0.1 * np.sin(40 * columns["x"]) * (columns["unit"] % 3 == 0)
    assert_alike(*both_ways(tmp_path, columns, basis="1, x", sigma="s", order=order), least=0.6)


def test_groups_whose_values_need_a_search_go_to_the_workers(tmp_path):
    path = write_table(tmp_path / "groups.csv", **groups_of(wave))
    options = ["batch", path, "--by", "unit", "-b", "1, x", "--value", "zero: root(y)"]
    one, two = (run_json(*options, "-j", jobs) for jobs in (1, 2))
    assert one == two
    assert [each["zero"] for each in one] == pytest.approx([-r["a1"] / r["a2"] for r in one])
