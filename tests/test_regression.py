"""The functional linear model: its formulas, its estimators and its intervals."""

import dataclasses
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats
from scipy.special import expit

import bayesfda as bf
from bayesfda.regression import LinearModel, likelihood, shrinkage
from bayesfda.regression.families import binary_scores, probability
from bayesfda.regression.propagation import regressors_of

SLOPE = np.array([1, -1, 0.5, -0.5])
METHODS = ["likelihood", "local-linear"]


@cache
def draw(subjects=400, visits=8, seed=0, method="likelihood"):
    """A study, its fit, the true linear predictors and outcomes."""
    study = bf.simulate(subjects=subjects, visits=visits, seed=seed)
    truth = 0.5 + study.scores.to_pandas() @ SLOPE
    outcome = truth + np.random.default_rng([seed, 1]).normal(0, 0.5, subjects)
    return study, method and bf.fit(study.visits, method=method), truth, outcome


def coverage(predictive, truth):
    return (abs(predictive.cdf(truth) - 0.5) <= 0.475).mean().item()


@pytest.mark.parametrize("kept", [2, 4])
def test_a_known_model_gives_the_papers_equations(kept):
    study = bf.simulate(subjects=5, visits=(1, 6), seed=0)
    population, table = study.population, study.table
    model = LinearModel.from_slope(population, SLOPE, intercept=0.5, noise_variance=0.3)
    found = model.truncated(kept).linear_predictor(table)
    variances, head, terms = population.eigenvalues.to_numpy(), SLOPE[:kept], []
    for subject, own in table.groupby("id"):
        phi = population.eigenfunctions(own["time"]).to_numpy().T
        gain = (phi * variances).T @ np.linalg.inv(
            phi * variances @ phi.T + 0.25 * np.eye(len(own))
        )
        scores = gain @ (own["value"].to_numpy() - own["time"].to_numpy() / 2)
        spread = (np.diag(variances) - gain @ phi * variances)[:kept, :kept]
        assert found.mean[subject] == pytest.approx(0.5 + head @ scores[:kept])
        assert found.sd[subject] ** 2 == pytest.approx(head @ spread @ head)
        cross = head @ gain[:kept] @ phi[:, kept:] @ (variances * SLOPE)[kept:]
        terms.append(
            2 * head @ spread @ head + 0.3 + (variances * SLOPE**2)[kept:].sum() - 2 * cross
        )
    assert model.expected_discrepancy(table, n_components=kept) == pytest.approx(np.mean(terms))
    added = model.outcome(table).sd ** 2 - model.linear_predictor(table).sd ** 2
    np.testing.assert_allclose(added, 0.3)


@pytest.mark.parametrize("kept", [1, 4])
def test_the_discrepancy_tends_to_its_population_value(kept):
    study, _, _, outcome = draw(20_000, 2, method=None)
    population = dataclasses.replace(study.population, visits=study.visits)
    known = LinearModel.from_slope(population, SLOPE, intercept=0.5, noise_variance=0.25)
    model = dataclasses.replace(known, observed=outcome).truncated(kept)
    squares = bf.wasserstein(model.linear_predictor(), outcome) ** 2
    assert model.discrepancy == pytest.approx(squares.mean())
    expected = known.expected_discrepancy(n_components=kept)
    assert model.discrepancy == pytest.approx(expected, abs=4 * stats.sem(squares))


def test_a_slope_may_be_given_as_a_function():
    population = draw()[0].population
    model = LinearModel.from_slope(population, lambda t: SLOPE @ population.eigenfunctions(t).data)
    np.testing.assert_allclose(model.coefficients[1:], SLOPE, atol=1e-8)


