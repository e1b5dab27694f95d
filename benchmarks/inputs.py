"""Seeded input files for the benchmarks: inputs.py NAME writes KIND-ROWS.csv or a folder."""

import itertools
import sys
from pathlib import Path

import numpy as np
import polars
from peers.six_terms import design

random = np.random.default_rng(0)
_PART = 5_000_000
_units = itertools.count()  # A large file is made in parts, and its groups count on through them.


def six(rows):
    x = random.uniform(0, 5, rows)
    return polars.DataFrame(
        {"x": x, "y": design(x) @ [5, 0.1, -4, 2, -20, 0.1] + random.normal(size=rows)}
    )


def spoiled(rows):
    return six(rows).with_columns(y=polars.col("y") + 20 * (random.random(rows) < 0.05))


def sinc(rows, repeats=0):
    x = np.resize(random.uniform(-3, 3, rows - repeats), rows)
    return polars.DataFrame({"x": x, "y": np.sinc(x) + 0.1 * x + random.normal(0, 0.2, rows)})


def repeated(rows):
    return sinc(rows, 30)


def wavy(rows):
    x = random.uniform(0, 10, rows)
    return polars.DataFrame({"x": x, "y": 0.3 * x + np.sin(3 * x) + random.normal(0, 0.3, rows)})


def line(rows):
    x = random.uniform(0, 10, rows)
    return polars.DataFrame({"x": x, "y": x + random.normal(0, 0.3, rows)})


def step(rows):
    x = random.uniform(0, 10, rows)
    return polars.DataFrame({"x": x, "y": np.tanh(2 * (x - 5)) + random.normal(0, 0.3, rows)})


def cooling(rows):
    x = np.linspace(0, 60, rows)
    return polars.DataFrame({"x": x, "y": 21 + 63 * np.exp(-x / 18) + random.normal(0, 0.6, rows)})


def doublet(rows):
    x = np.linspace(400, 700, rows)
    peaks = 5 * np.exp(-0.5 * ((x - 520) / 9) ** 2) + 3 * np.exp(-0.5 * ((x - 548) / 12) ** 2)
    return polars.DataFrame({"x": x, "y": peaks + 1 + 0.002 * x + random.normal(0, 0.1, rows)})


def blurred(rows):
    true = random.uniform(-2, 2, rows)
    y = 1 + 2 * true + 0.5 * true**2 + 0.3 * true**3
    return polars.DataFrame({"x": random.normal(true, 0.05), "y": random.normal(y, 0.2)})


def counted(rows):
    x = random.uniform(-1, 1, rows)
    return polars.DataFrame({"x": x, "y": random.poisson(np.exp(1.4 - 0.4 * x - x * x))})


def folded(rows):
    return step(rows).with_columns(fold=np.arange(rows) % 5)


def grouped(rows):
    return six(rows).with_columns(unit=np.fromiter(_units, int, rows // 50).repeat(50))


def decays(rows):
    unit, x = np.arange(rows) // 50, np.resize(np.linspace(0, 10, 50), rows)
    c, height, tau = (random.uniform(*ends, rows // 50)[unit] for ends in ((-2, 5), (1, 6), (1, 4)))
    y = c + height * np.exp(-x / tau) + random.normal(0, 0.1, rows)
    return polars.DataFrame({"x": x, "y": y, "unit": unit})


def wide(rows, columns=500):
    table = random.normal(size=(rows, 20)) @ random.normal(size=(20, columns)) + random.normal(
        size=(rows, columns)
    )
    return polars.DataFrame(table, [f"c{j}" for j in range(1, columns + 1)]).with_columns(
        y=table @ random.normal(size=columns) + random.normal(size=rows)
    )


def narrow(rows):
    return wide(rows, 50)


def spectra(rows):
    return wide(rows, 3000)


def text(frame, **options):
    return frame.write_csv(float_precision=6, **options)


def dated(rows):
    times = np.datetime64("2024-01-01", "ms") + np.arange(rows) * (432_000_000 // rows)
    return text(six(rows).sort("x").with_columns(x=times), datetime_format="%Y-%m-%dT%H:%M:%S%.3f")


def gappy(rows):
    frame = six(rows)
    return text(
        frame.with_columns(y=frame["y"].scatter(np.flatnonzero(random.random(rows) < 0.01), None))
    )


FORMS = {
    "semicolons": lambda rows: text(six(rows), separator=";", decimal_comma=True),
    "quoted": lambda rows: text(six(rows), quote_style="always"),
    "framed": lambda rows: f"Bench run\nOperator,7\n\n{text(six(rows))}\nEnd of data\n",
    "gappy": gappy,
    "aligned": lambda rows: (
        f"{'x':>12}{'y':>14}\n" + "".join(f"{x:12.6f}{y:14.6f}\n" for x, y in six(rows).rows())
    ),
    "dated": dated,
}


def write(path):
    kind, count = path.stem.split("-")
    draft, count = path.with_name("draft"), int(count)
    if kind == "files":
        draft.mkdir()
        for number in range(count):
            (draft / f"{number:05}.csv").write_text(text(six(200)))
    elif kind in FORMS:
        draft.write_text(FORMS[kind](count))
    else:
        with draft.open("w") as file:
            for first in range(0, count, _PART):
                file.write(
                    text(globals()[kind](min(_PART, count - first)), include_header=not first)
                )
    draft.rename(path)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
