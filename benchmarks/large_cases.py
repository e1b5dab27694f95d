"""Large models: many knots, more columns than rows, and a kernel at each row."""

from cases import GRID, WIDTHS, Case, cv_error, statistic


def monotone(name, path, must, form=""):
    peer = "cvxpy on the normal equations" if form else "sparse cvxpy + Clarabel"
    # The peer lets the slope dip between its points, and so its sum of squares is a little lower.
    return Case(
        f"monotone spline(600), 20,000 rows {name}",
        f'fit {path} -b "spline(600)" -c "dy >= 0"',
        {peer: f"monotone_sparse.py {path} 600 6000 {form}"},
        statistic("sse"),
        1e-4,
        must=must,
        goal=3,
        megabytes=500,
    )


LARGE = [
    monotone("that often fall", "wavy-20000.csv", must=1),
    monotone("that often fall, quickest script", "wavy-20000.csv", must=None, form="normal"),
    monotone("on a noisy line", "line-20000.csv", must=None),
    Case(
        "monotone spline(30), 300,000 rows, quickest script",
        'fit step-300000.csv -b "spline(30)" -c "dy >= 0"',
        {"cvxpy on the normal equations": "monotone_cvxpy.py step-300000.csv normal"},
        statistic("sse"),
        1e-6,
    ),
    Case(
        "ridge, 200 rows of 3,000 columns",
        'fit spectra-200.csv -b "1, columns(c1..c3000)" --ridge 10',
        {"scikit-learn Ridge": "ridge.py spectra-200.csv 10"},
        must=1.5,
        goal=3,
        megabytes=300,
    ),
    Case(
        "1,500 rows, 30 of them repeats, a kernel at each",
        f'fit repeated-1500.csv -b "gauss({WIDTHS})" {GRID}',
        {"scikit-learn RidgeCV": f"ridge_cv.py repeated-1500.csv {WIDTHS}"},
        cv_error,
        1e-2,
        must=2,
        goal=5,
        megabytes=450,
    ),
    Case(
        "monotone spline(10), leave-one-out, 6,000 rows",
        'fit step-6000.csv -b "spline(10)" -c "dy >= 0" --cv loo',
        {},
        None,
        must=None,
    ),
]
