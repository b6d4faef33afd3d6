"""What a spectrum and a regression cost, in CPU time, as multiples of the fit under them.

python benchmarks/spectrum_cost.py [--subjects 50 500 5000 50000]
"""

import argparse
import time
import timeit
from functools import partial

import numpy as np
import pandas as pd
from paper_tables import linear_predictor

import bayesfda as bf

FITS = {
    "likelihood": {},
    "local-linear": {"method": "local-linear"},
    "local-constant": {"method": "local-constant"},
    "local-linear, bandwidths given": {"method": "local-linear", "bandwidth": (1, 1)},
}


def costs(subjects: int) -> pd.DataFrame:
    def seconds(work: partial) -> float:
        repeats = 9 if subjects < 10_000 else 3
        return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=repeats))

    study, rows = bf.simulate(subjects=subjects, seed=0), {}
    outcome = linear_predictor(study) + np.random.default_rng(1).normal(0, 0.5, subjects)
    for name, options in FITS.items():
        fitting = partial(bf.fit, study.visits, **options)
        fit, unit = fitting(), seconds(fitting)
        rows[name] = {
            "fit, seconds": unit,
            "spectrum": seconds(partial(bf.spectrum, fit)) / unit,
            "regression": seconds(partial(bf.regress, fit, outcome)) / unit,
            "binary": seconds(partial(bf.regress, fit, outcome > 0, family="binary")) / unit,
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, nargs="+", default=[50, 500, 5000, 50_000])
    sizes = parser.parse_args().subjects
    print(pd.concat({size: costs(size) for size in sizes}).round(3).to_string())
