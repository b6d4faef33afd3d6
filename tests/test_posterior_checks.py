"""Posterior checks are quiet on a right model, and fire on the fault that each is for."""

from dataclasses import replace
from functools import cache

import arviz as az
import numpy as np
import pytest
from scipy import stats

import bayesfda as bf
from bayesfda.bayes.populations import Populations
from bayesfda.bayes.subject_draws import SubjectDraws
from bayesfda.checks.one_step import Stepper
from bayesfda.checks.tallies import Tallies

pytestmark = pytest.mark.filterwarnings("ignore::bayesfda.ConvergenceWarning")
SHORT = {"draws": 150, "tune": 200, "chains": 2, "cores": 1, "seed": 0}


def study(**options):
    return bf.simulate("growth", **({"subjects": 150, "visits": (3, 9), "seed": 0} | options))


def stepper(population, table, draws=1, df=None):
    visits, process = bf.read(table), population.process
    populations = Populations.fixed(process, draws, df)
    return Stepper(SubjectDraws(populations, visits, process.covariates.design(visits), 0))


def statistics(population, table, **options):
    """Of a table under a known population, which needs no sampler."""
    steps = stepper(population, table, **options)
    tallies = Tallies(steps.subjects.visits)
    for subject in range(steps.subjects.visits.n_subjects):
        tallies.add(subject, steps(subject))
    return tallies.statistics(risk=0.001)


def alarms(found):
    return set(found["check"][found["fails"]])


@cache
def limited(n_components):
    return bf.sample(bf.fit(study().visits), n_components=n_components, **SHORT)


def failed(checked):
    return set(checked.table.index[~checked.table["passes"]])


def test_errors_and_loo_pit_match_the_dense_formulas():
    drawn = study(subjects=1, visits=12)
    time, value = drawn.visits.time, drawn.visits.value
    covariance = drawn.population.covariance(time).to_numpy() + 0.09 * np.eye(12)
    residual = value - drawn.population.mean(time).to_numpy()
    root, precision = np.linalg.cholesky(covariance), np.linalg.inv(covariance)
    found = stepper(drawn.population, drawn.table)(0)
    np.testing.assert_allclose(found.error[:, 0], np.linalg.solve(root, residual))
    np.testing.assert_allclose(found.sd[:, 0], np.diag(root))
    left_out = precision @ residual / np.sqrt(np.diag(precision))
    np.testing.assert_allclose(found.pit, stats.norm.cdf(left_out))


def test_p_values_are_uniform_under_the_true_population():
    studies = [study(subjects=60, seed=seed) for seed in range(30)]
    found = [statistics(drawn.population, drawn.table) for drawn in studies]
    for check in ("values", "mean", "variance", "correlation"):
        # One statistic of each study, so that they are independent.
        chances = [table["p_value"][table["check"] == check].iloc[2] for table in found]
        assert stats.kstest(chances, "uniform").pvalue > 1e-3, check


def test_dropout_repeated_times_and_student_noise_raise_no_alarm():
    drawn = study(subjects=400, visits=8)
    table, population = drawn.table, drawn.population
    high = table["value"] > population.mean(table["time"].to_numpy()).to_numpy() + 0.5
    assert not alarms(statistics(population, table[high.groupby(table["id"]).cumsum() == high]))

    drawn = study(subjects=200, visits=4, design="common", noise_sd=1e-9)
    twice = drawn.table.loc[drawn.table.index.repeat(2)]
    noise = np.random.default_rng(0).normal(0, 0.3, len(twice))
    assert not alarms(statistics(population, twice.assign(value=twice["value"] + noise)))

    heavy = study(subjects=200, noise_df=3).table
    assert not alarms(statistics(population, heavy, draws=100, df=3.0))
    assert "tails" in alarms(statistics(population, heavy))


@pytest.mark.parametrize(
    ("check", "spoil"),
    [
        ("mean", lambda time, value, noise: value + 0.5 * (abs(time - 0.6) < 0.1)),
        ("variance", lambda time, value, noise: value + noise * (time > 0.8)),
        ("values", lambda time, value, noise: np.maximum(value, 2)),
        ("loo-pit", lambda time, value, noise: value + 0.4 * noise),
    ],
)
def test_each_statistic_sees_its_fault(check, spoil):
    drawn = study()
    noise = np.random.default_rng(1).standard_normal(len(drawn.table))
    spoilt = drawn.table.assign(value=spoil(drawn.table["time"], drawn.table["value"], noise))
    assert check in alarms(statistics(drawn.population, spoilt))


def test_a_right_model_passes_and_too_few_components_fail():
    right, wrong = bf.check(limited(3)), bf.check(limited(1))
    assert right.passes
    assert "correlation" in failed(wrong)
    assert "n_components=2" in wrong.conclusion
    assert set(limited(3).diagnostics.problems) < set(right.view().sentences)


def test_arviz_ranks_numbers_of_components():
    ranks = az.compare({k: bf.check(limited(k)).loo for k in (1, 2, 3)})
    assert ranks.index.tolist() == [3, 2, 1]
    assert ranks["dse"][1] * 4 < abs(ranks["elpd_diff"][1])


def test_heavy_tails_fail_and_the_worst_subject_is_named():
    table = study(subjects=250, noise_df=2.5).table
    table.loc[table.index[table["id"] == 17][0], "value"] += 8
    table.loc[table["id"] == 3, "value"] = np.nan
    checked = bf.check(bf.sample(bf.fit(table, noise="normal"), n_components=3, **SHORT))
    assert {"tails", "loo-pit", "subjects"} <= failed(checked)
    assert 17 in checked.subjects.index[checked.subjects["fails"]]
    assert "Student-t" in checked.conclusion
    assert checked.loo.n_data_points == len(checked.subjects) == 249


def test_too_few_draws_are_refused():
    posterior = limited(3)
    with pytest.raises(ValueError, match="need 40 draws"):
        bf.check(replace(posterior, idata=posterior.idata.isel(draw=slice(10))))
