"""The paper's rates as a subject's number of visits grows."""

from functools import cache

import numpy as np
import pytest

import bayesfda as bf
from bayesfda.distances import density_distance, kolmogorov
from bayesfda.regression import LinearModel

VISITS = (200, 800, 3200)
SLOPE = np.array([1, -1, 0.5, -0.5])


@cache
def study(visits, subjects=150):
    return bf.simulate(subjects=subjects, visits=visits, design="uniform", seed=visits)


def rate(measure):
    """The power of the number of visits with which the measure's mean falls."""
    means = [float(np.mean(measure(study(visits)))) for visits in VISITS]
    return np.polyfit(np.log(VISITS), np.log(means), 1)[0]


def scores(of):
    return of.population.scores(of.visits)


def test_score_error_falls_as_the_root_of_the_visits():
    found = rate(lambda of: np.linalg.norm(scores(of).mean - of.scores, axis=1))
    assert found == pytest.approx(-0.5, abs=0.07)


def test_conditional_covariance_falls_as_one_over_the_visits():
    found = rate(lambda of: np.linalg.norm(scores(of).cov(), 2, axis=(1, 2)))
    assert found == pytest.approx(-1, abs=0.07)


def test_curves_and_linear_predictors_shrink_onto_the_truth():
    def of_curves(of):
        return bf.wasserstein(of.population.trajectories(of.visits), of.curves()) ** 2

    def of_predictors(of):
        predictor = LinearModel.from_slope(of.population, SLOPE).linear_predictor(of.visits)
        return bf.wasserstein(predictor, of.scores.to_pandas() @ SLOPE) ** 2

    assert rate(of_curves) == pytest.approx(-1, abs=0.1)
    assert rate(of_predictors) == pytest.approx(-1, abs=0.1)


@pytest.mark.parametrize("method", ["likelihood", "local-linear"])
def test_a_new_subjects_estimated_curve_nears_the_truth(method):
    fit = bf.fit(study(10, 2000).visits, method=method)
    time = np.linspace(0, 10, 51)
    distances = [
        bf.wasserstein(fit.population.trajectories(new.visits, time), new.curves(time)).mean()
        for new in map(study, (2, 20, 200))
    ]
    assert distances[0] > distances[1] > distances[2]
    assert distances[2] < distances[0] / 4


@pytest.mark.parametrize("method", ["likelihood", "local-linear"])
def test_estimated_predictors_near_the_known_ones_as_subjects_are_added(method):
    new = study(8)
    known = LinearModel.from_slope(new.population, SLOPE).linear_predictor(new.visits)

    def distances(subjects):
        sparse = study(6, subjects)
        noise = np.random.default_rng(subjects).normal(0, 0.5, subjects)
        fit = bf.fit(sparse.visits, method=method)
        model = bf.regress(fit, sparse.scores.to_pandas() @ SLOPE + noise)
        found = model.plug_in.linear_predictor(new.visits)
        measures = (bf.wasserstein, kolmogorov, density_distance)
        return np.array([measure(found, known).mean() for measure in measures])

    assert (distances(10_000) < distances(100) / 2).all()
