"""Simulated studies for the benchmarks: ``draw(name, seed)`` for each name in ``CASES``."""

from dataclasses import replace
from functools import cache

import numpy as np

import bayesfda as bf


def from_covariance(mean, covariance, noise_sd, components=80):
    """A population on [0, 1] from a covariance function, by its leading eigenvectors."""
    from scipy.interpolate import CubicSpline

    grid = np.linspace(0, 1, 401)
    variances, vectors = np.linalg.eigh(covariance(grid[:, None], grid))
    kept = np.flatnonzero(variances > 1e-9 * variances[-1])[::-1][:components]
    loadings = [CubicSpline(grid, vectors[:, k] * variances[k] ** 0.5) for k in kept]
    return from_loadings(mean, loadings, noise_sd)


def from_loadings(mean, loadings, noise_sd):
    return bf.Population.from_loadings(
        mean=mean, loadings=loadings, noise_variance=noise_sd**2, time_range=(0, 1)
    )


def matern(s, t):
    distance = 3**0.5 * np.abs(s - t) / 0.3
    return (1 + distance) * np.exp(-distance)


def peak(t):
    return 3 * np.exp(-(((t - 0.3) / 0.1) ** 2)) + t


def cycle(k, shift, height):
    return lambda t: height * np.cos(2 * np.pi * k * t + shift)


POPULATIONS = {
    "lines": lambda: from_loadings(lambda t: 1 - t, [np.ones_like, lambda t: 0.3 + t], 0.5),
    "matern": lambda: from_covariance(np.square, matern, 0.3),
    "markov": lambda: from_covariance(np.exp, lambda s, t: np.exp(-abs(s - t) / 0.5), 0.3),
    "wavy": lambda: from_covariance(peak, lambda s, t: np.exp(-(((s - t) / 0.2) ** 2)), 0.4),
    "seasonal": lambda: from_loadings(
        cycle(1, 0.4, 2),
        [cycle(1, 0, 1.4), cycle(1, np.pi / 2, 1), cycle(2, 0, 0.7), cycle(2, np.pi / 2, 0.5)],
        0.5,
    ),
    "decay": lambda: from_loadings(
        lambda t: 5 * np.exp(-4 * t),
        [lambda t: np.exp(-4 * t), lambda t: 5 * t * np.exp(-4 * t), lambda t: 0.4 + 0 * t],
        0.2,
    ),
}

CASES = {
    "two-visits": {"population": "paper", "visits": 2},
    "eight-visits": {"population": "paper", "visits": 8},
    "few-subjects": {"population": "decay", "subjects": 40, "visits": (2, 8)},
    "lines": {"population": "lines", "subjects": 200, "visits": (1, 6)},
    "matern": {"population": "matern", "subjects": 200, "visits": (4, 10)},
    "markov": {"population": "markov", "subjects": 250, "visits": (3, 12)},
    "wavy": {"population": "wavy", "subjects": 200, "visits": (5, 12)},
    "seasonal": {"population": "seasonal", "subjects": 150, "visits": (3, 8)},
    "dropout": {"population": "growth", "subjects": 300, "visits": 10},
    "snippets": {"population": "growth", "subjects": 300, "visits": (2, 6), "design": "snippets"},
    "short-windows": {
        "population": "matern",
        "subjects": 300,
        "visits": (1, 4),
        "design": "snippets",
        "noise_sd": 0.1,
    },
    "outliers": {"population": "decay", "subjects": 250, "visits": (3, 10), "noise_df": 3.5},
    "three-times": {"population": "lines", "subjects": 200, "visits": 3, "design": "common"},
    "precise": {"population": "matern", "subjects": 60, "visits": 30, "noise_sd": 0.03},
    "dense-rough": {"population": "brownian", "subjects": 50, "visits": 100, "design": "common"},
}


@cache
def population(name):
    return POPULATIONS[name]() if name in POPULATIONS else name


def draw(name, seed, **changes):
    options = CASES[name] | changes
    study = bf.simulate(population(options.pop("population")), seed=seed, **options)
    if name != "dropout":
        return study
    # After a value far above the mean, a subject leaves with probability one half.
    table = study.table
    high = table.value - study.population.mean().interp(time=table.time.to_numpy()).values > 0.7
    leaves = high & (np.random.default_rng([seed, 1]).random(len(table)) < 0.5)
    return replace(study, table=table[leaves.groupby(table.id).cumsum() == leaves])