def test_the_cross_covariance_estimator_matches_a_direct_smoother():
    study, fit, _, outcome = draw(method="local-linear")
    model = bf.regress(fit, outcome, n_components=3, bandwidth=1.5)
    time, centred = study.table["time"].to_numpy(), outcome - outcome.mean()
    raw = (study.table["value"] - fit.mean(time).data) * centred[study.table["id"]].to_numpy()
    grid = np.linspace(*fit.time_range, 201)
    roots = np.sqrt(np.maximum(1 - ((time - grid[:, None]) / 1.5) ** 2, 0))
    smooth = [np.polyfit(time - t, raw, 1, w=w)[1] for t, w in zip(grid, roots, strict=True)]
    functions, variances = fit.eigenfunctions(grid).data[:3], fit.eigenvalues.data[:3]
    slope = np.trapezoid(functions * smooth, grid) / variances
    np.testing.assert_allclose(model.plug_in.slope(grid).mean, slope @ functions, atol=2e-3)
    assert model.coefficients[0] == pytest.approx(outcome.mean())
    assert model.noise_variance == pytest.approx(np.var(outcome) - slope**2 @ variances, abs=5e-3)


def test_equation_16_is_never_negative():
    _, fit, truth, _ = draw(60, 3, method="local-linear")
    model = bf.regress(fit, truth, n_components=fit.process.rank, bandwidth=0.5)
    assert model.coefficients[1:] ** 2 @ fit.process.eigenvalues > truth.var()
    assert model.noise_variance == 0


@pytest.mark.parametrize("family", ["normal", "binary"])
def test_fisher_scores_are_the_likelihoods_gradient(family):
    _, fit, _, outcome = draw(60, 3)
    outcome = (outcome if family == "normal" else outcome > 0.5).to_numpy(float)
    moments = regressors_of(fit, fit.visits, fit.process.covariates).moments(slice(None))
    at = np.append(0.4, np.random.default_rng(0).normal(size=moments.mean.shape[1]))

    def log_likelihood(x):
        mean, variance = moments.mean @ x[1:], moments.covariance @ x[2:] @ x[2:]
        if family == "binary":
            return stats.bernoulli.logpmf(outcome, probability(mean, variance)).sum()
        return stats.norm.logpdf(outcome, mean, np.sqrt(variance + x[0])).sum()

    belief = shrinkage.Belief(at[1:], np.zeros((len(at) - 1, len(at) - 1)))
    terms = likelihood.scores(family, outcome, moments, at[0], belief)
    gradient = sum(term.residual @ derivative for term, derivative in terms)
    np.testing.assert_allclose(gradient, optimize.approx_fprime(at, log_likelihood), atol=1e-4)


def test_the_posterior_is_the_average_over_its_priors():
    rng = np.random.default_rng(0)
    design, shapes = rng.normal(size=(30, 5)), rng.normal(size=(2, 3, 3))
    information, shift = design.T @ design, design.T @ (design.sum(axis=1) + rng.normal(size=30))
    members, evidence = [], []
    for shape in shapes:
        for size, mass in zip(shrinkage._SIZES, shrinkage._LOG_MASS, strict=True):
            prior = np.linalg.inv(size * shape @ shape.T)
            covariance = np.linalg.inv(information + np.pad(prior, (2, 0)))
            mean = covariance @ shift
            members.append((mean, covariance + np.outer(mean, mean)))
            volume = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(prior)[1]
            evidence.append(mass + (shift @ mean + volume) / 2)
    weights = np.exp(np.subtract(evidence, max(evidence)))
    mean, square = (np.average(part, 0, weights) for part in zip(*members, strict=True))
    found = shrinkage.posterior(information, shift, shapes)
    np.testing.assert_allclose(found.mean, mean, atol=1e-9)
    np.testing.assert_allclose(found.covariance, square - np.outer(mean, mean), atol=1e-9)


@pytest.mark.parametrize("family", ["normal", "binary"])
def test_streaming_a_large_study_gives_the_same_estimate(family, monkeypatch):
    _, fit, _, outcome = draw(3000)
    outcome = outcome if family == "normal" else outcome > 0.5
    whole = bf.regress(fit, outcome, family=family)
    monkeypatch.setattr(likelihood, "HELD", 150)
    streamed = bf.regress(fit, outcome, family=family)
    gap = abs(streamed.coefficients - whole.coefficients) / np.sqrt(np.diag(whole.covariance))
    assert 0 < gap.max() < 0.5


