"""One contract for both kinds of predictive, against a normal distribution written out in full."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm, t

from bayesfda.predictive import Draws, Gaussian, Layout
from bayesfda.predictive.noisy import GaussianPlusStudent

AXES = {"subject": ["a", "b", "c"], "time": np.linspace(0, 1, 9)}
_rng = np.random.default_rng(0)
MEAN, FACTOR = _rng.normal(size=(3, 9)), _rng.normal(size=(3, 9, 4)).cumsum(axis=1)
COVARIANCE = FACTOR @ FACTOR.mT
SD = np.linalg.norm(FACTOR, axis=2)
COUNT = 40_000
#: Five Monte Carlo errors of a mean, in sds.
ERROR = 5 / np.sqrt(COUNT)


def truth(seed):
    normals = np.random.default_rng(seed).normal(size=(COUNT, 3, 4, 1))
    return MEAN + (FACTOR @ normals)[..., 0]


@pytest.fixture(scope="module", params=["gaussian", "draws"])
def predictive(request):
    if request.param == "gaussian":
        return Gaussian.from_factor(AXES, MEAN, FACTOR)
    return Draws.from_array(AXES, truth(1))


def test_moments(predictive):
    assert predictive.mean.dims == predictive.sd.dims == ("subject", "time")
    assert_allclose((predictive.mean - MEAN) / SD, 0, atol=ERROR)
    assert_allclose(predictive.sd, SD, rtol=ERROR)
    scale = SD[:, :, None] * SD[:, None]
    assert_allclose(predictive.cov() / scale, COVARIANCE / scale, atol=np.sqrt(2) * ERROR)


def test_quantiles_intervals_and_the_cdf_agree(predictive):
    lower, upper = predictive.interval(0.8)
    assert_allclose((upper - MEAN) / SD, norm.ppf(0.9), atol=0.3 / 0.175 * ERROR)
    assert_allclose(predictive.quantile([0.1, 0.9]), [lower, upper])
    assert_allclose(predictive.cdf(lower), 0.1, atol=2 / COUNT)
    assert_allclose(predictive.cdf(upper[::-1].T), 0.9, atol=2 / COUNT)


@pytest.mark.parametrize("prob", [0.5, 0.95])
def test_a_band_holds_whole_curves(predictive, prob):
    (lower, upper), curves = predictive.band(prob), truth(2)
    held = ((curves >= lower.values) & (curves <= upper.values)).all(axis=2).mean(axis=0)
    assert_allclose(held, prob, atol=4 * np.sqrt(prob * (1 - prob) / 4096))


def test_a_band_allows_for_noise_and_for_levels_past_simulation():
    layout, factor = Layout.of({"time": np.arange(150)}), np.ones((150, 1))
    noisy = Gaussian(layout, np.zeros(150), np.ones(150), factor.__getitem__, noise=0.3)
    held = (abs(noisy.sample(COUNT, seed=0)) <= noisy.band().upper).all("time").mean()
    assert_allclose(held, 0.95, atol=4 * np.sqrt(0.95 * 0.05 / 4096))
    assert (abs(noisy.cdf(noisy.band(1 - 1e-6).lower) * 300 / 1e-6 - 1) < 1e-3).all()


@pytest.mark.parametrize("df", [3, 6, 40])
def test_student_noise_matches_a_convolution(df):
    layout, sd = Layout.of({"row": range(3)}), np.array([0, 0.5, 3])
    noisy = GaussianPlusStudent(layout, MEAN[:, 0], sd**2, sd[:, None].__getitem__, noise=2, df=df)
    levels, (nodes, weights) = [0.001, 0.25, 0.5, 0.975], np.polynomial.hermite_e.hermegauss(150)
    for level, quantile in zip(levels, noisy.quantile(levels), strict=True):
        gaps = (quantile.values - MEAN[:, 0])[:, None] - sd[:, None] * nodes
        exact = t.cdf(gaps, df, scale=np.sqrt(2 - 4 / df)) @ weights / weights.sum()
        assert_allclose(exact, level, rtol=0.01)
        assert_allclose(noisy.cdf(quantile), level, rtol=1e-9)
    draws = noisy.sample(COUNT, seed=0)
    assert_allclose((draws < noisy.quantile(0.25)).mean("draw"), 0.25, atol=ERROR / 2)
    lower, upper = noisy.band()
    assert 0.95 - ERROR / 4 < ((lower < draws) & (draws < upper)).all("row").mean() < 0.98
    assert_allclose(noisy.sel(row=1).interval().upper, noisy.interval().upper[1])


def test_samples_are_joint_and_seeded(predictive):
    draws = predictive.sample(COUNT, seed=3)
    found = np.corrcoef(draws.sel(subject="b").T)
    assert_allclose(found, COVARIANCE[1] / np.outer(SD[1], SD[1]), atol=ERROR)
    assert_array_equal(predictive.sample(5, seed=3), predictive.sample(5, seed=3))


def test_a_part_answers_as_the_whole_does(predictive):
    part = predictive.sel(subject=["c", "a"])
    assert_allclose(part.sd, predictive.sd.sel(subject=["c", "a"]))
    assert_allclose(part.band().upper, predictive.band().upper.sel(subject=["c", "a"]))
    assert_allclose(predictive.sel(subject="b", time=0.5).mean, predictive.mean[1, 4])


def test_the_frame_has_a_row_a_cell(predictive):
    frame = predictive.to_frame().set_index(["subject", "time"])
    assert list(frame) == ["mean", "sd", "lower", "upper"]
    pd.testing.assert_series_equal(frame["sd"], predictive.sd.to_series(), check_names=False)


def test_results_are_frozen_and_levels_checked(predictive):
    with pytest.raises(ValueError, match="read-only"):
        predictive.mean.values[0, 0] = 1
    with pytest.raises(ValueError, match="prob"):
        predictive.interval(95)
