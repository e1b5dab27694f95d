"""Running the real command, and small things that many tests want."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import clsqfit

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_data"
COMMAND = [sys.executable, "-m", "clsqfit"]
GAVIN = "1, x, sin(pi*x), cos(pi*x), exp(-x), x^2.5"


def run(*args, status=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, args)], capture_output=True, encoding="utf-8", timeout=120, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def run_json(*args, **options):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(run(*args, "--format", "json", **options).stdout, parse_constant=refuse)


def refusal(*args, **keys):
    """The message with which a fit is refused."""
    with pytest.raises(clsqfit.ClsqfitError) as caught:
        clsqfit.fit(*args, **keys)
    assert caught.value.remedy
    return str(caught.value)


def write_table(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = zip(*(np.asarray(values).tolist() for values in columns.values()), strict=True)
        csv.writer(file, lineterminator="\n").writerows([columns, *rows])
    return path


def read_table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def sample(name):
    table = np.genfromtxt(SAMPLES / name, delimiter=",", names=True)
    return {column: table[column] for column in table.dtype.names}


def noisy(function, count=40, low=0.0, high=5.0, noise=0.1, seed=0):
    random = np.random.default_rng(seed)
    x = np.sort(random.uniform(low, high, count))
    x[[0, -1]] = low, high
    return {"x": x, "y": function(x) + random.normal(0, noise, count)}


def field(fit, name):
    return np.array([getattr(each, name) for each in fit.record.coefficients], float)


def estimates(fit):
    return np.array(list(fit.estimates.values()))


def files_in(folder):
    return sorted(
        os.fspath(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()
    )
