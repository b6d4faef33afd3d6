"""The binned smoothers against direct sums, and against fdapace."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import bayesfda as bf
from bayesfda.estimators.kernel import smoothed_covariance
from bayesfda.estimators.kernel.binning import Bins
from bayesfda.estimators.kernel.noise import NoiseProfile

REFERENCE = Path(__file__).parent / "reference"
WEIGHTS = {
    "epanechnikov": lambda u: 0.75 * np.maximum(1 - u**2, 0),
    "gaussian": lambda u: np.exp(-(u**2) / 2),
}


def raw_surface(fit, times):
    return smoothed_covariance(fit.visits, fit.settings, fit.estimate, times)


def pairs_of(table):
    rows = table.reset_index()
    pairs = rows.merge(rows, on="id")
    return pairs[pairs.index_x != pairs.index_y]


def intercept(columns, value, weight):
    root = np.sqrt(np.asarray(weight))
    design = np.column_stack([np.ones(len(root)), *columns])
    return np.linalg.lstsq(design * root[:, None], value * root)[0][0]


@pytest.mark.parametrize("name", ["simulated", "pbc"])
def test_matches_fdapace(name):
    reference = json.loads((REFERENCE / f"{name}.fdapace.json").read_text())
    data = bf.datasets.pbc() if name == "pbc" else REFERENCE / "simulated.csv"
    bandwidth = reference["bandwidth_mean"], reference["bandwidth_covariance"]
    fit = bf.fit(data, method="local-linear", bandwidth=bandwidth, n_components=3)
    grid, surface = np.array(reference["grid"]), np.array(reference["smoothed_covariance"])
    assert np.abs(fit.mean(grid) - reference["mean"]).max() < 0.005 * fit.visits.value.std()
    assert np.abs(raw_surface(fit, grid) - surface).max() < 0.005 * surface.max()
    ratio = reference["eigenvalues"] / fit.eigenvalues
    assert ((ratio > 1) & (ratio < 1.07)).all()
    for theirs, ours in (
        (reference["eigenfunctions"], fit.eigenfunctions(grid).T),
        (reference["scores"], fit.population.scores().mean),
    ):
        assert (np.abs(np.diag(np.corrcoef(theirs, ours, rowvar=False), 3)) > 0.99).all()


@pytest.mark.parametrize("kernel", WEIGHTS)
@pytest.mark.parametrize("method", ["local-linear", "local-constant"])
def test_matches_weighted_least_squares(method, kernel):
    table = bf.simulate("growth", subjects=150, visits=(1, 9), seed=1).table
    table["time"] **= 1.5
    h, weigh, linear = 0.25, WEIGHTS[kernel], method == "local-linear"
    fit = bf.fit(table, method=method, kernel=kernel, bandwidth=(h, h))
    times = np.linspace(*fit.time_range, 6)
    table["count"] = table.groupby("id").time.transform("size")
    each = 1 if linear else 1 / table["count"]
    mean = [
        intercept([table.time - t] * linear, table.value, each * weigh((table.time - t) / h))
        for t in times
    ]
    np.testing.assert_allclose(fit.mean(times), mean, atol=0.002 * table.value.std())

    pairs = pairs_of(table.assign(value=table.value - fit.mean(table.time).to_numpy()))
    each = 1 if linear else 1 / (pairs.count_x * (pairs.count_x - 1))
    surface = np.empty((6, 6))
    for a, b in np.ndindex(6, 6):
        x, y = pairs.time_x - times[a], pairs.time_y - times[b]
        weight = each * weigh(x / h) * weigh(y / h)
        surface[a, b] = intercept([x, y] * linear, pairs.value_x * pairs.value_y, weight)
    np.testing.assert_allclose(raw_surface(fit, times), surface, atol=0.005 * surface.max())


def test_local_constant_is_the_printed_estimator_for_even_times_and_zero_mean():
    """Pairs fill an even grid exactly once, so away from the ends their density is constant."""
    points, h, rng = (np.arange(20) + 0.5) / 20, 0.25, np.random.default_rng(2)
    time = np.array([(s, t) for s in points for t in points])
    value = rng.normal(size=(400, 1)) * np.cos(2 * np.pi * time) + rng.normal(0, 0.3, (400, 2))
    time, value = np.vstack([time, time]), np.vstack([value, -value])
    table = pd.DataFrame(
        {"id": np.repeat(np.arange(800), 2), "time": time.ravel(), "value": value.ravel()}
    )
    fit = bf.fit(table, method="local-constant", bandwidth=(h, h))
    inner, pairs = points[5:15], pairs_of(table)
    first, second = (
        WEIGHTS["epanechnikov"]((x.to_numpy()[:, None] - inner) / h)
        for x in (pairs.time_x, pairs.time_y)
    )
    printed = first.T * (pairs.value_x * pairs.value_y).to_numpy() @ second / (800 * 2 * 1 * h**2)
    density = (first[:, 0] @ second[:, 0]) / (800 * 2 * h**2)
    assert density == pytest.approx(1, abs=0.021)
    np.testing.assert_allclose(raw_surface(fit, inner) * density, printed, atol=1e-10)


@pytest.mark.parametrize("seed", range(5))
def test_pair_sums_equal_a_loop_over_pairs(seed):
    rng = np.random.default_rng(seed)
    counts = rng.choice([0, 1, 2, 5, 60], 12)
    starts = np.append(0, counts.cumsum())
    share = np.concatenate([np.sort(rng.random(n).round(2)) for n in counts])
    value, weight, group = rng.normal(size=len(share)), rng.random(12), np.arange(12) % 2
    bins = Bins.of(starts, share, 15)
    hats = np.stack([np.interp(share, bins.nodes, row) for row in np.eye(len(bins.nodes))])
    mean = rng.normal(size=(len(bins.nodes), 1))
    residual, owner = value - mean[:, 0] @ hats, np.repeat(np.arange(12), counts)
    paired = ((owner[:, None] == owner) & ~np.eye(len(owner), dtype=bool)) * weight[owner]
    found = bins.pair_sums(value, np.ones((12, 1)), mean, weight, group)
    for g, (mass, products) in enumerate(found):
        own = paired * (group[owner] == g)
        np.testing.assert_allclose(mass, hats @ own @ hats.T, atol=1e-9)
        np.testing.assert_allclose(
            products, hats @ (own * np.outer(residual, residual)) @ hats.T, atol=1e-9
        )


@pytest.mark.parametrize("rank", [1, 4, 20])
def test_noise_profile_peaks_where_the_dense_likelihood_does(rank):
    rng = np.random.default_rng(rank)
    starts = np.append(0, np.cumsum([0, 1, 2, 3, 8, 30, 70]))
    loadings = rng.normal(size=(starts[-1], rank)) / np.arange(1, rank + 1)
    residual = loadings @ rng.normal(size=rank) + rng.normal(0, 0.4, starts[-1])
    parts = list(zip(*(np.split(x, starts[2:-1]) for x in (loadings, residual)), strict=True))

    def objective(variance):
        return np.log(variance) + sum(
            multivariate_normal.logpdf(r, cov=x @ x.T + variance * np.eye(len(r))) for x, r in parts
        )

    best = NoiseProfile(starts, loadings, residual).peak(np.ones(7)).variance
    assert objective(best) > max(objective(best * 0.99), objective(best * 1.01))


def test_the_means_bandwidth_is_wide_for_a_line_and_narrow_for_a_wave():
    table = bf.simulate(subjects=300, design="grid", seed=3).table
    line = bf.fit(table, method="local-linear")
    wave = bf.fit(table.assign(value=table.value + np.sin(3 * table.time)), method="local-linear")
    assert wave.bandwidth[0] < 0.5 < 2 < line.bandwidth[0]
    at = np.linspace(0.1, 9.9, 30)
    assert np.sqrt(np.mean((wave.mean(at) - line.mean(at) - np.sin(3 * at)) ** 2)) < 0.1
