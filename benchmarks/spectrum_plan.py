"""The errors that ``bf.plan`` expects, against those of default fits.

python benchmarks/spectrum_plan.py [--runs 20] [--seed 0]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from spectrum_truth import cosines, signed

import bayesfda as bf
from bayesfda.progress import replicate

SIZES = [(200, 4), (200, 16), (800, 4), (800, 16)]
ERRORS = ["curve_error", "component_1", "component_2"]


def squared_errors(truth: bf.Population, subjects: int, visits: int, seed: int) -> list[float]:
    study = bf.simulate(truth, subjects=subjects, visits=visits, seed=seed)
    fit, times = bf.fit(study.visits, n_components=2), np.linspace(*truth.time_range, 51)
    true = truth.eigenfunctions(times).to_numpy()[:2]
    miss = signed(fit.eigenfunctions(times).to_numpy(), true) - true
    curves = fit.trajectories(times=times).mean - study.curves(times)
    return [float(np.mean(curves**2)), *np.trapezoid(miss**2, times)]


def actual_over_planned(runs: int, seed: int) -> pd.DataFrame:
    named = {name: bf.simulate(name, subjects=5).population for name in ("paper", "growth")}
    rows = {}
    for name, truth in (named | {"cosines": cosines()}).items():
        for subjects, visits in SIZES:
            planned = bf.plan(truth, subjects=subjects, visits=visits).table.iloc[0][ERRORS]
            work = partial(squared_errors, truth, subjects, visits)
            found = replicate(work, range(seed * runs, (seed + 1) * runs), description=name)
            rows[name, subjects, visits] = np.sqrt(np.mean(found, axis=0)) / planned
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(
        "Actual over planned error",
        actual_over_planned(options.runs, options.seed).round(2),
        sep="\n",
    )
