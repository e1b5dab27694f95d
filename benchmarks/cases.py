"""What is timed, against what, and which answers must agree."""

import json
from collections.abc import Callable
from typing import NamedTuple

TERMS = '-b "1, x, sin(pi*x), cos(pi*x), exp(-x), x^2.5"'
SIX = f'{TERMS} -c "y(5) = 11" -c "dy(0) = 0"'
WIDTHS = "[0.03,0.1,0.3,1,3]"
GRID = '--ridge "geomspace(1e-4, 100, 25)" --cv 10'


def coefficients(result):
    return [each["estimate"] for each in result["coefficients"]]


def per_fit(records):
    return [[record[f"a{j}"] for j in range(1, 7)] for record in records]


def statistic(name):
    return lambda result: [result["statistics"][name]]


def cv_error(result):
    return [result["cv"]["chosen"]["error"]]


class Case(NamedTuple):
    """`command` is clsqfit's arguments, or a script. `answer` reads its `--format json` output."""

    name: str
    command: str
    peers: dict[str, str]  # each a script in peers/ with its arguments; the quickest counts
    answer: Callable | None = coefficients
    tolerance: float = 1e-8
    must: float | None = 1  # times the peer's speed
    goal: float | None = None
    megabytes: int | None = None  # the most that it may take


def dgglse(path, **options):
    return {"pandas + dgglse": f"dgglse.py {path} '{json.dumps(options)}'"}


def file_form(name, kind, **options):
    path = f"{kind}-1000000.csv"
    return Case(f"1 million rows, {name}", f"fit {path} {SIX}", dgglse(path, **options))


def obvious(name, job, path, options, answer, tolerance=1e-8, peer="pandas + numpy", must=None):
    peers = {peer: f"obvious.py {job} {path}"}
    return Case(
        name, f"fit {path} {options}", peers, answer, tolerance, must=must, goal=2 if must else 1
    )


