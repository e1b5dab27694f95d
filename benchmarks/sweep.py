"""Time every feature through the command, a batch and Python, to find the slow corners.

There are no peers here. A corner shows as a cell that is far above its neighbours, or as a time
that grows much more than tenfold with ten times the rows.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from run import ENVIRONMENT, HERE, timed

SMALL, MIDDLE, LARGE = 70, 30_000, 300_000  # rows
TABLES = 400  # of SMALL rows, in a batch
PYTHON_SECONDS = 0.5
DECAY = {"y": "decay", "formula": "c + A*exp(-x/tau)"}
CUBIC = {"y": "cubic", "basis": "poly(3)"}
RISE = {"y": "rise", "basis": "spline(8)"}
FEATURES = {
    "poly(3)": CUBIC,
    "with an equality": CUBIC | {"constraint": "y(0) = 1"},
    "with a check": CUBIC | {"check": "r2 > 0.1"},
    "with a check of rows": CUBIC | {"check": "abs(residual) < 100"},
    "with a value at a point": CUBIC | {"value": "gain: y'(2)"},
    "with a root and a maximum": CUBIC | {"value": ["top: argmax(y)", "half: root(y - 3)"]},
    "serial errors": CUBIC | {"y": "serial"},
    "uneven scatter": CUBIC | {"y": "uneven"},
    "Huber": CUBIC | {"robust": "huber"},
    "ridge": CUBIC | {"ridge": "0.1"},
    "degree chosen": CUBIC | {"basis": "poly(1..6)"},
    "spline": RISE,
    "monotone spline": RISE | {"constraint": "y' >= 0"},
    "smooth auto": RISE | {"basis": "spline(20)", "smooth": "auto"},
    "smooth auto, monotone": RISE | {"smooth": "auto", "constraint": "y' >= 0"},
    "a decay": DECAY,
    "a decay with a value": DECAY | {"value": "half_life: tau*log(2)"},
    "a decay through a point": DECAY | {"constraint": "y(0) = 6"},
    "a decay over a floor": DECAY | {"constraint": "y >= 1"},
    "a decay, Huber": DECAY | {"robust": "huber"},
    "two peaks": {"y": "peaks", "formula": "peaks(2) + poly(1)"},
    "a sine": {"y": "wave", "formula": "c + sine(1)"},
    "a logistic that misfits": {"y": "rise", "formula": "logistic()"},
    "a break": {"y": "bend", "formula": "breaks(1)"},
    "errors in x": CUBIC | {"x_sigma": "0.05", "sigma": "0.2"},
    "sigma that follows the curve": DECAY | {"sigma": "0.05*fit"},
    "Poisson": {"y": "count", "formula": "exp(a + b*x)", "noise": "poisson"},
    "Poisson, smooth auto": RISE | {"y": "count", "noise": "poisson", "smooth": "auto"},
    "binomial": {"y": "hit", "formula": "1/(1 + exp(-(x - m)/s))", "noise": "binomial"},
    "quantile": CUBIC | {"quantile": "0.9"},
    "minimax": CUBIC | {"minimax": "true"},
    "joint": DECAY | {"by": "lot", "share": "tau"},
}


def columns(rows, random):
    import numpy as np

    x, noise = np.sort(random.uniform(0, 8, rows)), random.normal(0, 0.2, rows)
    cubic, bump = 1 + 2 * x - 0.4 * x**2 + 0.02 * x**3, lambda at, w: np.exp(-(((x - at) / w) ** 2))
    return {
        "x": x,
        "lot": np.arange(rows) % 4,
        "cubic": cubic + noise,
        "serial": cubic + np.convolve(noise, 0.8 ** np.arange(30))[:rows],
        "uneven": cubic + noise * (0.2 + x),
        "rise": 3 * np.tanh(x - 4) + noise,
        "decay": 1 + 5 * np.exp(-x / 1.7) + noise / 2,
        "peaks": 0.1 * x + 5 * bump(2.5, 0.7) + 3 * bump(5, 0.9) + noise,
        "wave": 2 + np.sin(2.3 * x + 1) + noise,
        "bend": 1 + np.abs(x - 3.1) + noise,
        "count": random.poisson(np.exp(3 - 0.3 * x)),
        "hit": 1 * (random.logistic(4, 1, rows) < x),
    }


def write_inputs():
    import numpy as np
    import polars

    random = np.random.default_rng(1)
    for rows in SMALL, MIDDLE, LARGE:
        polars.DataFrame(columns(rows, random)).write_csv(f"sweep-{rows}.csv", float_precision=6)
    tables = [polars.DataFrame(columns(SMALL, random)) for _ in range(TABLES)]
    Path("sweep-files").mkdir(exist_ok=True)
    for number, table in enumerate(tables):
        table.write_csv(f"sweep-files/{number:04}.csv", float_precision=6)
    groups = (table.with_columns(unit=number) for number, table in enumerate(tables))
    polars.concat(groups).write_csv("sweep-groups.csv", float_precision=6)


def in_python(keys):
    """Seconds for each whole fit of a small table that is in memory, once all is loaded."""
    import numpy as np

    import clsqfit

    random, times = np.random.default_rng(2), []
    while len(times) < 3 or sum(times[1:]) < PYTHON_SECONDS:
        table, start = columns(SMALL, random), time.perf_counter()
        assert clsqfit.fit(table, x="x", **keys).record
        times.append(time.perf_counter() - start)
    return sum(times[1:]) / len(times[1:])


def row(keys):
    pairs = [(k, v) for k, vs in keys.items() for v in (vs if isinstance(vs, list) else [vs])]
    options = shlex.join(["--x=x", *(f"--{k.replace('_', '-')}={v}" for k, v in pairs)])
    batches = ["sweep-files", "sweep-files" if "by" in keys else "sweep-groups.csv --by unit"]
    commands = [f"fit sweep-{rows}.csv" for rows in (SMALL, MIDDLE, LARGE)]
    commands += [f"batch {each} --format csv" for each in batches]
    figures = [timed(f"{command} {options}", "output-0.txt", may_fail=True) for command in commands]
    script = [sys.executable, __file__, "--python", json.dumps(keys)]
    each = float(subprocess.run(script, check=True, stdout=-1, env=ENVIRONMENT).stdout)
    cells = [f"{seconds:.2f}" for seconds, _ in figures]
    return [*cells[:3], f"{figures[2][1]:.0f}", *cells[3:], f"{1000 * each:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only features whose name holds this")
    parser.add_argument("--folder", type=Path, default=HERE.parent / "build/bench")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(options.folder)
    # A child starts with its parent's peak memory, so the inputs are made apart from it.
    subprocess.run([sys.executable, __file__, "--inputs"], check=True)
    sizes = " | ".join(f"{rows:,} rows, s" for rows in (SMALL, MIDDLE, LARGE))
    print(f"| feature | {sizes} | MB | {TABLES} files, s | {TABLES} groups, s | Python, ms |")
    print("|---|" + 7 * "--:|")
    for name, keys in FEATURES.items():
        if options.k in name:
            print(f"| {' | '.join([name, *row(keys)])} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["--inputs"]:
        write_inputs()
    elif sys.argv[1:2] == ["--python"]:
        print(in_python(json.loads(sys.argv[2])))
    else:
        main()
