"""statsmodels, for standard errors: of each file of a folder, or with tables and plots too."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from six_terms import ROWS, VALUES, design


def fit(file, folder):
    frame = pd.read_csv(file)
    result = sm.GLM(frame["y"].to_numpy(), design(frame["x"].to_numpy())).fit_constrained(
        (ROWS, VALUES)
    )
    errors = result.bse
    if folder:
        report(frame, result, errors, folder)
    return result.params.tolist()


def report(frame, result, errors, folder):
    import matplotlib

    matplotlib.use("Agg")
    import matplotlib.pyplot as plt

    folder.mkdir(parents=True, exist_ok=True)
    table = {"estimate": result.params, "std_error": errors, "p_value": result.pvalues}
    pd.DataFrame(table).to_csv(folder / "coefficients.csv")
    frame = frame.assign(fit=result.fittedvalues, residual=result.resid_response)
    frame.to_csv(folder / "residuals.csv")
    x = np.linspace(frame["x"].min(), frame["x"].max(), 400)
    curve = design(x) @ result.params
    reach = 1.96 * np.sqrt(np.abs(np.sum(design(x) @ result.cov_params() * design(x), 1)))
    for name in ("y", "residual"):
        figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
        axes.plot(frame["x"], frame[name], ".", label="data")
        if name == "y":
            axes.plot(x, curve, label="fit")
            axes.fill_between(x, curve - reach, curve + reach, alpha=0.2, label="95% band")
            axes.legend(loc="upper left")
        axes.set(xlabel="x", ylabel=name)
        figure.savefig(folder / f"{name}.png", dpi=200)
        plt.close(figure)


path, output = Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None
if path.is_dir():
    print([fit(file, output and output / file.stem) for file in sorted(path.iterdir())])
else:
    print(fit(path, output))
