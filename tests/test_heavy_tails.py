"""Conditioning under Student-t noise, against integration on a grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import t

from bayesfda.numerics.heavy_tails import settle, student

EIGENVALUES, NOISE, DF = np.array([1.0, 0.4]), 0.2, 4.0


def on_a_grid(functions, residual):
    axis = np.linspace(-6, 6, 301)
    scores = np.stack(np.meshgrid(axis, axis), axis=2).reshape(-1, 2) * EIGENVALUES**0.5
    density = t.logpdf(residual - scores @ functions.T, DF, scale=np.sqrt(NOISE * (1 - 2 / DF)))
    weights = np.exp(density.sum(axis=1) - (scores**2 / EIGENVALUES).sum(axis=1) / 2)
    return np.average(scores, 0, weights), np.cov(scores.T, aweights=weights, bias=True)


def propagated(functions, residual):
    starts = np.array([0, len(residual)])
    settled = settle(starts, functions, residual, EIGENVALUES, student(NOISE, DF))
    evidence = settled.widened(starts)
    return evidence.mean(EIGENVALUES)[0], evidence.covariance(EIGENVALUES)[0]


@pytest.mark.parametrize("value", [0.0, 1.0, 3.0, 5.0, 40.0])
def test_one_visit_is_exact(value):
    arrays = np.array([[1.0, 0.5]]), np.array([value])
    for ours, exact in zip(propagated(*arrays), on_a_grid(*arrays), strict=True):
        assert_allclose(ours, exact, atol=0.02)


def test_several_visits_are_close():
    rng, gaps, ratios = np.random.default_rng(0), [], []
    for _ in range(25):
        functions = np.c_[np.ones(6), rng.uniform(-1.5, 1.5, 6)]
        noise = rng.standard_t(DF, 6) * np.sqrt(NOISE * (1 - 2 / DF))
        arrays = functions, functions @ rng.normal(0, EIGENVALUES**0.5) + noise
        (mean, covariance), (centre, spread) = propagated(*arrays), on_a_grid(*arrays)
        gaps.append((mean - centre) / np.sqrt(np.diag(spread)))
        ratios.append(np.sqrt(np.diag(covariance) / np.diag(spread)))
    assert np.sqrt(np.mean(np.square(gaps))) < 0.1
    assert abs(np.mean(ratios) - 1) < 0.05


def test_a_gross_outlier_is_as_good_as_missing():
    functions = np.c_[np.ones(5), np.linspace(-1, 1, 5)]
    residual = np.array([0.4, 0.6, 1e5, 0.9, 1.2])
    without = propagated(np.delete(functions, 2, 0), np.delete(residual, 2))
    for ours, expected in zip(propagated(functions, residual), without, strict=True):
        assert_allclose(ours, expected, atol=2e-3)
