"""What the default fit promises, on simulated studies with a known truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesfda as bf
from bayesfda.estimators.likelihood import search

DESIGNS = {
    "two visits": {"population": "paper", "subjects": 400, "visits": 2},
    "eight visits": {"population": "paper", "subjects": 300},
    "few subjects": {"population": "growth", "subjects": 50, "visits": (2, 7)},
    "short windows": {"population": "growth", "subjects": 300, "visits": 4, "design": "snippets"},
    "outliers": {"population": "growth", "subjects": 200, "visits": 6, "noise_df": 3.5},
    "rough": {"population": "brownian", "subjects": 200, "visits": (4, 12)},
}


@pytest.fixture(scope="module")
def study():
    return bf.simulate(subjects=200, visits=(1, 9), seed=0)


@pytest.fixture(scope="module")
def fit(study):
    return bf.fit(study.table)


def holds(limits, truth):
    return (limits.lower <= truth) & (truth <= limits.upper)


@pytest.mark.parametrize("design", DESIGNS)
def test_curves_are_near_the_oracles_and_their_intervals_cover(design):
    found = []
    for seed in range(10):
        study = bf.simulate(**DESIGNS[design], seed=seed)
        curves = bf.fit(study.table).trajectories()
        truth = study.curves(curves.mean.time)
        oracle = study.population.trajectories(study.table, truth.time)
        excess = ((curves.mean - truth) ** 2).mean() / ((oracle.mean - truth) ** 2).mean() - 1
        whole = holds(curves.band(), truth).all("time").mean()
        found.append([excess, holds(curves.interval(), truth).mean(), whole])
    excess, pointwise, whole = np.mean(found, axis=0)
    assert excess < 0.25
    assert 0.92 < pointwise < 0.975
    assert whole > 0.9 or design == "rough"


def test_the_other_distributions_cover():
    found = []
    for seed in range(40):
        study = bf.simulate("growth", subjects=150, visits=7, seed=seed)
        future = study.table.groupby("id").sample(1, random_state=seed)
        fit, times = bf.fit(study.table.drop(future.index)), np.linspace(0.02, 0.98, 11)
        truth = study.population
        pairs = {
            "mean": (fit.mean_distribution(times), truth.mean(times)),
            "covariance": (bf.spectrum(fit).covariance(times), truth.covariance(times)),
            "rate": (
                fit.trajectories(times=times, derivative=1),
                study.curves(times, derivative=1),
            ),
            "first score": (fit.scores().sel(component=1), study.scores.sel(component=1)),
            "forecast": (fit.forecast(at=future[["id", "time"]]), future.value.to_numpy()),
        }
        found.append({k: float(holds(x.interval(), y).mean()) for k, (x, y) in pairs.items()})
    # A mean or a covariance is right or wrong all at once, so its coverage is known less well.
    table = pd.DataFrame(found)
    assert (abs(table.mean() - 0.95) < 0.01 + 3 * table.sem()).all(), table.mean()


def test_the_covariances_sd_is_steady_from_study_to_study():
    studies = (bf.simulate("growth", subjects=400, visits=5, seed=seed) for seed in range(12))
    sds = [bf.spectrum(bf.fit(x.table)).covariance([0.1, 0.5, 0.9]).sd for x in studies]
    assert (np.max(sds, axis=0) / np.min(sds, axis=0)).max() < 1.5


def test_dropout_after_high_values_leaves_the_mean_unbiased_and_its_sd_honest():
    found = []
    for seed in range(40):
        study = bf.simulate("growth", subjects=500, visits=8, design="common", seed=seed)
        table, truth = study.table, study.population.mean(1).item()
        high = table.value > study.population.mean(table.time).values + 0.8
        seen = table[high.groupby(table.id).cumsum() == high]
        mean = bf.fit(seen).mean_distribution(1)
        estimates = np.array([seen.value[seen.time == 1].mean(), mean.mean.item()])
        found.append((estimates - truth) / mean.sd.item())
    naive, ours = np.transpose(found)
    assert naive.mean() < -5
    assert abs(ours.mean()) < 3 / np.sqrt(40)
    assert abs(ours.std() - 1) < 3 / np.sqrt(2 * 40)


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (3e7, 1.7e9)])
def test_order_ids_units_and_origins_change_nothing(study, fit, unit, origin):
    table = study.table.sample(frac=1, random_state=0)
    moved = {name: origin + unit * table[name] for name in ("time", "value")}
    other = bf.fit(table.assign(id=-table.id, **moved))
    curves, expected = other.trajectories(), fit.trajectories()
    assert_allclose((curves.mean[::-1] - origin) / unit, expected.mean, atol=1e-6)
    assert_allclose(curves.sd[::-1] / unit, expected.sd, rtol=1e-6)
    assert_allclose(other.eigenfunctions() * unit**0.5, fit.eigenfunctions(), atol=1e-5)


def test_it_is_deterministic_and_reporting_fewer_components_narrows_nothing(study, fit):
    one = bf.fit(study.table, n_components=1)
    assert one.scores().mean.sizes["component"] == 1
    assert_array_equal(one.trajectories().sd, fit.trajectories().sd)
    assert (fit.trajectories().sd > fit.population.trajectories().sd).all()


@pytest.mark.parametrize("rule", [0.9, "aic", "bic"])
def test_rules_for_the_number_of_components(rule):
    study = bf.simulate(subjects=1500, visits=15, seed=0)
    # The first three of the design's four components hold 91% of its variance.
    assert bf.fit(study.table, n_components=rule).n_components == (3 if rule == 0.9 else 4)


def test_eigenfunctions_are_orthonormal(fit):
    functions = fit.eigenfunctions(np.linspace(*fit.time_range, 2001))
    products = (functions * functions.rename(component="other")).integrate("time")
    assert_allclose(products, np.eye(fit.n_components), atol=1e-4)


@pytest.mark.parametrize("noise", ["normal", "student-t"])
def test_a_forecast_is_continuous_and_ignores_other_subjects(study, noise):
    fit, table = bf.fit(study.table, noise=noise), study.table
    at = pd.DataFrame({"id": [5], "time": [7.0]})
    own = table[table.id == 5]
    alone, among = fit.forecast(own, at=at), fit.forecast(table, at=at)
    nudged = fit.forecast(own.assign(time=own.time + 1e-7), at=at)
    assert_allclose([alone.mean, alone.sd], [among.mean, among.sd], rtol=1e-10)
    assert_allclose([alone.mean, alone.sd], [nudged.mean, nudged.sd], atol=1e-5)
    assert_allclose(fit.forecast(table[:0], at=at).mean, fit.mean([7.0]))


def test_the_shape_of_the_noise_is_found(fit):
    heavy = bf.fit(bf.simulate(subjects=3000, noise_df=4, seed=0).table)
    assert fit.noise_df is None
    assert 3.5 < heavy.noise_df < 4.5
    assert heavy.noise_variance == pytest.approx(0.25, rel=0.1)


def test_one_typo_spoils_no_curve(study, fit):
    table = study.table.copy()
    table.loc[table.groupby("id").time.transform("size").idxmax(), "value"] = 1e4
    clean, spoiled = fit.trajectories(), bf.fit(table).trajectories()
    assert np.sqrt((((spoiled.mean - clean.mean) / clean.sd) ** 2).mean()) < 0.3


def test_rows_entered_twice_leave_the_noise_and_rounded_replicates_count(study, fit):
    assert bf.fit(pd.concat([study.table] * 2)).noise_variance == fit.noise_variance
    table = bf.simulate(subjects=300, visits=3, noise_sd=1e-6, seed=0).table
    twice = pd.concat([table] * 2)
    twice["value"] = (twice.value + np.random.default_rng(0).normal(0, 0.5, len(twice))).round()
    assert bf.fit(twice).noise_variance == pytest.approx(0.25 + 1 / 12, rel=0.15)


def test_a_mean_with_many_cycles_gets_more_splines():
    population = bf.Population.from_loadings(
        mean=lambda t: np.sin(60 * t), loadings=[np.exp], noise_variance=0.1, time_range=(0, 1)
    )
    mean = bf.fit(bf.simulate(population, subjects=300, seed=0).table).mean()
    assert float((mean - np.sin(60 * mean.time)).std()) < 0.1


@pytest.mark.parametrize(("visits", "noise_sd"), [(3000, 0.3), (30, 0.003)])
def test_dense_curves(visits, noise_sd):
    study = bf.simulate("growth", subjects=20, visits=visits, noise_sd=noise_sd, seed=0)
    fit = bf.fit(study.table)
    curves = fit.trajectories(times=np.linspace(0.1, 0.9, 17))
    assert fit.converged
    assert fit.noise_variance == pytest.approx(noise_sd**2, rel=0.25)
    assert holds(curves.interval(), study.curves(curves.mean.time)).mean() > 0.9


def test_a_large_study_starts_from_a_pilot_and_ends_at_its_own_answer():
    study = bf.simulate(subjects=12_000, seed=0)
    fit = bf.fit(study.table)
    assert_allclose(fit.eigenvalues[:4], study.scores.var("subject"), rtol=0.05)
    assert fit.mean_distribution(5).sd < 0.01


def test_a_search_that_is_cut_short_says_so(study, monkeypatch):
    monkeypatch.setattr(search, "PASSES", 1)
    with pytest.warns(bf.ConvergenceWarning):
        fit = bf.fit(study.table)
    assert "did not converge" in str(fit.summary())
