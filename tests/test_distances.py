"""Distances in closed form against slow, obvious routes."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import bayesfda as bf
from bayesfda.distances import density_distance, kolmogorov, uniformity, wasserstein
from bayesfda.predictive import Draws, Gaussian

LEVELS = (np.arange(400_000) + 0.5) / 400_000


def line(mean, sd, ids=None):
    mean, sd = np.broadcast_arrays(np.atleast_1d(mean).astype(float), sd)
    axes = {"subject": range(len(mean)) if ids is None else ids}
    return Gaussian.from_factor(axes, mean, sd[:, None].astype(float))


def drawn(values):
    return Draws.from_array({"subject": [0]}, np.asarray(values, float)[:, None])


def joint(rng, dim, labels, rank):
    mean, factor = rng.normal(size=(3, len(labels))), rng.normal(size=(3, len(labels), rank))
    return Gaussian.from_factor({"subject": list("abc"), dim: labels}, mean, factor)


@pytest.mark.parametrize("seed", range(8))
def test_gaussians_on_the_line_match_numerical_integrals(seed):
    rng = np.random.default_rng(seed)
    (m, n), (s, t) = rng.normal(size=2), rng.lognormal(0, 0.6, 2)
    t = s if seed == 0 else t
    a, b, first, second = line(m, s), line(n, t), stats.norm(m, s), stats.norm(n, t)
    x = np.linspace(-40, 40, 160_001)
    quantiles = np.mean((first.ppf(LEVELS) - second.ppf(LEVELS)) ** 2) ** 0.5
    densities = np.trapezoid((first.pdf(x) - second.pdf(x)) ** 2, x) ** 0.5
    assert wasserstein(a, b).item() == pytest.approx(quantiles, rel=1e-4)
    assert kolmogorov(a, b).item() == pytest.approx(abs(first.cdf(x) - second.cdf(x)).max(), 1e-5)
    assert density_distance(a, b).item() == pytest.approx(densities, rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_scores_follow_gelbrichs_formula(seed):
    rng = np.random.default_rng(seed)
    a, b = (joint(rng, "component", [1, 2, 3, 4], 6) for _ in range(2))
    found = wasserstein(a, b)
    for subject in "abc":
        first, second = (side.cov().sel(subject=subject).to_numpy() for side in (a, b))
        root = linalg.sqrtm(first)
        trace = np.trace(first + second - 2 * linalg.sqrtm(root @ second @ root))
        shift = ((a.mean - b.mean) ** 2).sel(subject=subject).sum().item()
        assert found.sel(subject=subject).item() == pytest.approx(np.sqrt(shift + trace))


@pytest.mark.parametrize("seed", range(5))
def test_it_is_a_metric_even_for_singular_covariances(seed):
    rng = np.random.default_rng(seed)
    time = rng.random(7)
    a, b, c = (joint(rng, "time", time, rank) for rank in (1, 3, 9))
    np.testing.assert_allclose(wasserstein(a, a), 0, atol=1e-6)
    np.testing.assert_allclose(wasserstein(a, b), wasserstein(b, a), rtol=1e-6)
    assert (wasserstein(a, c) <= wasserstein(a, b) + wasserstein(b, c)).all()


def test_curves_are_as_far_apart_as_their_scores():
    study = bf.simulate(subjects=6, visits=5, seed=0)
    fewer = study.table.groupby("id").head(2)
    population, time = study.population, 10 * np.linspace(0, 1, 150) ** 1.3
    curves, scores = population.trajectories(study.visits, time), population.scores(study.visits)
    in_l2 = wasserstein(curves, population.trajectories(fewer, time))
    np.testing.assert_allclose(in_l2, wasserstein(scores, population.scores(fewer)), rtol=2e-3)
    to_truth = wasserstein(curves, study.curves(time))
    np.testing.assert_allclose(to_truth, wasserstein(study.scores, scores), rtol=2e-3)
    assert wasserstein(curves, curves, pointwise=True).dims == ("subject", "time")
    assert wasserstein(curves.sel(subject=2), study.curves(time)[2]) == pytest.approx(to_truth[2])


def test_a_point_mass():
    assert wasserstein(line(1, 4), 4).item() == pytest.approx(5)
    assert wasserstein(drawn([0, 2]), 0).item() == pytest.approx(np.sqrt(2))
    assert kolmogorov(drawn([0, 1, 1, 2]), 1).item() == 0.25
    for point in (1.0, line(1, 0)):
        assert kolmogorov(line(0, 1), point).item() == pytest.approx(stats.norm.cdf(1))
    assert kolmogorov(line(1, 0), line(1, 0)).item() == 0


@pytest.mark.parametrize(("first", "second"), [(40, 40), (40, 25), (7, 200)])
def test_draws_are_compared_exactly(first, second):
    rng = np.random.default_rng(first + second)
    x, y = rng.exponential(size=first).round(1), rng.normal(size=second).round(1)
    repeated = np.repeat(np.sort(x), second) - np.repeat(np.sort(y), first)
    assert wasserstein(x, y).item() == pytest.approx(np.sqrt(np.mean(repeated**2)))
    assert wasserstein(drawn(x), drawn(y)).item() == pytest.approx(wasserstein(x, y).item())
    assert kolmogorov(x, y).item() == pytest.approx(stats.ks_2samp(x, y).statistic)
    normal = stats.norm(1, 2)
    gap = np.sort(x)[(LEVELS * first).astype(int)] - normal.ppf(LEVELS)
    assert wasserstein(line(1, 2), drawn(x)).item() == pytest.approx(np.mean(gap**2) ** 0.5, 1e-4)
    expected = stats.ks_1samp(x, normal.cdf).statistic
    assert kolmogorov(line(1, 2), drawn(x)).item() == pytest.approx(expected)


def test_draws_approach_the_gaussian_that_they_came_from():
    scores = joint(np.random.default_rng(0), "component", [1, 2, 3], 4)
    few, many = (wasserstein(scores, scores.sample(n, seed=1)).mean() for n in (100, 10_000))
    assert many < few / 3


def test_labels_join_and_never_positions():
    a = line([0, 1, 2], 1, list("abc"))
    np.testing.assert_array_equal(wasserstein(a, line([2, 1, 0], 1, list("cba"))), 0)
    np.testing.assert_array_equal(wasserstein(a, pd.Series({"c": 2, "a": 0, "b": 1, "z": 9})), 1)
    with pytest.raises(ValueError, match="Only one side has the subject c"):
        wasserstein(a, line([0, 1, 2], 1, list("abd")))
    with pytest.raises(ValueError, match="Ask both for the same cells"):
        wasserstein(a, line([0, 1], 1))
    with pytest.raises(ValueError, match="one number a cell"):
        wasserstein(a, [1, 2])
    with pytest.raises(ValueError, match="no density"):
        density_distance(line(0, 1), drawn([0, 1]))


def test_uniformity_is_the_papers_sum():
    truth = np.random.default_rng(0).normal(0.3, 1.4, 50)
    z, i = np.sort(stats.norm.cdf(truth)), np.arange(1, 51)
    terms = z**2 / 50 - z * (i**2 - (i - 1) ** 2) / 50**2 + (i**3 - (i - 1) ** 3) / (3 * 50**3)
    assert uniformity(line(np.zeros(50), 1), truth) == pytest.approx(terms.sum())
    with_gap = uniformity(line(np.zeros(51), 1), np.append(truth, np.nan))
    assert with_gap == pytest.approx(terms.sum())


def test_uniformity_averages_a_sixth_over_n_and_sees_a_wrong_width():
    rng, standard = np.random.default_rng(0), line(np.zeros(200), 1)
    found = [uniformity(standard, rng.normal(size=200)) for _ in range(400)]
    assert np.mean(found) == pytest.approx(1 / 1200, abs=4 * stats.sem(found))
    assert uniformity(standard, 3 * rng.normal(size=200)) > max(found)
