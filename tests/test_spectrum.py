"""Eigenvalue intervals, eigenfunction bands, regimes and plans."""

import numpy as np
import pytest

import bayesfda as bf

METHODS = ["likelihood", "local-linear", "local-constant"]
TIMES = np.linspace(0, 1, 41)


def cosines(eigenvalues, noise_variance=0.1):
    shapes = [lambda t, j=j: 2**0.5 * np.cos(np.pi * (j + 1) * t) for j in range(len(eigenvalues))]
    return bf.Population.from_functions(
        mean=lambda t: t,
        eigenfunctions=shapes,
        eigenvalues=eigenvalues,
        noise_variance=noise_variance,
        time_range=(0, 1),
    )


@pytest.fixture(scope="module")
def study():
    return bf.simulate(cosines([1, 1 / 4, 1 / 9]), subjects=1000, visits=12, seed=1)


@pytest.fixture(scope="module", params=METHODS)
def fit(request, study):
    return bf.fit(study.visits, method=request.param, n_components=3)


def test_a_clear_study_is_recovered(fit, study):
    found, truth = bf.spectrum(fit, prob=0.999), study.population
    table, values = found.table, truth.eigenvalues.to_numpy()
    assert found.supported == 3
    assert found.subspaces == ((1,), (2,), (3,))
    assert ((table.lower < values) & (values < table.upper)).all()
    assert (table.upper < 2.2 * table.lower).all()
    share = values / values.sum()
    assert ((table.share_lower < share) & (share < table.share_upper)).all()
    assert abs(found.decay - 2) < 4 * found.decay_se < 0.5

    shapes, true = found.eigenfunctions(TIMES), truth.eigenfunctions(TIMES)
    true = true * np.sign((true * shapes.mean).sum("time"))
    for distribution, target in (
        (shapes, true),
        (found.covariance(TIMES), truth.covariance(TIMES)),
    ):
        band, interval = distribution.band(0.999), distribution.interval(0.999)
        assert ((band.lower < target) & (target < band.upper)).all()
        assert (band.upper > interval.upper).all()
    spread = np.sqrt(np.trapezoid(shapes.sd**2, TIMES))
    np.testing.assert_allclose(spread, table.expected_error, rtol=0.2)
    assert "supports 3 of the 3" in repr(found)


