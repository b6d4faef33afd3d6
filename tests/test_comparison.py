"""The comparison agrees when it should, at the stated rate, and catches what it should."""

from dataclasses import replace

import arviz as az
import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import binom

import bayesfda as bf
from bayesfda.checks import comparison
from bayesfda.checks.gaps import gaps_of, pooled_gap

pytestmark = pytest.mark.filterwarnings("ignore::bayesfda.ConvergenceWarning")
SHORT = {"draws": 300, "chains": 2, "cores": 1, "seed": 0}


@pytest.fixture(scope="module")
def model():
    study = bf.simulate("growth", subjects=50, visits=(1, 8), noise_df=3, seed=0)
    number = study.table["id"]
    gain = study.scores.to_numpy()[number, 0] + np.sin(number)
    table = study.table.assign(arm=number % 2, gain=gain, value=study.table["value"] + number % 2)
    fit = bf.fit(table, covariates="arm", noise="student-t", n_components=3)
    return bf.regress(fit, "gain", covariates="arm")


@pytest.fixture(scope="module")
def fixed(model):
    return bf.sample(model, population="fixed", **SHORT)


@pytest.fixture(scope="module")
def learned():
    return bf.sample(bf.fit(bf.simulate("growth", subjects=150, seed=0).visits), **SHORT)


def changed(fit, **changes):
    return replace(fit, estimate=replace(fit.estimate, process=replace(fit.process, **changes)))


def test_fixed_draws_agree_with_the_plug_in_and_say_which_noise(model, fixed):
    found = bf.compare(model, fixed)
    assert (found.agrees, found.exact, found.population) == (True, True, "fixed")
    assert list(found.summary.index) == ["scores", "trajectories", "linear_predictor", "outcome"]
    assert "Both have normal noise" in repr(found)
    plug_in = {"scores": model.fit.population.scores(), "outcome": model.plug_in.outcome()}
    for name, closed in plug_in.items():
        columns = found.tables[name][["closed_mean", "closed_sd"]]
        np.testing.assert_allclose(columns, closed.to_frame()[["mean", "sd"]], atol=1e-10)


def test_the_table_holds_arviz_numbers_whatever_the_blocks(model, fixed, monkeypatch):
    monkeypatch.setattr(comparison, "_BLOCK_CELLS", 30_000)
    table, options = bf.compare(model.fit, fixed).table, {"var_names": "scores"}
    expected = {
        "sampled_mean": fixed.idata["posterior"].mean(["chain", "draw"]),
        "ess": az.ess(fixed.idata, method="mean", **options),
        "mean_mcse": az.mcse(fixed.idata, method="mean", **options),
        "sd_mcse": az.mcse(fixed.idata, method="sd", **options),
        "r_hat": az.rhat(fixed.idata, method="split", **options),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values["scores"].values.ravel(), 1e-3, 1e-6)
    distance = bf.wasserstein(model.fit.population.scores(), fixed.scores(), pointwise=True)
    np.testing.assert_allclose(table["wasserstein"], distance.to_numpy().ravel(), rtol=1e-6)
    assert table[["subject", "component"]].iloc[4].tolist() == [1, 2]


@pytest.mark.parametrize("factor", [0.75, 1.25, 4])
def test_a_wrong_noise_variance_is_caught(model, fixed, factor):
    found = bf.compare(changed(model.fit, noise_variance=factor * model.fit.noise_variance), fixed)
    assert not found.agrees
    assert "disagree" in found.conclusion


def test_a_wrong_slope_is_caught_in_the_outcomes_alone(model, fixed):
    found = bf.compare(replace(model, coefficients=1.2 * model.coefficients), fixed)
    assert found.summary["agrees"].tolist() == [True, True, False, False]


@pytest.mark.parametrize("correlation", [-0.4, 0.0, 0.7])
def test_false_alarms_come_at_no_more_than_their_rate(correlation):
    cells, rng = 3000, np.random.default_rng(0)
    noise = rng.standard_normal((cells, 2, 350)) * np.sqrt(1 - correlation**2)
    draws = lfilter([1], [1, -correlation], noise)[:, :, 50:]
    single = gaps_of(np.zeros(cells), np.ones(cells), draws).table["p_value"]
    pooled = [pooled_gap(np.sum(part**2 - 1, axis=0))[1] for part in np.split(draws, 300)]
    for chances in (single, np.array(pooled)):
        for level in (0.001, 0.05):
            assert np.sum(chances < level) <= binom.ppf(0.9999, len(chances), level)
    assert np.mean(single < 0.05) > 0.01


def test_a_chain_that_never_moved_does_not_agree():
    assert gaps_of(np.zeros(1), np.ones(1), np.zeros((1, 2, 100))).table["p_value"].item() == 0


def test_learned_draws_are_judged_by_a_practical_size(learned):
    fit = learned.fit
    found = bf.compare(fit, learned)
    assert (found.agrees, found.exact, found.closed_form) == (True, False, fit)
    slightly = bf.compare(changed(fit, noise_variance=1.2 * fit.noise_variance), learned)
    assert slightly.agrees
    # The draws cannot be within Monte Carlo error of both, so the exact rule is the stricter.
    assert not all(replace(either, exact=True).agrees for either in (found, slightly))
    badly = bf.compare(changed(fit, noise_variance=3 * fit.noise_variance), learned)
    assert not badly.agrees
    assert "of the trajectories" in badly.conclusion


def test_a_fit_with_other_noise_is_fitted_again_like_the_draws(learned):
    found = bf.compare(learned.fit.refit(noise="student-t"), learned)
    assert found.closed_form.noise_df is None
    assert found.agrees
    assert "fitted again with normal noise" in repr(found)


def test_results_that_do_not_belong_together_are_refused(model, fixed, learned):
    for closed, posterior, words in [
        (model.fit, learned, "different data"),
        (replace(model, observed=-model.observed), fixed, "outcomes differ"),
        (model, replace(fixed, source=model.fit), "has no outcome"),
        (learned.fit.population, learned, "Compare the fit itself"),
    ]:
        with pytest.raises(ValueError, match=words):
            bf.compare(closed, posterior)
    with pytest.raises(TypeError, match=r"compare\(fit, posterior\)"):
        bf.compare(fixed, model)
