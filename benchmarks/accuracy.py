"""Correct digits in the worst coefficient of each of NIST's certified linear regressions.

The folder holds NIST's NAME.dat files, or tables called *NAME.csv with y in the last column. The
reference is the exact fit to the decimal numbers in the file, which is what NIST certifies.
"""

import argparse
import warnings
from pathlib import Path

import mpmath
import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import clsqfit

# The powers of x in each model. Longley has a constant and six columns.
POWERS = {
    "Norris": range(2),
    "Pontius": range(3),
    "NoInt1": [1],
    "NoInt2": [1],
    "Filip": range(11),
    "Longley": None,
    **{f"Wampler{number}": range(6) for number in range(1, 6)},
}
FIRST_DATA_LINE = 61
MOST_DIGITS = 15  # that NIST gives


def cells(folder, name):
    """Rows of text, with y last."""
    if (path := folder / f"{name}.dat").exists():
        rows = map(str.split, path.read_text().splitlines()[FIRST_DATA_LINE - 1 :])
        return [[*row[1:], row[0]] for row in rows if row]
    if path := next(folder.glob(f"*{name}.csv"), None):
        return [line.split(",") for line in path.read_text().split()[1:]]
    raise SystemExit(f"{folder} has neither {name}.dat nor *{name}.csv")


def design(inputs, powers):
    return [[1, *row] if powers is None else [row[0] ** k for k in powers] for row in inputs]


def exact(rows, powers):
    rows = [list(map(mpmath.mpf, row)) for row in rows]
    terms = mpmath.matrix(design([row[:-1] for row in rows], powers))
    return mpmath.lu_solve(terms.T * terms, terms.T * mpmath.matrix([row[-1] for row in rows]))


def ours(table, powers):
    names = [f"x{j}" for j in range(1, len(table.T))] if powers is None else ["x"]
    basis = ["1", *names] if powers is None else [f"x^{k}" if k else "1" for k in powers]
    fit = clsqfit.fit(dict(zip([*names, "y"], table.T, strict=True)), basis=basis)
    return list(fit.estimates.values())


def plain_qr(terms, y):
    q, r = np.linalg.qr(terms)
    return np.linalg.solve(r, q.T @ y)


def scikit_learn(terms, y):
    has_constant = bool((terms[:, 0] == 1).all())
    model = LinearRegression(fit_intercept=has_constant).fit(terms[:, has_constant:], y)
    return [model.intercept_] * has_constant + list(model.coef_)


PEERS = {
    "plain QR": plain_qr,
    "numpy `lstsq`": lambda terms, y: np.linalg.lstsq(terms, y)[0],
    "statsmodels": lambda terms, y: sm.OLS(y, terms).fit().params,
    "scikit-learn": scikit_learn,
}


def digits(found, truth):
    worst = max(abs(mpmath.mpf(float(a)) / b - 1) for a, b in zip(found, truth, strict=True))
    return max(0.0, float(-mpmath.log10(max(worst, 10.0**-MOST_DIGITS))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    mpmath.mp.dps = 200
    warnings.simplefilter("ignore")
    scores = {}
    for name, powers in POWERS.items():
        rows = cells(folder, name)
        table, truth = np.array(rows, float), exact(rows, powers)
        terms = np.array(design(table[:, :-1], powers))
        answers = [ours(table, powers), exact(table.tolist(), powers)]
        answers += [peer(terms, table[:, -1]) for peer in PEERS.values()]
        scores[name] = [digits(each, truth) for each in answers]
    scores["**worst**"] = np.min(list(scores.values()), axis=0)
    print(f"| set | clsqfit | exact, on doubles | {' | '.join(PEERS)} |")
    print("|---" + "|--:" * (2 + len(PEERS)) + "|")
    for name, row in scores.items():
        print(f"| {name} | {' | '.join(f'{each:.1f}' for each in row)} |")


if __name__ == "__main__":
    main()