def test_units_only_rescale(fit, study):
    table = study.table.assign(time=1e9 + 1e4 * study.table.time, value=1e-6 * study.table.value)
    found, moved = bf.spectrum(fit).table, bf.spectrum(fit.refit(table)).table
    units = {"lower": 1e-8, "upper": 1e-8, "share_lower": 1, "expected_error": 1, "bandwidth": 1e4}
    for column, unit in units.items():
        np.testing.assert_allclose(moved[column] / unit, found[column], rtol=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_equal_eigenvalues_are_one_subspace(method):
    drawn = bf.simulate(cosines([4, 1, 1]), subjects=600, visits=12, seed=2)
    found = bf.spectrum(bf.fit(drawn.visits, method=method, n_components=3))
    assert found.subspaces == ((1,), (2, 3))
    assert found.table.separated.tolist() == [True, False, False]
    assert found.supported == 1
    assert (found.table.subspace_error[1:] < found.table.expected_error[1:]).all()
    assert "Components 2 to 3 cannot be told apart" in repr(found)


def test_small_components_are_no_surer_than_the_data_allow():
    """Fifteen equal eigenvalues, which the default fit can only describe by a falling law."""
    drawn = bf.simulate(cosines([4, *[0.05] * 15]), subjects=400, visits=6, seed=8)
    table = bf.spectrum(bf.fit(drawn.visits, n_components=12)).table
    assert table.separated.tolist() == [True] + [False] * 11


def test_the_smoothing_bias_is_removed():
    drawn = bf.simulate(cosines([1, 0.5, 0.25]), subjects=5000, visits=10, seed=3)
    fit = bf.fit(drawn.visits, method="local-constant", bandwidth=(0.1, 0.2), n_components=3)
    third = bf.spectrum(fit, prob=0.999).table.loc[3]
    assert third.fitted < third.lower < 0.25 < third.upper


@pytest.mark.parametrize("visits", [3, 8, 30])
def test_the_variance_is_that_of_theorem_5(visits):
    """For one constant component, where every moment is known and the times add no variance."""
    noise, n, m = 1.0, 5000, visits
    level = bf.Population.from_loadings(
        mean=lambda t: 0, loadings=[lambda t: 1], noise_variance=noise, time_range=(0, 1)
    )
    drawn = bf.simulate(level, subjects=n, visits=m, seed=4)
    fit = bf.fit(drawn.visits, method="local-constant", bandwidth=(0.3, 0.3), n_components=1)
    moments = (m - 2) * (m - 3) * 3 + 4 * (m - 2) * (3 + noise) + 2 * (3 + 2 * noise + noise**2)
    expected = np.sqrt((moments / (m * (m - 1)) - 1) / n)
    found = np.linalg.norm(bf.spectrum(fit).errors.of_eigenvalues[:, 0])
    assert found == pytest.approx(expected, rel=0.12)


@pytest.mark.parametrize("method", METHODS)
def test_heavy_tailed_scores_get_their_own_standard_error(method):
    drawn = bf.simulate(cosines([1, 0.1], 0.01), subjects=1000, visits=15, score_df=5, seed=5)
    found = bf.spectrum(bf.fit(drawn.visits, method=method, n_components=1))
    squares = drawn.scores.to_numpy()[:, 0] ** 2
    assert squares.std() > 1.2 * np.sqrt(2) * squares.mean()
    error = np.linalg.norm(found.errors.of_eigenvalues[:, 0])
    assert error == pytest.approx(squares.std() / np.sqrt(1000), rel=0.2)


def test_regimes_follow_the_visits():
    def regimes(visits):
        drawn = bf.simulate(cosines([1, 0.1], 1.0), subjects=400, visits=visits, seed=6)
        return bf.spectrum(bf.fit(drawn.visits, method="local-linear", n_components=2)).table

    few, some, many = regimes(5), regimes(35), regimes(150)
    assert few.regime.tolist() == ["transition", "sparse"]
    assert some.regime.tolist() == ["dense", "transition"]
    assert many.regime.tolist() == ["dense", "dense"]
    assert (many.bandwidth < few.bandwidth).all()


def test_plan_has_the_known_limits():
    truth = cosines([1, 0.25], 0.25)
    table = bf.plan(truth, subjects=[100, 400, 10**6], visits=[4, 5000]).table
    assert table.component_1[400, 5000] == pytest.approx(np.sqrt(0.25 / 0.75**2 / 400), rel=0.03)
    assert (table.xs(400) < table.xs(100)).drop(columns="curve_floor").all(axis=None)
    drawn = bf.simulate(truth, subjects=4000, visits=4, seed=7)
    oracle = np.sqrt(float(((truth.trajectories(drawn.visits).mean - drawn.curves()) ** 2).mean()))
    assert table.curve_error[10**6, 4] == pytest.approx(oracle, rel=0.05)


def test_plan_from_a_fit_starts_at_its_own_errors(fit):
    planned, own = bf.plan(fit), bf.spectrum(fit).table.expected_error.to_numpy()
    assert planned.table.index[0] == (1000, 12)
    ratios = planned.table.iloc[0, 2:] / own
    assert ratios.prod() == pytest.approx(1)
    assert ratios.between(0.67, 1.5).all()
    assert planned.doubling.curve_error["visits"] < planned.doubling.curve_error["subjects"] < 1
    assert "twice the visits" in repr(planned)


def test_bad_requests_name_the_fix(fit):
    with pytest.raises(TypeError, match=r"bf\.plan"):
        bf.spectrum(fit.population)
    with pytest.raises(ValueError, match="between 0 and 1"):
        bf.spectrum(fit, prob=95)
    with pytest.raises(TypeError, match="Population"):
        bf.plan(fit.visits)
    for sizes in ({"visits": 1}, {"subjects": [100, 2.5]}, {"visits": []}):
        with pytest.raises(ValueError, match="whole number"):
            bf.plan(fit, **sizes)
