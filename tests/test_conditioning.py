"""The closed form against the paper's equations, written with dense matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import bayesfda as bf
from bayesfda.numerics.conditioning import weigh

EIGENVALUES, NOISE = np.array([2.0, 0.7, 0.3, 0.05]), 0.2
TIMES = np.linspace(0, 2, 7)


def shapes(time):
    return np.cos(np.pi * np.outer(time, [1, 2, 3, 4]) / 2)


def known(**options):
    return bf.Population.from_functions(
        **{
            "mean": np.sin,
            "eigenfunctions": [lambda t, k=k: shapes(t)[:, k] for k in range(4)],
            "eigenvalues": EIGENVALUES,
            "noise_variance": NOISE,
            "time_range": (0, 2),
        }
        | options
    )


def random_table(seed):
    rng = np.random.default_rng(seed)
    ids = np.repeat(list("abcde"), [1, 2, 4, 5, 30])
    table = {"id": ids, "time": rng.uniform(0, 2, len(ids)), "value": rng.normal(size=len(ids))}
    return pd.DataFrame(table).sample(frac=1, random_state=seed)


def equation_4(rows):
    phi, prior = shapes(rows.time), np.diag(EIGENVALUES)
    gain = prior @ phi.T @ np.linalg.inv(phi @ prior @ phi.T + NOISE * np.eye(len(rows)))
    return gain @ (rows.value - np.sin(rows.time)), prior - gain @ phi @ prior


@pytest.mark.parametrize("seed", range(10))
def test_evidence_matches_dense_algebra(seed):
    rng = np.random.default_rng(seed)
    size, counts = rng.integers(1, 9), np.r_[0, rng.integers(1, 25, 6)]
    starts, rows = np.r_[0, counts.cumsum()], counts.sum()
    functions, residual = rng.normal(size=(rows, size)), rng.normal(size=rows)
    eigenvalues, noise = rng.exponential(size=size), rng.uniform(0.05, 2, rows)
    eigenvalues[-1] *= seed % 2
    found = weigh(starts, functions, residual, eigenvalues, noise)
    assert not found.precision[0].any() and not found.pull[0].any()
    for i in range(1, len(counts)):
        own = slice(starts[i], starts[i + 1])
        x, r = functions[own], residual[own]
        sigma = (x * eigenvalues) @ x.T + np.diag(noise[own])
        assert_allclose(found.precision[i], x.T @ np.linalg.solve(sigma, x), atol=1e-8)
        assert_allclose(found.pull[i], x.T @ np.linalg.solve(sigma, r), atol=1e-8)
        assert_allclose(found.log_likelihood(counts)[i], multivariate_normal(cov=sigma).logpdf(r))


@pytest.mark.parametrize("seed", range(3))
def test_scores_and_curves_are_the_papers(seed):
    table, population = random_table(seed), known(n_components=2)
    scores, whole = population.scores(table), population.trajectories(table, TIMES)
    truncated = population.trajectories(table, TIMES, n_components=2)
    for subject, rows in table.groupby("id"):
        mean, covariance = equation_4(rows)
        assert_allclose(scores.sel(subject=subject).mean, mean[:2], atol=1e-8)
        assert_allclose(scores.sel(subject=subject).cov(), covariance[:2, :2], atol=1e-8)
        for curves, k in ((whole, 4), (truncated, 2)):
            phi, own = shapes(TIMES)[:, :k], curves.sel(subject=subject)
            assert_allclose(own.mean, np.sin(TIMES) + phi @ mean[:k], atol=1e-8)
            assert_allclose(own.cov(), phi @ covariance[:k, :k] @ phi.T, atol=1e-8)
            assert_allclose(own.sd**2, np.diag(own.cov()), atol=1e-10)


def test_a_forecast_is_the_curve_plus_noise_in_the_order_asked():
    table = random_table(0)
    at = pd.DataFrame({"id": ["d", "new", "a", "d"], "time": [1.5, 0.3, 0.2, 0.1]})
    ahead = known().forecast(table, at=at)
    for row, (subject, time) in enumerate(at.itertuples(index=False)):
        (mean, covariance), phi = equation_4(table[table.id == subject]), shapes([time])[0]
        assert_allclose(ahead.mean[row], np.sin(time) + phi @ mean, atol=1e-8)
        assert_allclose(ahead.sd[row] ** 2, phi @ covariance @ phi + NOISE, atol=1e-8)


def test_a_rate_of_change_is_the_limit_of_differences():
    table, step = random_table(1), 1e-5
    rate = known().trajectories(table, [0.8], derivative=1)
    pair = known().trajectories(table, [0.8 - step, 0.8 + step])
    difference = np.array([-1, 1]) / (2 * step)
    assert_allclose(rate.mean[:, 0], pair.mean.values @ difference, rtol=1e-5)
    assert_allclose(rate.sd[:, 0] ** 2, pair.cov().values @ difference @ difference, rtol=1e-4)


def test_many_times_and_components_give_the_same_curves_as_few():
    study = bf.simulate("brownian", subjects=3, seed=0)
    times = np.linspace(0, 1, 1001)
    many, few = (study.population.trajectories(study.table, t) for t in (times, times[::100]))
    assert_allclose(many.sd[:, ::100], few.sd, atol=1e-10)


def test_times_may_lie_a_little_outside_the_range_but_not_far():
    table = random_table(0)
    edge = known().trajectories(table, [2 - 1e-9, 2 + 1e-9, 2.15])
    assert_allclose(edge.mean[:, 0], edge.mean[:, 1], atol=1e-6)
    assert np.isfinite(edge.sd).all()
    with pytest.raises(ValueError, match="outside the fitted range, 0 to 2"):
        known().trajectories(table, [3])
    with pytest.raises(ValueError, match="A visit at time 20"):
        known().scores(table.assign(time=20))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eigenvalues": [1, 2, 3, 4]}, "largest first"),
        ({"eigenvalues": [1]}, "one eigenvalue for each"),
        ({"eigenfunctions": [np.sin] * 4}, "orthonormal"),
        ({"noise_variance": 0}, "must be positive"),
        ({"time_range": (2, 0)}, "must be finite and rise"),
        ({"mean": lambda t: np.nan * t}, "must be finite"),
    ],
)
def test_an_impossible_population_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        known(**options)


def test_loadings_give_their_own_covariance():
    population = bf.Population.from_loadings(
        mean=lambda t: 1, loadings=[np.exp, np.square], noise_variance=1, time_range=(0, 2)
    )
    loadings = np.c_[np.exp(TIMES), TIMES**2]
    assert_allclose(population.covariance(TIMES), loadings @ loadings.T, atol=1e-8)
    with pytest.raises(ValueError, match="holds no subjects"):
        population.scores()
