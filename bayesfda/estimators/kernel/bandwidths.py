"""Bandwidths by cross-validation over whole subjects, as shares of the range."""

from dataclasses import replace
from functools import cache

import numpy as np

from bayesfda.estimators.kernel.binning import Bins
from bayesfda.estimators.kernel.noise import NoiseProfile
from bayesfda.estimators.kernel.smoothers import Smoother
from bayesfda.estimators.kernel.study import Scaled, Widths, noise_weights
from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.visits import Visits

FOLDS = 5
# Three rungs double the bandwidth exactly, so a thin window falls back on a fit already made.
_LADDER = [rung / 2**octave for octave in range(6) for rung in (1, 2 ** (-1 / 3), 2 ** (-2 / 3))]
_MEAN_CELLS = 100
_SUBJECTS = 4000
_RANK = 12


def _folds(visits: Visits) -> Ints:
    """Each subject's fold, whatever the ids, the order of rows and the units."""
    folds = np.empty(visits.n_subjects, np.int64)
    folds[visits.shuffled] = np.arange(visits.n_subjects) % FOLDS
    return folds


def cross_validate(study: Scaled, visits: Visits) -> Widths:
    """The mean's bandwidth by held-out squared error, the covariance's by held-out likelihood.

    The squared error of raw products is ruled by the first component, and smooths the others
    away. A large study chooses on a part of itself, and narrows the result at the rate n^(-1/6).
    """
    smoother, folds = study.smoother, _folds(visits)
    bins = Bins.of(study.starts, study.share, _MEAN_CELLS)
    sums = bins.visit_sums(study.value, study.design, study.visit_weight, folds)
    of_mean = _for_curve(smoother, sums, bins.nodes)
    mean = smoother.curves(sums.sum(axis=0)[None], bins.nodes, bins.nodes)(of_mean)

    paired = visits.shuffled[visits.counts[visits.shuffled] > 1]
    part = study.take(paired[:_SUBJECTS])
    level = replace(bins, starts=part.starts, share=part.share).at_visits(
        mean, np.zeros(len(part.design), np.int64)
    )
    level *= np.repeat(part.design, np.diff(part.starts), axis=0)
    shrink = (len(part.design) / len(paired)) ** (1 / 6)
    of_covariance = _for_surface(part, part.value - level.sum(axis=1)) * shrink
    return of_mean, max(of_covariance, _ladder(smoother, bins.nodes, sums)[-1])


def _for_curve(smoother: Smoother, sums: Floats, nodes: Floats) -> float:
    """From ``Bins.visit_sums`` by fold."""
    family = smoother.curves(sums.sum(axis=0) - sums, nodes, nodes)
    # A gain the size of rounding error must not decide.
    unit = 1e-7 * (np.sum(sums[..., 0, -1] ** 2 / np.maximum(sums[..., 0, 0], 1)) + 1e-300)

    def error(bandwidth: float) -> float:
        fitted = family(bandwidth)
        squares = (sums[..., :-1] @ fitted[..., None])[..., 0]
        return float(np.vdot(fitted, squares - 2 * sums[..., -1]) / unit)

    ladder = _ladder(smoother, nodes, sums)
    errors = np.array([error(bandwidth) for bandwidth in ladder])
    return ladder[int(np.argmax(errors <= errors.min() + 1))]


def _for_surface(study: Scaled, residual: Floats) -> float:
    smoother, count = study.smoother, len(study.design)
    folds, weight = np.arange(count) % FOLDS, noise_weights(np.diff(study.starts))
    # Coarse bins serve for choosing, as a small study never wants a narrow window.
    cells = int(np.clip(2 * len(residual) ** (1 / 3), 30, 100))
    bins = Bins.of(study.starts, study.share, cells)
    nodes, ones = bins.nodes, np.ones((count, 1))
    sums = bins.pair_sums(residual, ones, np.zeros((len(nodes), 1)), study.pair_weight, folds)
    family = smoother.surfaces(sums.sum(axis=0) - sums, nodes, nodes)
    root = np.sqrt(np.gradient(nodes) + 1e-4)[:, None]
    ladder = _ladder(smoother, nodes, bins.visit_sums(residual, ones, study.visit_weight))

    @cache
    def score(rung: int) -> float:
        values, axes = np.linalg.eigh(root * family(ladder[rung]) * root.T)
        loadings = (axes * np.sqrt(np.maximum(values, 0))[:, None] / root)[..., : -_RANK - 1 : -1]
        profile = NoiseProfile(study.starts, bins.at_visits(loadings, folds), residual)
        return profile.peak(weight).log_likelihood - 1e-3 * rung

    best = 0
    for rung in range(0, len(ladder), 2):
        best = max(best, rung, key=score)
        if rung - best >= 4 and ladder[rung] * smoother.reach < 0.2:
            break
    return ladder[max(range(max(best - 1, 0), min(best + 2, len(ladder))), key=score)]


def _ladder(smoother: Smoother, nodes: Floats, sums: Floats) -> list[float]:
    """The candidates, widest first.

    Held-out visits say nothing of the times between common visits, so a window must span the
    usual gap between nodes.
    """
    mass = sums[:, :, 0, 0].sum(axis=0)
    weights = np.minimum(mass[1:], mass[:-1]) + 1e-9
    usual = np.quantile(np.diff(nodes), 0.9001, weights=weights, method="inverted_cdf")
    least = min(max(1.0234 * float(usual), _LADDER[-1]), 1)
    return [rung / smoother.reach for rung in (*(r for r in _LADDER if r > 1.1 * least), least)]
