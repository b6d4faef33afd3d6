"""Convergence and cost of bf.sample with default settings, beside a model that samples every score.

python benchmarks/sampling_speed.py YARDSTICK_FOLDER [--cases sparse dropout pbc] [--plain]

Each case is sampled briefly first, which loads or compiles the model. For a new install's time,
point NUMBA_CACHE_DIR and PyTensor's base_compiledir at empty folders.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import nutpie
import pymc as pm
from sampling_studies import timed, yardstick

import bayesfda as bf
from bayesfda.bayes.diagnostics import diagnose
from bayesfda.bayes.guide import Guide
from bayesfda.bayes.priors import bending, frequencies

JUDGED = ["mean", "variance", "noise_variance"]


def plain_model(fit: bf.Fit) -> pm.Model:
    """The same basis, loadings and priors, less the tail, written as one would at first."""
    guide, visits = Guide(fit), fit.visits
    (basis, modes), rows, priors = guide.modes, guide.rows, guide.priors
    grid, bend = basis.evaluate(modes, fit.process.times(None)), bending(guide.n_modes)
    with pm.Model() as model:
        mean_bend, spread, knee, decay, noise = (
            pm.LogNormal(name, np.log(getattr(priors, name)[0]), getattr(priors, name)[1])
            for name in ("mean_bend", "spread", "knee", "decay", "noise")
        )
        mean = pm.Normal("z_mean", shape=guide.n_modes)
        mean *= mean_bend * bend + (bend == 0) * priors.mean_trend
        spectrum = spread**2 / (1 + (frequencies(guide.n_modes) / knee) ** decay)
        loadings = pm.Normal("z_loadings", shape=(guide.n_loadings, guide.n_modes))
        loadings *= pm.math.sqrt(spectrum / guide.n_loadings)
        scores = pm.Normal("scores", shape=(visits.n_subjects, guide.n_loadings))
        curves = (scores[visits.owner] * (rows.functions @ loadings.T)).sum(axis=1)
        pm.Normal("value", rows.functions @ mean + curves, noise, observed=rows.values)
        pm.Deterministic("mean", grid @ mean)
        pm.Deterministic("variance", ((grid @ loadings.T) ** 2).sum(axis=1))
        pm.Deterministic("noise_variance", noise**2)
    return model


def show(name: str, diagnostics, seconds: float) -> None:
    table = diagnostics.table.loc[JUDGED]
    least = table["ess_bulk"].min()
    print(
        f"{name}: R-hat {table['r_hat'].max():.4f}, least ESS {least:.0f}, "
        f"{diagnostics.divergences} of {diagnostics.draws} diverged, {seconds:.1f} CPU s, "
        f"{least / seconds:.2f} ESS a CPU s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", nargs="+", default=["sparse", "dropout", "pbc"])
    parser.add_argument("--plain", action="store_true", help="also run the plain model")
    parser.add_argument("--cores", type=int)
    parser.add_argument("--seed", type=int, default=100)
    given = parser.parse_args()
    cases = yardstick(given.folder)
    for name in given.cases:
        data = (
            bf.datasets.pbc() if name == "pbc" else cases.draw(cases.CASES[name], given.seed).table
        )
        fit, options = bf.fit(data), {"seed": given.seed, "cores": given.cores}
        seconds = timed(bf.sample, fit, draws=10, tune=10, chains=1)[1]
        print(f"{name}: a first call of 20 transitions took {seconds:.1f} CPU s", flush=True)
        start = time.perf_counter()
        posterior, seconds = timed(bf.sample, fit, **options)
        show(f"{name} ({time.perf_counter() - start:.0f} s wall)", posterior.diagnostics, seconds)
        if given.plain:
            compiled = nutpie.compile_pymc_model(plain_model(fit), var_names=JUDGED)
            options |= {"draws": 500, "tune": 400, "chains": 2, "progress_bar": False}
            idata, seconds = timed(nutpie.sample, compiled, save_warmup=False, **options)
            show(f"{name}, plain, compilation left out", diagnose(idata, "learned"), seconds)


if __name__ == "__main__":
    main()
