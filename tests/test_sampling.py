"""bf.sample from end to end. Tolerances are multiples of the Monte Carlo or posterior error."""

import warnings
from dataclasses import replace
from functools import cache

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import bayesfda as bf
from bayesfda.bayes.chains import Density

TIMES = np.linspace(0.05, 0.95, 7)
SUBJECTS = 96


def sample(fit, **options):
    with warnings.catch_warnings(action="ignore", category=bf.ConvergenceWarning):
        return bf.sample(fit, **({"draws": 250, "tune": 150, "chains": 2, "seed": 1} | options))


@cache
def study_and_fit(noise="normal"):
    """With text ids, and a covariate that shifts the curves by 2."""
    df = 3.0 if noise == "student-t" else None
    study = bf.simulate("growth", subjects=SUBJECTS, visits=(2, 7), noise_df=df, seed=0)
    table = study.table.assign(arm=study.table["id"] % 2, id=study.table["id"].map("s{:02}".format))
    table["value"] += 2 * table["arm"]
    truth = study.curves(TIMES).to_numpy() + 2 * (np.arange(SUBJECTS) % 2)[:, None]
    return table, truth, bf.fit(table, noise=noise, covariates="arm")


@cache
def posterior_of(population):
    return sample(study_and_fit()[2], population=population)


def within(predictive, truth, sds=4):
    return bool((abs(predictive.mean - truth) < sds * predictive.sd).all())


def assert_covers(curves, truth):
    """The subjects are independent, given the population."""
    shares = (abs(curves.cdf(truth) - 0.5) <= 0.45).mean("time").to_numpy()
    assert shares.mean() == pytest.approx(0.9, abs=4 * stats.sem(shares))


@pytest.mark.parametrize("subjects", ["training", "new"])
def test_a_fixed_population_gives_the_plug_in_distributions(subjects):
    (table, _, fit), posterior = study_and_fit(), posterior_of("fixed")
    data = None if subjects == "training" else table.assign(value=table["value"] + 0.5)
    at = table.groupby("id", as_index=False).first()[["id", "time", "arm"]]
    for ask in (
        lambda x: x.scores(data),
        lambda x: x.trajectories(data, TIMES),
        lambda x: x.trajectories(data, TIMES, derivative=1, n_components=2),
        lambda x: x.forecast(data, at=at),
    ):
        sampled, exact = ask(posterior), ask(fit.population)
        mean, sd = exact.mean.to_numpy().ravel(), exact.sd.to_numpy().ravel()
        for places, draws in sampled.blocks():
            z = ((draws - mean[places, None]) / sd[places, None]).reshape(len(places), 2, -1)
            # The moments' known sds are used: a low mean square would give a low estimate.
            for moment, spread in ((z, 1), (z**2 - 1, np.sqrt(2))):
                error = spread / np.sqrt(arviz_stats.base.array_stats.ess(moment, method="mean"))
                assert np.all(abs(moment.mean(axis=(1, 2))) < 6 * error)


@pytest.mark.parametrize("beyond", [-1, 1])
def test_a_fixed_population_can_be_cut_to_fewer_or_more_components_than_are_reported(beyond):
    fit = study_and_fit()[2]
    count = fit.n_components + beyond
    posterior = sample(fit, population="fixed", n_components=count, draws=20, tune=20)
    assert posterior.populations.rank == count
    assert posterior.scores().mean.sizes["component"] == min(count, fit.n_components)


def test_fixed_scores_come_from_nuts_and_idata_is_complete():
    idata = posterior_of("fixed").idata
    assert {"posterior_predictive", "log_likelihood", "observed_data"} < set(idata.children)
    assert idata["posterior"]["scores"].dims == ("chain", "draw", "subject", "component")
    assert idata["sample_stats"]["n_steps"].mean() > 3


def test_a_learned_population_finds_the_truth():
    (_, truth, _), posterior = study_and_fit(), posterior_of("learned")
    assert_covers(posterior.trajectories(times=TIMES), truth)
    assert within(posterior.mean_distribution(TIMES), 4 * (1 - np.exp(-3 * TIMES)) + 1)
    assert within(posterior.effect("arm", TIMES), 2)
    noise = posterior.idata["posterior"]["noise_variance"]
    assert abs(noise.mean() - 0.09) < 4 * noise.std() < 0.09


def test_drawn_eigenfunctions_are_orthonormal_ordered_and_aligned():
    posterior = posterior_of("learned")
    populations, draws = posterior.populations, posterior.idata["posterior"]
    products = populations.eigenfunctions.mT @ populations.basis.gram @ populations.eigenfunctions
    assert np.allclose(products, np.eye(populations.rank), atol=1e-8)
    assert (np.diff(populations.eigenvalues) <= 0).all()
    assert draws["eigenfunctions"].dims == ("chain", "draw", "component", "time")
    overlap = (draws["eigenfunctions"] * posterior.fit.eigenfunctions()).mean("time")
    assert (overlap.sel(component=[1, 2]) > 0).all()


