"""The kernel fits as a user meets them: invariance, hard designs, covariates and the bootstrap."""

import numpy as np
import pandas as pd
import pytest

import bayesfda as bf
from bayesfda.estimators.kernel import smoothed_covariance

METHODS = ["local-linear", "local-constant"]


@pytest.fixture(scope="module")
def study():
    return bf.simulate("growth", subjects=200, visits=(1, 8), seed=4)


def coverage(distribution, truth):
    return float((abs(distribution.mean - truth) < 1.96 * distribution.sd).mean())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e3, 1e8)])
def test_ids_order_and_units_change_nothing(study, method, scale, shift):
    table, times = study.table, np.linspace(0.1, 0.9, 5)
    moved = table.assign(
        id=-table.id, time=1.7e9 + 3e7 * table.time, value=shift + scale * table.value
    ).sample(frac=1, random_state=0)
    fit, other = bf.fit(table, method=method), bf.fit(moved, method=method)
    np.testing.assert_allclose(np.array(other.bandwidth) / 3e7, fit.bandwidth, rtol=1e-6)
    curves, others = fit.trajectories(times=times), other.trajectories(times=1.7e9 + 3e7 * times)
    np.testing.assert_allclose((others.mean[::-1] - shift) / scale, curves.mean, atol=1e-4)
    np.testing.assert_allclose(others.sd[::-1] / scale, curves.sd, rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("design", "visits"), [("uniform", 2), ("common", 3), ("snippets", 4), ("common", 40)]
)
def test_hard_designs_give_sensible_distributions(method, design, visits):
    drawn = bf.simulate("growth", subjects=400, visits=visits, design=design, seed=5)
    fit = bf.fit(drawn.visits, method=method)
    ratio = fit.noise_variance / drawn.population.noise_variance
    if visits == 3:
        # Products of different times say nothing of what only one time sees: it passes for noise.
        assert ratio > 1 / 2
        assert fit.noise_variance < drawn.table.groupby("time").value.var().min()
    else:
        assert 1 / 2 < ratio < 4
    times = np.unique(np.quantile(drawn.visits.time, np.linspace(0, 1, 21), method="lower"))
    assert coverage(fit.trajectories(times=times), drawn.curves(times)) > 0.8


@pytest.mark.parametrize("kernel", ["epanechnikov", "gaussian"])
@pytest.mark.parametrize("method", METHODS)
def test_empty_windows_stay_within_the_data(study, method, kernel):
    table = study.table[(study.table.time - 0.5).abs() > 0.2]
    fit = bf.fit(table, method=method, kernel=kernel, bandwidth=(0.01, 0.01))
    assert float(abs(fit.mean() - table.value.mean()).max()) < np.ptp(table.value)
    assert float(abs(fit.covariance()).max()) < 30 * table.value.var()
    assert np.isfinite(fit.population.trajectories().sd).all()


