"""Priors, the prior predictive check, and what bf.sample refuses."""

from dataclasses import replace
from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesfda as bf
from bayesfda.bayes import cost


@cache
def small_fit(seed=0):
    return bf.fit(bf.simulate("growth", subjects=40, visits=5, seed=seed).table, noise="normal")


def with_visits(**design):
    return replace(small_fit(), visits=bf.simulate("growth", seed=0, **design).visits)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"population": "full"}, "'learned', 'fixed'"),
        ({"noise": "auto"}, "'normal', 'student-t'"),
        ({"draws": 5}, "draws=5"),
        ({"chains": 0}, "chains=0"),
        ({"seed": -1}, "seed=-1"),
        ({"target_accept": 1}, "between 0 and 1"),
        ({"priors": {"noise": 1}}, "bf.Priors"),
        ({"priors": bf.Priors(), "population": "fixed"}, "no priors"),
        ({"noise": "student-t", "population": "fixed"}, "whose noise is normal"),
        ({"n_components": 99}, "Ask for fewer"),
        ({"draws": 10**7}, "Keep draws x chains below"),
        ({"tune": 10**8}, "minutes of one core"),
        ({"model": "learned"}, "Pass a pm.Model"),
        ({"model": pm.Model()}, "must either call"),
        ({"model": pm.Model(), "priors": bf.Priors()}, "its own priors"),
    ],
)
def test_a_bad_option_is_refused_with_its_fix(options, message):
    with pytest.raises(ValueError, match=message):
        bf.sample(small_fit(), **options)


def test_only_a_fit_or_a_regression_is_sampled_and_only_with_its_own_model():
    with pytest.raises(ValueError, match="population='fixed'"):
        bf.sample(small_fit().population)
    with pytest.raises(ValueError, match="other data"):
        bf.sample(small_fit(), model=bf.build_model(small_fit(1)))
    with pytest.raises(ValueError, match="not limited to n_components=2"):
        bf.sample(small_fit(), model=bf.build_model(small_fit()), n_components=2)


def test_a_study_that_is_too_large_is_refused():
    with pytest.raises(ValueError, match="number of subjects to sample"):
        bf.sample(with_visits(subjects=20_001, visits=1))
    with pytest.raises(ValueError, match="Use noise='normal'"):
        bf.sample(with_visits(subjects=200, visits=150), noise="student-t")


def test_subjects_on_common_times_cost_no_more_when_they_are_many():
    few, many = (with_visits(subjects=n, visits=12, design="common") for n in (40, 2000))
    assert cost.minutes(many, "normal", 1000) == cost.minutes(few, "normal", 1000)
    assert cost.minutes(many, "student-t", 1000) > 10 * cost.minutes(few, "student-t", 1000)


@pytest.mark.parametrize("given", [{"noise": 0.3}, {"knee": (1, 0)}, {"scale": np.nan}])
def test_a_malformed_prior_is_refused(given):
    with pytest.raises(ValueError, match=next(iter(given))):
        bf.Priors(**given)


def test_the_default_priors_allow_a_study_and_far_ones_do_not():
    assert bf.prior_predictive(small_fit(), draws=200, seed=0).passes
    check = bf.prior_predictive(small_fit(), priors=bf.Priors(noise=(20, 0.1)), draws=100, seed=0)
    assert not check.passes
    assert "sd of changes between visits" in check.conclusion


def test_prior_draws_follow_the_stated_priors():
    priors = bf.Priors(noise=(0.2, 0.3), tail=(3, 1), centre=10, scale=2)
    idata = bf.prior_predictive(small_fit(), priors=priors, draws=400, seed=0).idata
    prior, studies = idata["prior"].to_dataset(), idata["prior_predictive"].to_dataset()
    sd = np.sqrt(prior["noise_variance"])
    assert stats.kstest(sd[0], stats.lognorm(0.3, scale=0.4).cdf).pvalue > 1e-4
    noise = ((studies["value"] - studies["curve"]) / sd).to_numpy().ravel()
    assert stats.kstest(noise, "norm").pvalue > 1e-4
    level = prior["mean"].mean("time")[0]
    assert stats.kstest(level, stats.norm(10, 2 * priors.mean_trend).cdf).pvalue > 1e-4


def test_the_prior_check_covers_an_outcome():
    fit = small_fit()
    outcome = (fit.scores().mean[:, 0].to_pandas() > 0).astype(int).iloc[3:]
    outcome.iloc[::4] = 1 - outcome.iloc[::4]
    check = bf.prior_predictive(bf.regress(fit, outcome, family="binary"), draws=100, seed=0)
    drawn = check.idata["prior_predictive"]["outcome"].to_numpy()
    assert np.isnan(drawn[..., :3]).all()
    assert set(drawn[..., 3:].ravel()) == {0, 1}
    assert check.table.loc["mean of outcomes", "observed"] == pytest.approx(outcome.mean())
