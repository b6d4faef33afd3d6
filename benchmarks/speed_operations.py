"""Every operation from Python. Each study gets a new process, so first calls are really first."""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from processes import population
from speed_clock import forget_peak, peak_megabytes, show, timed, warm

import bayesfda as bf

MOST_SAMPLED, CURVES_AT_ONCE = 5_000, 100_000
CHAINS = {"chains": 2, "draws": 250, "seed": 1}
LONG = 3.0  # seconds: a call this long is not repeated
DESIGNS = {
    "5,000 x 2 visits": {"name": "markov", "subjects": 5_000, "visits": 2},
    "200 x 200": {"name": "matern", "subjects": 200, "visits": 200},
    "20 x 3,000": {"name": "wavy", "subjects": 20, "visits": 3_000},
    "2,000 x 5 and one of 10,000": {"name": "seasonal", "subjects": 2_000, "longest": 10_000},
    "2,000 x 5, outliers": {"name": "decay", "subjects": 2_000, "noise_df": 4},
}


def study_table(name="paper", subjects=500, visits=5, longest=0, **options):
    """With an ``outcome`` column that follows each subject's first score."""
    study = bf.simulate(population(name), subjects=subjects, visits=visits, seed=11, **options)
    table = study.table
    if longest:
        one = bf.simulate(population(name), subjects=1, visits=longest, seed=12).table
        table = pd.concat([table[table.id > 0], one])
    outcome = study.scores[:, 0].to_numpy() + np.random.default_rng(13).normal(size=subjects)
    return table.assign(outcome=outcome[table.id])


def in_parts(visits, work):
    for start in range(0, visits.n_subjects, CURVES_AT_ONCE):
        work(visits.take(slice(start, start + CURVES_AT_ONCE)))


def operations(folder, made, sampled):
    """Each name with its call. ``made`` holds the results that later calls need."""
    read, fit = "read Parquet", "fit, default"
    yield "read CSV", lambda: bf.read(folder / "study.csv")
    yield read, lambda: bf.read(folder / "study.parquet")
    for method in ("local-linear", "local-constant"):
        yield f"fit, {method}", lambda m=method: bf.fit(made[read].take(slice(None)), method=m)
    yield "kernel fit and scores", lambda: bf.fit(made[read], method="local-linear").scores()
    yield fit, lambda: bf.fit(made[read].take(slice(None)))
    yield "scores", lambda: made[fit].scores()
    yield "trajectories", lambda: in_parts(made[read], made[fit].trajectories)
    yield "bands", lambda: in_parts(made[read], lambda x: made[fit].trajectories(x).band())
    ahead = pd.DataFrame({"id": made[read].ids, "time": made[fit].time_range[1]})
    yield "forecast, all", lambda: made[fit].forecast(at=ahead)
    history, one = made[read].take(slice(1, 2)).to_frame().iloc[:8, :3], ahead[1:2]
    yield "forecast, one new subject", lambda: made[fit].forecast(history, at=one)
    yield "regress", lambda: bf.regress(made[fit], "outcome")
    yield "spectrum", lambda: bf.spectrum(made[fit]).table
    yield "check", lambda: bf.check(made[fit])
    yield "save", lambda: bf.save(made[fit], folder / "fit.nc")
    yield "load", lambda: bf.load(folder / "fit.nc")
    yield "report", lambda: bf.report(folder / "report.html", made[fit], made["check"])
    if sampled:
        for kind in ("fixed", "learned"):
            yield f"sample, {kind}", lambda k=kind: bf.sample(made[fit], population=k, **CHAINS)
            yield f"compare, {kind}", lambda k=kind: bf.compare(made[fit], made[f"sample, {k}"])


def measure(folder, sampled):
    """Each operation's warm time, then its first call's and the process's peak memory in it."""
    made, cells = {}, {}
    for name, work in operations(folder, made, sampled):
        forget_peak()
        first, result = timed(work)
        peak = f"{peak_megabytes():,.0f} MB"
        if name.startswith(("read Parquet", "fit, default", "check", "sample")):
            made[name] = result
        del result
        cells[name] = f"{show(first)} ({peak})"
        if first < LONG:
            cells[name] = f"{show(warm(work, budget=0.5))} ({show(first)}, {peak})"
        print(f"{name}: {cells[name]}", file=sys.stderr)
    return pd.Series(cells)


def column(table, sampled):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "study.csv"), index=False)
        table.to_parquet(Path(folder, "study.parquet"), index=False)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            return fresh.submit(measure, Path(folder), sampled).result()


def by_size(sizes):
    columns = {
        f"{n:,}": column(study_table(subjects=n, visits=8), n <= MOST_SAMPLED) for n in sizes
    }
    return pd.concat(columns, axis=1)


def by_design(_):
    columns = {name: column(study_table(**design), False) for name, design in DESIGNS.items()}
    return pd.concat(columns, axis=1)
