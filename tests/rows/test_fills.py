"""Marks such as -999 are never fitted unasked, and like values among data are."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import estimates, refusal, run, run_json, write_table
from numpy.testing import assert_allclose

import clsqfit
from clsqfit.rows.fills import FillFinder

RANDOM = np.random.default_rng(0)


def fills(values, chunks=1):
    finder = FillFinder()
    for rows in np.array_split(np.arange(len(values)), chunks):
        finder.add(np.array([values], float)[:, rows], rows + 1)
    return dict(finder.fills(0))


@pytest.mark.parametrize("chunks", [1, 3])
@pytest.mark.parametrize(
    ("rest", "marks"),
    [
        ([3, 5, 7], [-999]),
        ([3, 5, 7], [999, -9999, -999]),
        (np.linspace(315, 420, 50), [-99.99]),
        (np.linspace(315, 420, 50), [float(np.float32(-99.99))]),
        (RANDOM.uniform(0, 360, 40), [999]),
        (RANDOM.uniform(0, 5000, 100), [-999]),
        (RANDOM.uniform(-50, 3000, 5000), [-9999]),
        (RANDOM.normal(1013, 8, 30), [9999.9]),
        (RANDOM.normal(101325, 500, 30), [9999]),
        (RANDOM.uniform(0, 14, 30), [99, -999.25, 32767]),
        (RANDOM.uniform(0.1, 0.9, 30), [-9.99]),
        ([1.2, 1.3, 1.1], [9.91e37, 9.969209968386869e36, -1e30]),
        ([0, 0, 0], [-999]),
        ([], [-999]),
    ],
)
def test_fill_values(rest, marks, chunks):
    values = [*rest, *marks, *marks]
    assert fills(values, chunks) == {mark: values.index(mark) + 1 for mark in marks}


@pytest.mark.parametrize(
    "values",
    [
        range(1000),
        range(-999, 1000, 111),
        [995, 997, 999],
        [999.9, 1010, 1012, 1013],
        [-999, 1, 1001, 2001],
        [1, 10, 100, 999],
        [0, 9.99, 99.9, 999, 9999],
        [0, 0, 99.9, 99.9],
        [97.1, 97.2, 99.9],
        [0, 10, 25, 50, 99],
        [-9.9, -2, 1, 3],
        [1e17, 2e17, 5e17, 1e20],
        [1, 2, 3, 1000],
        [99, 99, 99],
        [999, 999, 999],
        [65535, 65535],
    ],
)
def test_data(values):
    assert fills(values) == {}


def line(**changes):
    x = np.arange(1.0, 13)
    columns = {"x": x, "y": 1 + 2 * x, "s": 1 + x / 100, "t": 20 + x % 3}
    for name, value in changes.items():
        columns[name][4] = value
    return columns


@pytest.mark.parametrize("ending", ["memory", "csv", "parquet", "single.parquet", "xlsx"])
@pytest.mark.parametrize("column", "xyst")
def test_any_column_in_use_of_any_table_and_its_remedy(tmp_path, ending, column):
    table = pd.DataFrame(line(**{column: -99.99}), dtype="f4" if "single" in ending else "f8")
    source = table if ending == "memory" else tmp_path / f"table.{ending}"
    if ending != "memory":
        writer = {"csv": table.to_csv, "xlsx": table.to_excel}.get(ending, table.to_parquet)
        writer(source, index=False)
    keys = {"basis": "1, x", "sigma": "s", "where": "t < 30"}
    message = refusal(source, **keys)
    assert f"column '{column}'" in message
    assert f"line {6 if ending in ('csv', 'xlsx') else 5}" in message
    fit = clsqfit.fit(source, missing=re.findall(r"--missing=(\S+)\. ", message), **keys)
    assert_allclose(estimates(fit), [1, 2])
    assert fit.record.rows.skipped == 1


def test_a_value_that_is_not_fitted_does_no_harm():
    assert clsqfit.fit(line(t=-999), basis="1, x").record.rows.used == 12
    assert clsqfit.fit(line(y=-999), basis="1, x", where="y > 0").record.rows.used == 11
    assert clsqfit.fit(line(t=9999), basis="1", where="t == 9999").record.rows.used == 1


def test_none_says_that_it_is_data(tmp_path):
    columns = line(y=-999)
    path = write_table(tmp_path / "a.csv", **columns)
    assert "--missing none" in run("fit", path, "-b", "1, x", status=2).stderr
    found = run_json("fit", path, "-b", "1, x", "--missing", "none")["coefficients"]
    expected = np.polyfit(columns["x"], columns["y"], 1)[::-1]
    assert_allclose([each["estimate"] for each in found], expected)
    assert_allclose(estimates(clsqfit.fit(columns, basis="1, x", missing="none")), expected)


def test_each_group_is_judged_by_its_own_rows(tmp_path):
    y = [996, 997, 998, 999, 1, 2, 3, 999, -999, -999, -999, -999]
    path = write_table(tmp_path / "a.csv", g=np.repeat([*"abc"], 4), x=[1, 2, 3, 4] * 3, y=y)
    command = ["batch", path, "--by", "g", "-b", "1, x"]
    assert [each["status"] for each in run_json(*command, status=2)] == ["ok", "error", "error"]
    assert [each["status"] for each in run_json(*command, "--missing", "none")] == ["ok"] * 3


@pytest.mark.parametrize("mark", ["9999-12-31", "0001-01-01"])
def test_the_ends_of_the_calendar(mark):
    table = {"x": ["2024-01-01", "2024-01-02", mark], "y": [1, 3, 7]}
    assert f"line 3: the date {mark}" in refusal(table, basis="1, x")
    assert_allclose(estimates(clsqfit.fit(table, basis="1, x", missing=mark)), [1, 2])
    assert clsqfit.fit(table, basis="1, x", missing="none").record.rows.used == 3
