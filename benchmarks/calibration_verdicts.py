"""How often the calibration check fails right models and wrong ones.

python benchmarks/calibration_verdicts.py [--runs 40] [--jobs 2]
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd

import bayesfda as bf
from bayesfda.checks.calibration import calibrate
from bayesfda.progress import replicate

#: Options of the simulation, then of the fit.
CASES = {
    "right model, 30 subjects": ({"subjects": 30}, {}),
    "right model, 300 subjects": ({}, {}),
    "heavy-tailed noise, fitted as normal": ({"noise_df": 2.5}, {"noise": "normal"}),
    "heavy-tailed curves": ({"score_df": 2.5, "noise_sd": 0.03, "visits": 2}, {}),
}


def one_run(task: tuple[str, int]) -> dict:
    name, seed = task
    drawn, fitted = CASES[name]
    study = bf.simulate("growth", seed=seed, **({"subjects": 300, "visits": (2, 8)} | drawn))
    found = calibrate(bf.fit(study.visits, **fitted))
    return {"case": name, "fails": not found.calibrated, **found.table["coverage"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--jobs", type=int, default=None)
    options = parser.parse_args()
    tasks = list(product(CASES, np.arange(options.runs).tolist()))
    rows = replicate(one_run, tasks, description="Simulating", n_jobs=options.jobs)
    print(pd.DataFrame(rows).groupby("case", sort=False).mean().round(3).to_string())
    print(calibrate(bf.fit(bf.datasets.pbc())))


if __name__ == "__main__":
    main()
