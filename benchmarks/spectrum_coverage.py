"""Do the spectrum's intervals and bands cover? Prints a table and draws its figure.

python benchmarks/spectrum_coverage.py [--runs 200] [--seed 0] [--method likelihood ...]
"""

import argparse
import itertools
import warnings
from functools import partial

import numpy as np
import pandas as pd
from spectrum_truth import cosines, figure, save, signed

import bayesfda as bf
from bayesfda.progress import replicate

#: Subjects, visits each, and the noise's sd.
DESIGNS = {"sparse": (1000, 3, 0.5), "medium": (400, 10, 0.5), "dense": (200, 40, 0.5)}
SCORES = {"normal": None, "t(6)": 6.0}
METHODS = ("likelihood", "local-linear", "local-constant")
TIMES = np.linspace(0, 1, 26)


def one_study(method: str, design: str, scores: str, seed: int) -> list[dict[str, object]]:
    """A row for each supported component, and one for the covariance."""
    subjects, visits, noise_sd = DESIGNS[design]
    truth = cosines()
    study = bf.simulate(
        truth,
        subjects=subjects,
        visits=visits,
        noise_sd=noise_sd,
        score_df=SCORES[scores],
        seed=seed,
    )
    with warnings.catch_warnings(action="ignore", category=bf.ConvergenceWarning):
        fit = bf.fit(study.visits, method=method)
    found = bf.spectrum(fit)
    values = truth.eigenvalues.to_numpy()
    shapes = found.eigenfunctions(TIMES).isel(component=slice(max(found.supported, 1)))
    lower, upper = (limit.to_numpy() for limit in shapes.band())
    true = truth.eigenfunctions(TIMES).to_numpy()
    aligned = signed(true[: len(lower)], shapes.mean.to_numpy())
    fitted = fit.eigenfunctions(TIMES).to_numpy()[: len(lower)]
    error = np.trapezoid((fitted - signed(aligned, fitted)) ** 2, TIMES)
    surface, covariance = found.covariance(TIMES).band(), truth.covariance(TIMES)
    inside = (surface.lower <= covariance) & (covariance <= surface.upper)
    rows: list[dict[str, object]] = [
        {"supported": found.supported, "covariance_band": float(inside.all())}
    ]
    for k, row in enumerate(found.table.head(found.supported).itertuples()):
        rows.append(
            {
                "eigenvalue": float(row.lower <= values[k] <= row.upper),
                "share": float(row.share_lower <= values[k] / values.sum() <= row.share_upper),
                "shape_band": float(np.all((lower[k] <= aligned[k]) & (aligned[k] <= upper[k]))),
                "actual": error[k],
                "expected": row.expected_error**2,
            }
        )
    return rows


def measure(methods: list[str], runs: int, seed: int) -> pd.DataFrame:
    cells = {}
    for number, (design, scores) in enumerate(itertools.product(DESIGNS, SCORES)):
        seeds = range((6 * seed + number) * runs, (6 * seed + number + 1) * runs)
        for method in methods:
            work = partial(one_study, method, design, scores)
            studies = replicate(work, seeds, description=f"{method}, {design}, {scores}")
            cells[method, design, scores] = pd.DataFrame(itertools.chain(*studies)).mean()
    table = pd.DataFrame(cells).T.rename_axis(["method", "design", "scores"]).loc[methods]
    table["actual_over_expected"] = np.sqrt(table.pop("actual") / table.pop("expected"))
    return table


def draw(table: pd.DataFrame) -> None:
    panels = {
        "eigenvalue": ("Eigenvalue intervals", 0.92, 0.98),
        "shape_band": ("Eigenfunction bands", 0.9, 1),
        "covariance_band": ("Covariance bands", 0.9, 1),
    }
    for axis, (column, (title, least, most)) in zip(axes := figure(3), panels.items(), strict=True):
        axis.axhspan(least, most, color="0.9", label="target")
        for marker, (method, rows) in zip("os^", table.groupby("method", sort=False), strict=False):
            labels = [f"{design}\n{scores}" for _, design, scores in rows.index]
            axis.plot(labels, rows[column], marker, label=method)
        axis.set(title=title, ylim=(min(0.8, table[column].min() - 0.02), 1.005))
    axes[0].set_ylabel("coverage at 95%")
    axes[0].legend()
    save(axes, "spectrum-coverage")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--method", nargs="+", choices=METHODS, default=list(METHODS))
    options = parser.parse_args()
    result = measure(options.method, options.runs, options.seed)
    print(result.round(3).to_string())
    draw(result)
