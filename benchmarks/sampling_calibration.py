"""Simulation-based calibration of the learned model: is the truth's rank among the draws uniform?

python benchmarks/sampling_calibration.py [--runs 100] [--noise normal] [--seed 0]
"""

import argparse

import numpy as np
import pandas as pd
import pymc as pm
from sampling_studies import quietly
from scipy import stats

import bayesfda as bf
from bayesfda.bayes import parts
from bayesfda.bayes.guide import Guide

SUBJECTS, VISITS = 30, (3, 6)
RANKS, THIN, BINS = 100, 3, 5
# Narrower than the defaults, whose extreme studies take many times as long to sample.
PRIORS = bf.Priors(centre=0, scale=1, noise=(0.4, 0.4), spread=(0.7, 0.4), mean_bend=(0.2, 0.7))


class Blind(Guide):
    """A prior that is to be calibrated must not look at the values, so the loadings are given."""

    n_loadings = 3


def model_of(table: pd.DataFrame, noise_kind: str) -> tuple[bf.Fit, pm.Model]:
    # A kernel fit's basis depends on the visit times alone.
    fit = quietly(bf.fit, table, method="local-linear", bandwidth=(0.3, 0.4))
    guide = Blind(fit, noise_kind, PRIORS)
    with pm.Model(coords=guide.coords) as model:
        mean = parts.mean_curve(guide)
        noise = (parts.normal_noise if noise_kind == "normal" else parts.student_noise)(guide)
        parts.observe(guide, mean, parts.covariance(guide, noise), noise)
    return fit, model


def watched(draws) -> dict[str, np.ndarray]:
    found = {
        "mean at 0.2": draws["mean"].isel(time=10),
        "variance at 0.5": draws["variance"].isel(time=25),
        "variance at the end": draws["variance"].isel(time=-1),
        "eigenvalue 1": draws["all_eigenvalues"].isel(axis=0),
        "eigenvalue 2": draws["all_eigenvalues"].isel(axis=1),
    }
    scalars = ("noise_variance", "noise_df", "tail", "decay")
    found |= {name: draws[name] for name in scalars if name in draws}
    return {name: x.to_numpy().ravel() for name, x in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--noise", default="normal")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    table = bf.simulate("growth", subjects=SUBJECTS, visits=VISITS, seed=given.seed).table
    fit, model = quietly(model_of, table, given.noise)
    prior = bf.prior_predictive(fit, model=model, draws=max(given.runs, 100), seed=given.seed).idata
    studies = prior["prior_predictive"].isel(chain=0)
    truth = watched(prior["prior"]) | {"a subject's curve": studies["curve"][:, 0].to_numpy()}

    ranks, divergences = [], 0
    for run in range(given.runs):
        study = table.assign(value=studies["value"][run].to_numpy())
        fit, model = quietly(model_of, study, given.noise)
        sizes = {"draws": (RANKS - 1) * THIN, "tune": 200, "chains": 1}
        posterior = quietly(bf.sample, fit, model=model, seed=run, **sizes)
        curve = posterior.trajectories(times=table["time"][0]).isel(subject=[0])
        draws = watched(posterior.idata["posterior"])
        draws["a subject's curve"] = next(curve.blocks())[1][0]
        ranks.append({name: int(np.sum(x[::THIN] < truth[name][run])) for name, x in draws.items()})
        divergences += posterior.diagnostics.divergences
        print(run, posterior.diagnostics.divergences, *ranks[-1].values(), flush=True)

    for name, found in pd.DataFrame(ranks).items():
        counts = np.bincount(found * BINS // RANKS, minlength=BINS)
        inside = np.mean(abs(found - (RANKS - 1) / 2) < 0.45 * RANKS)
        chance = stats.chisquare(counts).pvalue
        print(f"{name:20} fifths {counts}  p {chance:.3f}  inside the middle 90%: {inside:.3f}")
    print(f"{divergences} divergences in {given.runs * sizes['draws']:,} draws")


if __name__ == "__main__":
    main()
