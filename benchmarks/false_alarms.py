"""How often a file with normal errors and nothing wrong is said to have an outlier."""

import numpy as np

import clsqfit

MODELS = {
    "`poly(2)`": {"basis": "poly(2)"},
    "`poly(2)`, `y(0) = 0`": {"basis": "poly(2)", "constraints": "y(0) = 0"},
    "`poly(2)`, `robust: huber`": {"basis": "poly(2)", "robust": "huber"},
}
ALPHAS = (0.05, 0.01, 0.001)
FILES = 20_000


def share_flagged(rows, alpha, keys):
    random, x = np.random.default_rng(0), np.linspace(0, 5, rows)
    tables = ({"x": x, "y": x**2 + random.normal(size=rows)} for _ in range(FILES))
    fits = (clsqfit.fit(t, checks="outliers == 0", outlier_alpha=alpha, **keys) for t in tables)
    return sum(not fit.passed for fit in fits) / FILES


print(f"| model | rows | {' | '.join(f'`outlier_alpha` {alpha}' for alpha in ALPHAS)} |")
print("|---" + "|--:" * (1 + len(ALPHAS)) + "|")
for name, keys in MODELS.items():
    for rows in (20, 200):
        shares = (f"{share_flagged(rows, alpha, keys):.4f}" for alpha in ALPHAS)
        print(f"| {name} | {rows} | {' | '.join(shares)} |", flush=True)
