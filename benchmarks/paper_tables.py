"""Tables 1 and 2 of the predictive-distributions paper, for both estimators.

    python benchmarks/paper_tables.py [--runs 200] [--jobs 2]

Table 1 is the discrepancy, and Table 2 a thousand times the uniformity distance. Both are of the
plug-in distributions, as in the paper. Coverage is of the default 95% intervals for new subjects.
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import bayesfda as bf
from bayesfda.progress import replicate
from bayesfda.regression import LinearModel

INTERCEPT, SLOPE = 0.5, np.array([1, -1, 0.5, -0.5])
NEW_SUBJECTS = 250
#: The outcome's noise sds that go with each of the curves'. They share a fit.
NOISES = {0.5: (0.5, 1.0), 1.0: (0.5,)}
VISITS, SUBJECTS = (2, 8, 20), (500, 2000)
CELL = ["sd X", "sd Y", "visits", "subjects"]
METHODS = {"kernel": "local-linear", "default": "likelihood"}

# As printed in the paper, row by row.
PAPER = pd.DataFrame(
    {
        "discrepancy": np.ravel(
            [
                [3.008, 2.645, 1.492, 1.477, 0.863, 0.853],
                [3.863, 3.421, 2.255, 2.237, 1.612, 1.606],
                [3.639, 3.449, 2.540, 2.418, 1.729, 1.715],
            ]
        ),
        "uniformity": np.ravel(
            [
                [1.74, 0.62, 0.85, 0.46, 0.76, 0.37],
                [2.18, 0.75, 1.22, 0.58, 1.25, 0.52],
                [2.95, 1.54, 1.05, 0.44, 0.82, 0.45],
            ]
        ),
    },
    pd.MultiIndex.from_tuples(
        [(x, y, m, n) for x in NOISES for y in NOISES[x] for m, n in product(VISITS, SUBJECTS)],
        names=CELL,
    ),
)


def linear_predictor(study) -> pd.Series:
    return INTERCEPT + study.scores.to_pandas() @ SLOPE


def covered(predictive: bf.Predictive, truth: pd.Series) -> float:
    return float((abs(predictive.cdf(truth) - 0.5) <= 0.475).mean())


def one_run(methods: list[str], task: tuple[float, int, int, int]) -> list[dict]:
    noise, visits, subjects, run = task
    rng = np.random.default_rng([int(10 * noise), visits, subjects, run])
    study, new = (
        bf.simulate(subjects=n, visits=visits, noise_sd=noise, seed=int(rng.integers(2**32)))
        for n in (subjects, NEW_SUBJECTS)
    )
    truth, new_truth = linear_predictor(study), linear_predictor(new)
    error, new_error = rng.standard_normal(subjects), rng.standard_normal(NEW_SUBJECTS)
    rows = []
    for method in methods:
        fit = bf.fit(study.visits, method=METHODS[method])
        for sd in NOISES[noise]:
            model = bf.regress(fit, truth + sd * error)
            row = dict(zip(CELL, (noise, sd, visits, subjects), strict=True))
            row |= {"method": method, "discrepancy": model.discrepancy}
            row["uniformity"] = 1000 * bf.uniformity(model.plug_in.linear_predictor(), truth)
            if method == "default":
                row["with error"] = 1000 * bf.uniformity(model.linear_predictor(), truth)
                row["covers predictor"] = covered(model.linear_predictor(new.visits), new_truth)
                outcome = new_truth + sd * new_error
                row["covers outcome"] = covered(model.outcome(new.visits), outcome)
            rows.append(row)
    return rows


def population_values() -> pd.Series:
    """Equation 11, averaged over the visit times of 100,000 subjects."""
    values = {}
    for noise, visits in product(NOISES, VISITS):
        study = bf.simulate(subjects=100_000, visits=visits, noise_sd=noise, seed=0)
        for sd in NOISES[noise]:
            known = LinearModel.from_slope(study.population, SLOPE, noise_variance=sd**2)
            values[noise, sd, visits] = known.expected_discrepancy(study.visits)
    return pd.Series([values[cell[:3]] for cell in PAPER.index], PAPER.index)


def show(title: str, table: pd.DataFrame, digits: int) -> None:
    print(f"\n{title}\n{table.reset_index().round(digits).to_string(index=False)}")


def report(runs: pd.DataFrame) -> None:
    cells = runs.groupby(["method", *CELL])
    means, errors = cells.mean(), cells.sem()
    found = {name: means[name].unstack("method").reindex(PAPER.index) for name in PAPER}
    population = population_values()
    first = found["discrepancy"].assign(paper=PAPER["discrepancy"], population=population)
    show("Table 1: discrepancy", first, 3)
    second = found["uniformity"].assign(paper=PAPER["uniformity"])
    show("Table 2: uniformity x 1000", second, 2)
    summary = {
        "distance from population": first.sub(population, axis=0).abs().mean().drop("population"),
        "uniformity": second.mean(),
    }
    table = pd.DataFrame(summary)
    table = table.join((table / table.loc["paper"]).add_suffix(" / paper's"))
    table = table.join(errors[list(PAPER)].groupby("method").max().add_prefix("largest se of "))
    show("Averages over the cells", table, 3)
    if "default" in means.index:
        more = means.loc["default"].drop(columns=list(PAPER))
        show("Default estimator, with estimation error: uniformity x 1000 and coverage", more, 3)
        show("Their averages", more.mean().to_frame("mean"), 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="simulated studies a cell")
    parser.add_argument("--jobs", type=int, default=None, help="joblib workers")
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    options = parser.parse_args()
    tasks = list(product(NOISES, VISITS, SUBJECTS, range(options.runs)))
    work = partial(one_run, options.methods)
    done = replicate(work, tasks, description="Simulating", n_jobs=options.jobs)
    report(pd.DataFrame([row for rows in done for row in rows]))


if __name__ == "__main__":
    main()
