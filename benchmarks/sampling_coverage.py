"""Coverage of the learned model's 95% curve intervals, and its error, on the yardstick's cases.

python benchmarks/sampling_coverage.py YARDSTICK_FOLDER [--runs 3] [--seed 100] [--cases NAME ...]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sampling_studies import quietly, yardstick

import bayesfda as bf


def one_study(cases, name: str, noise: str, seed: int, draws: int) -> dict[str, object]:
    study = cases.draw(cases.CASES[name], seed)
    fit, grid = quietly(bf.fit, study.table, noise=noise), study.grid
    posterior = quietly(bf.sample, fit, noise=noise, draws=draws, tune=150, chains=1, seed=seed)
    curves = posterior.trajectories(times=grid)
    found = cases.score(
        study,
        mean=posterior.mean_distribution(grid).mean.to_numpy(),
        covariance=fit.covariance(grid).to_numpy(),
        curve_mean=curves.mean.to_numpy(),
        curve_sd=curves.sd.to_numpy(),
    )
    truth = study.case.mean(grid) + study.weights @ study.case.loadings(grid).T
    lower, upper = (limit.to_numpy() for limit in curves.interval(0.95))
    return {
        "case": name,
        "noise": noise,
        "coverage": np.mean((lower <= truth) & (truth <= upper)),
        "normal_coverage": found["coverage"],
        "excess": found["excess"],
        "divergences": posterior.diagnostics.divergences,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--cases", nargs="+")
    given = parser.parse_args()
    cases, rows = yardstick(given.folder), []
    for seed in range(given.seed, given.seed + given.runs):
        for name in given.cases or cases.CASES:
            for noise in ("normal", "student-t")[: 2 if cases.CASES[name].noise_df else 1]:
                rows.append(one_study(cases, name, noise, seed, given.draws))
                print(seed, *rows[-1].values(), flush=True)
    groups = pd.DataFrame(rows).groupby(["case", "noise"], sort=False)
    table = groups.agg(
        coverage=("coverage", "mean"),
        se=("coverage", "sem"),
        normal_coverage=("normal_coverage", "mean"),
        excess=("excess", "median"),
        divergences=("divergences", "sum"),
    )
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
