"""A fit and every subject's curve and sd on 51 times, at 8 visits a subject, beside the peers."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from speed_clock import show, warm

import bayesfda as bf

FEWEST, MOST, MOST_FOR_FDARS = 500, 50_000, 5_000
KERNEL = {"method": "local-linear"}
OURS = {
    "default fit": {},
    "kernel fit, bandwidths chosen": KERNEL,
    "kernel fit, bandwidths given": KERNEL | {"bandwidth": (1.0, 1.0)},
}


def ours(table, options):
    fit = bf.fit(table, **options)
    return (fit.population if options else fit).trajectories().sd


def fdars_seconds(table):
    """It is given its bandwidth, its number of components and the true noise variance."""
    from fdars.pace_fpca import irreg_fdata_from_lists, pace_fpca

    times = list(table.time.to_numpy().reshape(-1, 8) / 10)
    values = list(table.value.to_numpy().reshape(-1, 8))
    data = irreg_fdata_from_lists(times, values)
    return warm(lambda: pace_fpca(data, ncomp=4, bandwidth=0.1, sigma2=0.25), budget=3)


def refund_seconds(table):
    """Timed inside R, without its start or the reading of the file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "study.csv")
        table.assign(cell=np.rint(table.time * 5).astype(int) + 1).to_csv(path, index=False)
        script = Path(__file__).with_name("speed_refund.R")
        return float(subprocess.check_output(["Rscript", script, path]))


def table(sizes):
    columns = {}
    for size in (size for size in sizes if FEWEST <= size <= MOST):
        study = bf.simulate("paper", subjects=size, visits=8, seed=7).table
        peers = {"refund": refund_seconds(study)}
        if size <= MOST_FOR_FDARS:
            peers["fdars"] = fdars_seconds(study)
        cells = {name: show(seconds) for name, seconds in peers.items()}
        for name, options in OURS.items():
            ours(study, options)
            seconds = warm(partial(ours, study, options), budget=3)
            ratios = ", ".join(f"{peer / seconds:.1f}x {who}" for who, peer in peers.items())
            cells[name] = f"{show(seconds)} ({ratios})"
        columns[f"{size:,} subjects"] = pd.Series(cells)
    return pd.concat(columns, axis=1)
