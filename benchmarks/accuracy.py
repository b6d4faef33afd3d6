"""Error and coverage of subjects' curves on the studies of processes.py.

    python benchmarks/accuracy.py [--runs 20] [--jobs 2]

Excess is the curves' squared error over that of Gaussian conditioning on the true population,
less one: the part that better estimation could remove. It is a median over the runs. Coverage is of
95% pointwise intervals, and band is the share of subjects whose whole curve is in its 95% band.
"""

import argparse
from itertools import product

import pandas as pd
from processes import CASES, draw

import bayesfda as bf
from bayesfda.progress import replicate


def inside(limits, truth):
    return (limits.lower <= truth) & (truth <= limits.upper)


def score(task):
    case, method, seed = task
    study = draw(case, seed)
    curves = bf.fit(study.table, method=method).trajectories()
    truth = study.curves(curves.mean.time)
    best = study.population.trajectories(study.table, truth.time)
    return {
        "case": case,
        "method": method,
        "excess": float(((curves.mean - truth) ** 2).sum() / ((best.mean - truth) ** 2).sum() - 1),
        "coverage": float(inside(curves.interval(), truth).mean()),
        "band": float(inside(curves.band(), truth).all("time").mean()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    tasks = list(product(CASES, ("likelihood", "local-linear"), range(options.runs)))
    rows = pd.DataFrame(replicate(score, tasks, description="Studies", n_jobs=options.jobs))
    summary = {"excess": "median", "coverage": "mean", "band": "mean"}
    table = rows.groupby(["case", "method"], sort=False).agg(summary).unstack(sort=False)
    print(table.round(3).to_string())