def test_the_log_likelihood_is_a_subjects_with_its_scores_integrated_out():
    (table, _, _), posterior = study_and_fit(), posterior_of("learned")
    own, one = table[table["id"] == "s03"], posterior.populations.take(np.array([7]))
    splines = one.basis.matrix(own["time"].to_numpy())
    loadings = splines @ one.loadings[0]
    sigma = loadings @ loadings.T + one.noise_variance * np.eye(len(own))
    expected = stats.multivariate_normal.logpdf(
        own["value"], splines @ one.mean[0] @ [1, 0.5], sigma
    )
    found = posterior.idata["log_likelihood"]["value"].sel(chain=0, draw=7, subject="s03")
    assert found.item() == pytest.approx(expected)


@pytest.mark.parametrize("population", ["fixed", "learned"])
def test_new_subjects_need_no_chains_and_no_company_even_after_loading(population, tmp_path):
    table, posterior = study_and_fit()[0], posterior_of(population)
    new = table[table["id"] < "s05"].assign(id=lambda x: "new " + x["id"])
    bf.save(posterior, tmp_path / "posterior.nc")
    loaded = bf.load(tmp_path / "posterior.nc")
    together = posterior.trajectories(new, TIMES).mean
    alone = loaded.trajectories(new[new["id"] == "new s02"], TIMES).mean
    assert alone.to_numpy() == pytest.approx(together.sel(subject=["new s02"]).to_numpy())
    assert within(posterior.trajectories(times=TIMES).isel(subject=slice(5)), together.data, 0.5)
    assert loaded.scores().mean.equals(posterior.scores().mean)
    assert loaded.diagnostics.table.equals(posterior.diagnostics.table)
    unseen = loaded.forecast(new, at=pd.DataFrame({"id": ["x", "new s02"], "time": 0.5, "arm": 0}))
    assert unseen.sd[0] > unseen.sd[1]


def test_a_kernel_fit_in_other_units_has_the_same_posterior():
    table, known = study_and_fit()[0], posterior_of("learned").idata["posterior"]
    moved = table.assign(time=1.7e9 + 3e7 * table["time"], value=1e-9 * (table["value"] + 1e4))
    fit = bf.fit(moved, method="local-linear", covariates="arm")
    draws = sample(fit, seed=2).idata["posterior"]
    for found, expected in (
        (draws["mean"] * 1e9 - 1e4, known["mean"]),
        (draws["variance"] * 1e18, known["variance"]),
        (draws["noise_variance"] * 1e18, known["noise_variance"]),
    ):
        pair = [x.reset_index("time", drop=True) if x.ndim > 2 else x for x in (found, expected)]
        error = np.hypot(*(arviz_stats.mcse(x, method="mean") for x in pair))
        assert (abs((pair[0] - pair[1]).mean(["chain", "draw"])) < 5 * error).all()


def test_a_seed_repeats_a_run_and_short_chains_warn_but_print_nothing(capfd):
    fit, options = study_and_fit()[2], {"population": "fixed", "draws": 20, "tune": 50}
    with pytest.warns(bf.ConvergenceWarning, match="effective sample size"):
        first = bf.sample(fit, **options)
    assert capfd.readouterr() == ("", "")
    again = sample(fit, chains=4, cores=1, seed=first.seed, **options)
    assert again.idata["posterior"].equals(first.idata["posterior"])


def test_divergences_are_reported():
    posterior = sample(study_and_fit()[2], draws=20, tune=30, target_accept=0.02)
    assert "diverged" in posterior.diagnostics.problems[0]


@cache
def joint():
    """A binary outcome and Student-t noise. test_models.py samples a normal outcome."""
    (_, truth, fit), rng = study_and_fit("student-t"), np.random.default_rng(3)
    log_odds = truth.mean(axis=1) - truth.mean()
    outcome = pd.Series(rng.binomial(1, expit(log_odds)), fit.visits.ids, name="result").iloc[5:]
    regression = bf.regress(fit, outcome, family="binary")
    return log_odds, sample(regression, noise="student-t", chains=1)


def test_the_joint_model_finds_the_log_odds():
    log_odds, posterior = joint()
    predictor = posterior.linear_predictor()
    assert within(predictor, log_odds, 4.5)
    assert np.corrcoef(predictor.mean, log_odds)[0, 1] > 0.9
    assert within(posterior.slope(TIMES), 1)
    closed = posterior.regression.outcome().mean
    assert abs(posterior.outcome().mean - closed).mean() < 0.25 * closed.std()


def test_a_prediction_never_reads_the_subjects_own_outcome():
    posterior = joint()[1]
    flipped = replace(posterior.regression, observed=1 - posterior.regression.observed)
    expected = posterior.linear_predictor().mean
    assert replace(posterior, source=flipped).linear_predictor().mean.equals(expected)
    assert posterior.linear_predictor(study_and_fit("student-t")[0]).mean.equals(expected)


def test_student_noise_finds_its_tails():
    posterior = joint()[1]
    assert_covers(posterior.trajectories(times=TIMES), study_and_fit("student-t")[1])
    assert posterior.idata["posterior"]["noise_df"].median() < 6


def test_the_whole_gradient_matches_finite_differences():
    density = Density(bf.build_model(joint()[1].source, noise="student-t"))
    point, direction = np.random.default_rng(4).normal(0, 0.3, (2, len(density.start)))
    up, down = (density(density.start + point + step * direction)[0] for step in (1e-5, -1e-5))
    found = density(density.start + point)[1] @ direction
    assert found == pytest.approx((up - down) / 2e-5, rel=1e-5)