@pytest.mark.parametrize("seed", range(12))
def test_tiny_and_odd_studies_give_finite_answers(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(2, 5, rng.integers(5, 12))
    times = rng.random(rng.choice([4, 50])) ** rng.choice([1, 6])
    time = np.concatenate([rng.choice(times, n, replace=False) for n in counts])
    owner = np.repeat(np.arange(len(counts)), counts)
    value = [rng.normal(size=len(time)), time, owner * 1.0][seed % 3]
    fit = bf.fit(
        pd.DataFrame({"id": owner, "time": time, "value": value}), method=METHODS[seed % 2]
    )
    assert fit.noise_variance > 0
    assert np.isfinite(fit.trajectories().sd).all()
    assert np.isfinite(bf.spectrum(fit).table.select_dtypes("number")).all(axis=None)


def test_one_very_dense_subject_does_not_take_over():
    table = bf.simulate("growth", subjects=500, seed=6).table
    dense = bf.simulate("growth", subjects=1, visits=10_000, seed=7).table.assign(id=-1)
    fit, mixed = (
        bf.fit(data, method="local-linear", bandwidth=(0.1, 0.2))
        for data in (table, pd.concat([table, dense]))
    )
    assert float(mixed.eigenvalues[0]) == pytest.approx(float(fit.eigenvalues[0]), rel=0.1)
    assert mixed.noise_variance == pytest.approx(fit.noise_variance, rel=0.1)


def test_subjects_without_visits_change_nothing(study):
    absent = pd.DataFrame({"id": [-1, 1000], "time": 0.5, "value": np.nan})
    fit, wider = (
        bf.fit(data, method="local-linear")
        for data in (study.table, pd.concat([study.table, absent]))
    )
    assert wider.visits.n_subjects == fit.visits.n_subjects + 2
    np.testing.assert_allclose(wider.trajectories().sd[1:-1], fit.trajectories().sd, rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_covariates_shift_the_mean_in_time(method):
    table = bf.simulate("growth", subjects=1500, seed=8).table
    table["dose"] = np.random.default_rng(8).normal(50, 10, 1500)[table.id]
    table["value"] += 0.1 * table.time * (table.dose - 50)
    fit, times = bf.fit(table, method=method, covariates="dose"), np.linspace(0.1, 0.9, 9)
    effect = fit.effect("dose", times)
    assert (effect.sd < 0.01).all()
    assert (abs(effect.mean - 0.1 * times) < 4 * effect.sd).all()


@pytest.mark.parametrize("subjects", [300, 25_000])
def test_bootstrap_gives_the_standard_error_of_a_mean(subjects):
    """At common times and a narrow bandwidth, the mean is a plain average of independent values."""
    drawn = bf.simulate("growth", subjects=subjects, visits=5, design="common", seed=9)
    fit = bf.fit(drawn.visits, method="local-linear", bandwidth=(0.1, 0.4))
    exact = drawn.table.groupby("time").value.sem()
    ratio = fit.mean_distribution(exact.index).sd / exact.to_numpy()
    replicates = len(fit.uncertainty.log_noise)
    assert (abs(ratio - 1) < 4 / np.sqrt(2 * replicates)).all()


def test_bootstrap_follows_its_seed_and_not_its_workers(study):
    from joblib import parallel_config

    def directions(**options):
        return bf.fit(study.visits, method="local-linear", **options).uncertainty.covariance

    first = directions(seed=1)
    with parallel_config("threading"):
        np.testing.assert_allclose(directions(seed=1, n_jobs=2), first, atol=1e-12)
    assert not np.allclose(directions(seed=2), first)


@pytest.mark.parametrize("rule", ["aic", "bic"])
def test_criteria_find_the_rank(rule):
    drawn = bf.simulate("growth", subjects=400, visits=12, seed=10)
    assert bf.fit(drawn.visits, n_components=rule).n_components == 3
    # A smoothed shape is a little off, and one more component can make up for that.
    assert bf.fit(drawn.visits, method="local-linear", n_components=rule).n_components in (3, 4)


@pytest.mark.parametrize(
    "bandwidth", [0.2, (0.2,), (0.2, 0), (0.2, np.nan), (np.inf, 1), "cv", ("a", "b"), (True, 1)]
)
def test_a_bad_bandwidth_is_named(study, bandwidth):
    with pytest.raises(ValueError, match="two positive numbers"):
        bf.fit(study.visits, method="local-linear", bandwidth=bandwidth)


def test_a_bandwidth_in_the_wrong_unit_is_caught(study):
    with pytest.raises(ValueError, match="unit of time"):
        bf.fit(study.table.assign(time=study.table.time * 3e7), method=METHODS[0], bandwidth=(1, 1))


def test_only_a_kernel_fit_has_a_raw_surface(study):
    fit = bf.fit(study.visits)
    with pytest.raises(ValueError, match="local-linear"):
        smoothed_covariance(fit.visits, fit.settings, fit.estimate, np.zeros(1))