@pytest.mark.parametrize("visits", [2, 8])
def test_intervals_cover_new_predictors_outcomes_and_the_slope(visits):
    found = []
    for seed in range(12):
        study, fit, _, outcome = draw(400, visits, seed)
        new, _, truth, new_outcome = draw(500, visits, 100 + seed, None)
        model = bf.regress(fit, outcome)
        slope, band = SLOPE @ study.population.eigenfunctions().data, model.slope().band()
        held = ((band.lower.data <= slope) & (slope <= band.upper.data)).all()
        predictor, later = model.linear_predictor(new.visits), model.outcome(new.visits)
        found.append([coverage(predictor, truth), coverage(later, new_outcome), held])
    predictors, outcomes, bands = np.mean(found, axis=0)
    assert 0.93 < predictors < 0.97
    assert 0.93 < outcomes < 0.97
    assert bands >= 0.75


def test_the_slope_does_not_depend_on_the_components_reported():
    _, fit, _, outcome = draw()
    one, four = (bf.regress(fit.refit(n_components=k), outcome).slope() for k in (1, 4))
    np.testing.assert_allclose(one.mean, four.mean)
    np.testing.assert_allclose(one.sd, four.sd)


def test_a_weak_component_that_predicts_is_kept():
    population = bf.Population.from_functions(
        mean=np.sin,
        eigenfunctions=[np.ones_like, lambda t: np.sqrt(2) * np.cos(2 * np.pi * t)],
        eigenvalues=[4, 0.02],
        noise_variance=0.02,
        time_range=(0, 1),
    )
    study = bf.simulate(population, subjects=300, visits=30, seed=0)
    truth = 7 * study.scores.to_pandas()[2]
    fit = bf.fit(study.visits)
    model = bf.regress(fit, truth + np.random.default_rng(1).normal(0, 0.3, 300))
    assert fit.n_components == 1
    assert np.corrcoef(model.linear_predictor().mean, truth)[0, 1] > 0.95


@pytest.mark.parametrize("method", METHODS)
def test_a_subjects_own_outcome_never_enters_its_prediction(method):
    study, fit, _, outcome = draw(method=method)
    model = bf.regress(fit, outcome.iloc[50:])
    strangers = study.table.assign(id=study.table["id"] + 1000)
    for side in (model, model.plug_in):
        own, other = side.outcome(), side.outcome(strangers)
        assert own.mean.sizes == {"subject": 400}
        np.testing.assert_allclose(own.mean, other.mean)
        np.testing.assert_allclose(own.sd, other.sd)