HEADLINE = [
    Case("50 rows, table", f"fit six-50.csv {SIX}", dgglse("six-50.csv"), must=2.7, goal=4),
    Case(
        "500 rows, -o with plots",
        f"fit six-500.csv {SIX} -o out/one",
        {"pandas + statsmodels + matplotlib": "statsmodels_fits.py six-500.csv out/peer"},
        must=2.3,
        goal=2.5,
        megabytes=300,
    ),
    Case(
        "10 million rows",
        f"fit six-10000000.csv {SIX}",
        dgglse("six-10000000.csv"),
        must=2,
        goal=4,
        megabytes=450,
    ),
    Case(
        "10 million rows, quickest script",
        f"fit six-10000000.csv {SIX}",
        {
            f"{reader} + normal equations": f"normal_equations.py six-10000000.csv {reader}"
            for reader in ("polars", "loadtxt")
        },
        must=2,
        goal=3,
        megabytes=450,
    ),
    # The peer leaves one row out and we use ten folds, so the errors agree only closely.
    Case(
        "200,000 rows, 60 kernels, 125 candidates",
        f'fit sinc-200000.csv -b "gauss({WIDTHS}, centers=60)" {GRID}',
        {"scikit-learn RidgeCV": f"ridge_cv.py sinc-200000.csv {WIDTHS} 60"},
        cv_error,
        1e-3,
        must=10,
        goal=12,
        megabytes=300,
    ),
    Case(
        "1,500 rows, a kernel at each, 125 candidates",
        f'fit sinc-1500.csv -b "gauss({WIDTHS})" {GRID}',
        {"scikit-learn RidgeCV": f"ridge_cv.py sinc-1500.csv {WIDTHS}"},
        cv_error,
        1e-2,
        must=2,
        goal=5,
        megabytes=450,
    ),
]
SHAPE = [
    Case(
        "monotone spline(30), 300,000 rows",
        'fit step-300000.csv -b "spline(30)" -c "dy >= 0"',
        {"cvxpy + Clarabel": "monotone_cvxpy.py step-300000.csv"},
        statistic("sse"),
        1e-6,
        must=15,
        megabytes=300,
    ),
    Case(
        "Huber, 1 million rows",
        f"fit spoiled-1000000.csv {TERMS} --robust huber",
        {"statsmodels RLM": "huber_rlm.py spoiled-1000000.csv"},
        tolerance=1e-5,
        must=12,
        megabytes=300,
    ),
    Case(
        "Huber, 1 million rows, quickest script",
        f"fit spoiled-1000000.csv {TERMS} --robust huber",
        {"RLM, stopped by its coefficients": "huber_rlm.py spoiled-1000000.csv tuned"},
        tolerance=1e-5,
    ),
    Case(
        "spline(40), smooth auto, 100,000 rows",
        'fit sinc-100000.csv -b "spline(40)" --smooth auto',
        {"pyGAM gridsearch": "pygam_search.py sinc-100000.csv"},
        statistic("rmse"),
        1e-3,
        must=4,
        goal=10,
    ),
]
# The peer is given a good start and we are given none. It stops at about six digits.
FORMULAS = [
    Case(
        "a decay, 60 rows",
        'fit cooling-60.csv -f "Tinf + A*exp(-x/tau)"',
        {"pandas + curve_fit": "curve_fit.py cooling-60.csv"},
        tolerance=1e-6,
        must=2,
        goal=3,
    ),
    Case(
        "peaks(2) + poly(1), 2 million rows",
        'fit doublet-2000000.csv -f "peaks(2) + poly(1)"',
        {"pandas + curve_fit": "curve_fit.py doublet-2000000.csv"},
        tolerance=1e-6,
        must=2,
        goal=4,
        megabytes=300,
    ),
]
FILES = [
    file_form("plain", "six"),
    file_form("semicolons, decimal commas", "semicolons", sep=";", decimal=","),
    file_form("quoted", "quoted"),
    file_form("preamble and footer", "framed", skiprows=3, nrows=1_000_000),
    file_form("1% missing", "gappy"),
    file_form("aligned spaces", "aligned", sep=r"\s+"),
    file_form("ISO timestamps", "dated", parse_dates=["x"], date_format="ISO8601"),
]
BATCH = [
    Case(
        "2,000 files, with errors",
        f"batch files-2000 {SIX} --format csv",
        {"statsmodels loop": "statsmodels_fits.py files-2000"},
        per_fit,
        must=8,
        goal=12,
    ),
    Case(
        "2,000 files, with errors, quickest script",
        f"batch files-2000 {SIX} --format csv",
        {"statsmodels OLS in the null space": "statsmodels_ols.py files-2000"},
        per_fit,
    ),
    Case(
        "2,000 files",
        f"batch files-2000 {SIX} --format csv",
        dgglse("files-2000"),
        per_fit,
        must=2,
        goal=3,
    ),
    Case(
        "20,000 files",
        f"batch files-20000 {SIX} --format csv",
        dgglse("files-20000"),
        per_fit,
        goal=2,
    ),
    Case(
        "--by, 30,000 groups of 50 rows, with errors",
        f"batch grouped-1500000.csv --by unit {SIX} --format csv",
        {"pandas + numpy loop": "groups_with_errors.py grouped-1500000.csv unit"},
        per_fit,
        must=2,
        goal=4,
    ),
    Case(
        "the same, with two checks and a value",
        f'batch grouped-1500000.csv --by unit {SIX} --check "r2 > 0" --check "a2 < 100"'
        ' --value "slope: dy(2)" --format csv',
        {"that loop, without them": "groups_with_errors.py grouped-1500000.csv unit"},
        per_fit,
    ),
    Case(
        "--by, 20,000 decays of 50 rows",
        'batch decays-1000000.csv --by unit -f "c + A*exp(-x/tau)" --format csv',
        {"pandas + curve_fit loop": "groups_curve_fit.py decays-1000000.csv unit"},
        lambda records: [[each[name] for name in ("c", "A", "tau")] for each in records],
        tolerance=1e-4,
        must=1.5,
        goal=3,
    ),
    Case(
        "--each, 40 files",
        f"batch files-40 {SIX} --each -o out/each",
        {"statsmodels + matplotlib loop": "statsmodels_fits.py files-40 out/peer"},
        per_fit,
    ),
    Case(
        "predict, 1 million rows",
        "predict fit.json --data six-1000000.csv --format csv",
        {"pandas + scipy": "predict_pandas.py fit.json six-1000000.csv"},
        None,
    ),
]
BREADTH = [
    Case("--help", "fit --help", {"argparse + pandas": "obvious.py --help"}, None),
    obvious(
        "50 rows, JSON",
        "intervals",
        "six-50.csv",
        '-b "poly(3)" --format json',
        coefficients,
        peer="pandas + scipy",
    ),
    obvious(
        "poly(8), 1 million rows", "poly", "six-1000000.csv", '-b "poly(8)"', statistic("rmse")
    ),
    obvious(
        "chebyshev(8), 1 million rows",
        "poly",
        "six-1000000.csv",
        '-b "chebyshev(8)"',
        statistic("rmse"),
        must=1.5,
    ),
    obvious(
        "fourier(10), 1 million rows",
        "fourier",
        "six-1000000.csv",
        '-b "fourier(10, 5)"',
        statistic("rmse"),
    ),
    obvious(
        "20 kernels, 1 million rows",
        "gauss",
        "six-1000000.csv",
        '-b "gauss(0.3, 20)"',
        statistic("rmse"),
    ),
    obvious(
        "spline(20), 1 million rows",
        "spline",
        "six-1000000.csv",
        '-b "spline(20)"',
        statistic("rmse"),
        peer="pandas + scipy",
    ),
    obvious(
        "leave-one-out, 8 degrees, 1 million rows",
        "leave_one_out",
        "six-1000000.csv",
        '-b "poly(1..8)" --cv loo',
        cv_error,
    ),
    obvious(
        "20 radii, 60 kernels, 5,000 rows",
        "radius",
        "six-5000.csv",
        '-b "gauss(0.2, 60)" --radius "geomspace(1, 30, 20)" --cv-split blocks',
        cv_error,
        1e-6,
        "pandas + scipy",
    ),
    obvious(
        "components(1..30) of 500 columns, 1,000 rows",
        "components",
        "wide-1000.csv",
        '-b "1, columns(c1..c500)" --subspace "components(1..30)" --cv-split blocks',
        cv_error,
        must=1.5,
    ),
    obvious(
        "5 monotone splines, 5 folds, 2,000 rows",
        "monotone_search",
        "folded-2000.csv",
        '--x x -b "spline([4, 6, 8, 10, 12])" -c "dy >= 0" --cv-group fold',
        cv_error,
        1e-4,
        "cvxpy + Clarabel",
    ),
    obvious(
        "Huber, 6 degrees, 10 folds, 5,000 rows",
        "robust_search",
        "spoiled-5000.csv",
        '-b "poly(1..6)" --robust huber --cv-split blocks',
        cv_error,
        1e-4,
        "statsmodels RLM",
    ),
    obvious(
        "2,001 terms, 20,000 rows",
        "many_terms",
        "six-20000.csv",
        '-b "fourier(1000, 5)"',
        statistic("rmse"),
    ),
    obvious(
        "500 columns, 20,000 rows",
        "many_columns",
        "wide-20000.csv",
        '-b "1, columns(c1..c500)"',
        statistic("rmse"),
        must=1.5,
    ),
    obvious(
        "residuals.csv, 10 million rows",
        "residual_file",
        "six-10000000.csv",
        '-b "poly(3)" -o out/big',
        coefficients,
    ),
    Case(
        "clsqfit.fit, 2,000 times",
        "python_loop.py clsqfit",
        {"statsmodels loop": "python_loop.py statsmodels"},
        list,
    ),
]
SCALE = [
    Case(
        name,
        f"{'batch' if '--by' in command else 'fit'} {command}",
        {},
        None,
        must=None,
        megabytes=megabytes,
    )
    for name, command, megabytes in [
        ("rows: 10 million", f"six-10000000.csv {SIX}", 450),
        ("rows: 100 million", f"six-100000000.csv {SIX}", 500),
        ("groups: 30,000", f"grouped-1500000.csv --by unit {SIX} --format csv", None),
        ("groups: 300,000", f"grouped-15000000.csv --by unit {SIX} --format csv", None),
        ("monotone knots: 150", 'wavy-20000.csv -b "spline(150)" -c "dy >= 0"', None),
        ("monotone knots: 1,500", 'wavy-20000.csv -b "spline(1500)" -c "dy >= 0"', None),
        (
            "monotone spline(600): 200,000 rows",
            'wavy-200000.csv -b "spline(600)" -c "dy >= 0"',
            None,
        ),
        (
            "monotone leave-one-out: 60,000 rows",
            'step-60000.csv -b "spline(10)" -c "dy >= 0" --cv loo',
            None,
        ),
        (
            "ridge on 3,000 columns: 2,000 rows",
            'spectra-2000.csv -b "1, columns(c1..c3000)" --ridge 10',
            None,
        ),
        ("columns: 50", 'narrow-20000.csv -b "1, columns(c1..c50)"', None),
        ("columns: 500", 'wide-20000.csv -b "1, columns(c1..c500)"', None),
        ("terms: 201", 'six-20000.csv -b "fourier(100, 5)"', None),
        ("terms: 2,001", 'six-20000.csv -b "fourier(1000, 5)"', None),
    ]
]
GROUPS = {
    "headline": HEADLINE,
    "shape": SHAPE,
    "formulas": FORMULAS,
    "files": FILES,
    "batch": BATCH,
    "breadth": BREADTH,
    "scale": SCALE,
}
