"""The slopes and curvatures that the search uses, against differences and dense matrices."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import bayesfda as bf
from bayesfda.estimators.likelihood import tail
from bayesfda.estimators.likelihood.basis import Modes
from bayesfda.estimators.likelihood.quadratic import Quadratic, sum_over_subjects
from bayesfda.estimators.likelihood.search import State, Study
from bayesfda.subjects import Subjects

VISITS = bf.simulate("growth", subjects=12, visits=(1, 30), seed=0).visits


@pytest.mark.parametrize("seed", range(4))
def test_the_tails_derivatives(seed):
    modes, parameters = Modes.for_study(VISITS), np.random.default_rng(seed).normal(size=tail.SIZE)
    for step, slope in zip(1e-6 * np.eye(5), tail.tail_covariance(modes, parameters), strict=True):
        up, down = (tail.tail_covariance(modes, parameters + s * step)[0] for s in (1, -1))
        assert_allclose((up - down) / 2e-6, slope, atol=1e-7)


def test_the_quadratic_has_the_likelihoods_slope_and_fishers_curvature():
    design = np.ones((VISITS.n_subjects, 1))
    process, _ = State.first(Study(VISITS, design), 20, heavy=False).process()
    sums = sum_over_subjects(process, VISITS, design, None, False)
    quadratic = Quadratic.of(process, sums, VISITS.n_visits / 2, np.zeros((20, 20)))
    root = np.random.default_rng(1).normal(size=(20, 3))
    change, more_noise, step = root @ root.T / 50, 0.03, 1e-6

    slope = curvature = 0.0
    for _, rows in VISITS.to_frame().groupby("id"):
        time, eye = rows.time.to_numpy(), np.eye(len(rows))
        x = process.basis.evaluate(process.eigenfunctions, time)
        residual = rows.value - process.basis.evaluate(process.mean, time)[:, 0]
        sigma = (x * process.eigenvalues) @ x.T + process.noise_variance * eye
        move = x @ change @ x.T + more_noise * eye
        up, down = (
            multivariate_normal(cov=sigma + s * move).logpdf(residual) for s in (step, -step)
        )
        relative = np.linalg.solve(sigma, move)
        slope += (up - down) / (2 * step)
        curvature += np.trace(relative @ relative) / 2

    value = quadratic.at(quadratic.covariance + change, process.noise_variance + more_noise)
    assert_allclose(value.gain, slope, rtol=1e-5)
    assert_allclose(value.distance, curvature / 2, rtol=1e-8)


def test_the_delta_method_matches_moving_the_population():
    fit = bf.fit(bf.simulate("growth", subjects=80, visits=4, seed=2).table)
    process, error, step = fit.process, fit.uncertainty, 1e-6
    few, subjects = fit.visits.take(slice(3)), slice(3)
    plain = Subjects(process, few).curves(subjects)
    expected = plain.covariance.copy()
    # Prasad and Rao's correction counts the variance from the covariance and the noise twice.
    directions = error.mean, np.sqrt(2) * error.covariance, np.sqrt(2) * error.log_noise
    for mean, covariance, log_noise in zip(*directions, strict=True):
        eigenvalues, axes = np.linalg.eigh(np.diag(process.eigenvalues) + step * covariance)
        moved = replace(
            process,
            mean=process.mean + step * process.eigenfunctions @ mean.T,
            eigenfunctions=process.eigenfunctions @ axes,
            eigenvalues=eigenvalues,
            noise_variance=process.noise_variance * np.exp(step * log_noise),
        )
        slope = (Subjects(moved, few).curves(subjects).mean @ axes.T - plain.mean) / step + mean
        expected += slope[:, :, None] * slope[:, None]
    assert_allclose(fit.subjects(few).curves(subjects).covariance, expected, atol=1e-6)
