"""Regression beyond the paper's tables.

python benchmarks/outcomes.py pbc                     early bilirubin against later albumin
python benchmarks/outcomes.py study FILE COLUMN [--family binary]
python benchmarks/outcomes.py coverage [--runs 40] [--method kernel]   other designs and slopes
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from paper_tables import METHODS, SLOPE, covered, show
from scipy.special import expit

import bayesfda as bf
from bayesfda.progress import replicate

FOLDS = 10
#: Population, subjects, visits, design and slope.
CASES = {
    "paper, 2 visits": ("paper", 500, 2, None, SLOPE),
    "paper, 8 visits": ("paper", 500, 8, None, SLOPE),
    "paper, 40 subjects": ("paper", 40, 6, None, SLOPE),
    "growth, 1 to 8 visits": ("growth", 300, (1, 8), None, lambda t: 2 * np.sin(4 * t)),
    "growth, short windows": ("growth", 300, 4, "snippets", lambda t: 3 * t - 1),
    "growth, 3 common times": ("growth", 300, 3, "common", lambda t: 2 * np.sin(4 * t)),
    "Brownian, 5 to 30 visits": ("brownian", 300, (5, 30), None, lambda t: 5 * np.cos(7 * t)),
}


def analyse(table: pd.DataFrame, outcome: pd.Series, family: str = "normal") -> None:
    """Both estimators, with each fold's outcomes held out of the regression in turn."""
    outcome = outcome.dropna()
    fold, rows = np.random.default_rng(0).permutation(len(outcome)) % FOLDS, {}
    for name, method in METHODS.items():
        fit = bf.fit(table, method=method)
        model = bf.regress(fit, outcome, family=family)
        print(f"\n{name}: {model}")
        show("Slope", model.slope(np.linspace(*fit.time_range, 7)).to_frame().set_index("time"), 3)
        parts = [
            bf.regress(fit, outcome[fold != k], family=family)
            .outcome()
            .sel(subject=outcome.index[fold == k].to_numpy())
            for k in range(FOLDS)
        ]
        held = pd.concat(part.to_frame().set_index("subject") for part in parts).loc[outcome.index]
        rows[name] = {
            "discrepancy": model.discrepancy,
            "noise variance": model.noise_variance,
            "held-out R2": 1 - np.mean((held["mean"] - outcome) ** 2) / np.var(outcome),
        }
        if family == "normal":
            rows[name]["held-out coverage"] = outcome.between(held["lower"], held["upper"]).mean()
    show("Summary", pd.DataFrame(rows).T, 3)


def pbc() -> None:
    table = bf.datasets.pbc()
    early = table.query("time <= 3")
    later = table.query("3 < time <= 6").groupby("id")["albumin"].last()
    analyse(early, later)
    slopes = {}
    for (name, method), count in product(METHODS.items(), (1, 2, 3)):
        fit = bf.fit(early, method=method, n_components=count)
        slope = bf.regress(fit, later, n_components=count if name == "kernel" else None).slope()
        slopes[name, count] = {"least": slope.mean.min().item(), "most": slope.mean.max().item()}
    show("The slope's range, by number of components", pd.DataFrame(slopes).T, 3)


def one_run(method: str, task: tuple[int, int]) -> dict:
    name, rng = list(CASES)[task[0]], np.random.default_rng(task)
    population, subjects, visits, design, slope = CASES[name]
    draw = partial(bf.simulate, population, visits=visits, design=design)
    study, new = (draw(subjects=n, seed=int(rng.integers(2**32))) for n in (subjects, 250))
    known = bf.LinearModel.from_slope(study.population, slope)
    truth, new_truth = (of.scores.to_pandas() @ known.coefficients[1:] for of in (study, new))
    fit, sd = bf.fit(study.visits, method=METHODS[method]), 0.5
    model = bf.regress(fit, truth + rng.normal(0, sd, subjects))
    binary = bf.regress(fit, expit(truth) > rng.random(subjects), family="binary")
    times = np.linspace(*fit.time_range, 25)
    true, band = known.slope(times).mean, model.slope(times).band()
    return {
        "case": name,
        "predictor": covered(model.linear_predictor(new.visits), new_truth),
        "outcome": covered(model.outcome(new.visits), new_truth + rng.normal(0, sd, 250)),
        "slope band": ((band.lower <= true) & (true <= band.upper)).all().item(),
        "log odds": covered(binary.linear_predictor(new.visits), new_truth),
        "converged": model.converged and binary.converged,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["pbc", "study", "coverage"])
    parser.add_argument("file", nargs="?", help="with the columns id, time and value")
    parser.add_argument("column", nargs="?", help="the outcome")
    parser.add_argument("--family", default="normal")
    parser.add_argument("--method", choices=list(METHODS), default="default")
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--jobs", type=int, default=None)
    options = parser.parse_args()
    if options.what == "pbc":
        pbc()
    elif options.what == "study":
        table = pd.read_csv(options.file)
        analyse(table, bf.read(table).trait(options.column), options.family)
    else:
        tasks = list(product(range(len(CASES)), range(options.runs)))
        work = partial(one_run, options.method)
        rows = replicate(work, tasks, description="Simulating", n_jobs=options.jobs)
        show("Coverage at 95%", pd.DataFrame(rows).groupby("case", sort=False).mean(), 3)


if __name__ == "__main__":
    main()