@pytest.mark.parametrize("method", METHODS)
def test_results_are_free_of_units_ids_and_order(method):
    study, fit, _, outcome = draw(method=method)
    table, names = study.table, {i: f"s{(7 * i) % 400}" for i in range(400)}
    moved = pd.DataFrame(
        {"id": table["id"].map(names), "time": 365 * table["time"], "value": table["value"] / 1e4}
    )
    scaled = (1e6 * outcome + 3e7).rename(names).sample(frac=1, random_state=0)
    model, other = bf.regress(fit, outcome), bf.regress(bf.fit(moved, method=method), scaled)
    found, expected = other.outcome().sel(subject=list(names.values())), model.outcome()
    np.testing.assert_allclose((found.mean - 3e7) / 1e6, expected.mean, atol=1e-3)
    np.testing.assert_allclose(found.sd / 1e6, expected.sd, rtol=1e-3)
    np.testing.assert_allclose(other.slope().mean * 365 / 1e10, model.slope().mean, atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_covariates_have_named_effects_beside_the_curves_that_they_shift(method):
    study, _, truth, outcome = draw(2000, method=None)
    rng, table = np.random.default_rng(5), study.table
    age, male = rng.normal(50, 10, 2000), rng.random(2000) < 0.5
    first = study.population.eigenfunctions(np.unique(table["time"]))[0].sel(time=table.time.values)
    table = table.assign(age=age[table.id], sex=np.where(male, "m", "f")[table.id])
    table["value"] += 1.5 * male[table.id] * first.data
    added = 0.03 * age + (0.7 + 1.5 * SLOPE[0]) * male
    fit = bf.fit(table, method=method, covariates="sex")
    model = bf.regress(fit, outcome + added, covariates="sex + age")
    effects = model.effects.sel(term=["sex[T.m]", "age"])
    assert (abs(effects.mean - [0.7, 0.03]) < 3.5 * effects.sd).all()
    assert (effects.sd < [0.2, 0.003]).all()
    assert 0.93 < coverage(model.linear_predictor(table), truth + added) < 0.97
    assert "fitted without age." in repr(model)


@pytest.mark.parametrize("method", METHODS)
def test_outcomes_from_an_unusual_group_still_predict_that_group(method):
    _, fit, _, outcome = draw(2000, method=method)
    high = fit.population.scores().mean.to_pandas()[1] > -0.3
    predicted = bf.regress(fit, outcome[high]).linear_predictor().mean.to_pandas()
    assert predicted[high].mean() == pytest.approx(outcome[high].mean(), abs=0.05)


@pytest.mark.parametrize(("mean", "sd"), [(0.3, 0.01), (-2, 1), (5, 3), (-9, 0.5), (4, 40)])
def test_probabilities_average_over_the_linear_predictor(mean, sd):
    def weighted(z):
        return expit(mean + sd * z) * stats.norm.pdf(z)

    expected = integrate.quad(weighted, -12, 12, points=[np.clip(-mean / sd, -11, 11)])[0]
    found = probability(np.array([mean]), np.array([sd**2]))
    assert found.item() == pytest.approx(expected, rel=1e-4)


def test_extreme_log_odds_give_finite_scores():
    mean = np.linspace(-400, 400, 1601)
    chance = probability(mean, np.zeros_like(mean))
    assert ((chance >= 0) & (chance <= 1)).all()
    assert np.isfinite(binary_scores(mean < 0, mean, np.zeros_like(mean))[0]).all()


@pytest.mark.parametrize("method", METHODS)
def test_binary_probabilities_are_close_to_the_best_possible(method):
    study, fit, truth, _ = draw(3000, method=method)
    events = expit(2 * truth) > np.random.default_rng(3).random(3000)
    model = bf.regress(fit, events, family="binary")
    known = LinearModel.from_slope(study.population, 2 * SLOPE, intercept=1, family="binary")
    found = model.outcome()
    assert np.sqrt(((found.mean - known.outcome(study.visits).mean) ** 2).mean()) < 0.04
    draws = found.isel(subject=slice(5)).sample(4000, seed=0)
    np.testing.assert_allclose(draws.mean("draw"), found.mean[:5], atol=0.035)
    np.testing.assert_allclose(found.cdf(0.5), 1 - found.mean)
    np.testing.assert_array_equal(found.quantile(0.5), found.mean > 0.5)
    np.testing.assert_allclose(np.diag(found.isel(subject=slice(5)).cov()), found.sd[:5] ** 2)


def test_separated_classes_give_a_finite_slope():
    _, fit, _, _ = draw(60, 20)
    events = fit.scores().mean.to_pandas()[1] > 0
    model = bf.regress(fit, events, family="binary")
    assert model.converged
    assert np.isfinite(model.slope().sd).all()
    assert ((model.outcome().mean.to_pandas() > 0.5) == events).mean() > 0.9


def test_early_bilirubin_predicts_later_albumin():
    table = bf.datasets.pbc()
    later = table.query("3 < time <= 6").groupby("id")["albumin"].last()
    model = bf.regress(bf.fit(table.query("time <= 3")), later)
    assert model.slope().mean.mean() < 0
    assert model.discrepancy < 0.9 * later.var()
    assert "182 of 312 subjects" in repr(model)
