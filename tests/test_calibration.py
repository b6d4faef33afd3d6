"""Cross-validated calibration: that it is held out, that it can fail, and that it drops nothing."""

from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesfda as bf
from bayesfda.checks import calibration
from bayesfda.checks.calibration import Calibration, calibrate


@pytest.fixture(scope="module")
def table():
    return bf.simulate("growth", subjects=200, visits=(2, 8), seed=0).table


@pytest.fixture(scope="module")
def result(table):
    return calibrate(bf.fit(table))


def scored(z, subject):
    columns = {"subject": subject, "value": z, "mean": 0.0, "sd": 1.0, "pit": stats.norm.cdf(z)}
    return Calibration(pd.DataFrame(columns), 5, {})


def accounted(found):
    return len(found.forecasts) + sum(found.left_out.values())


def test_a_right_model_passes(result, table):
    assert result.calibrated
    assert len(result.pit) == len(table)
    assert not result.left_out
    assert result.view().sentences[-1].startswith("The forecasts look calibrated")


def test_each_forecast_is_by_other_subjects_and_from_earlier_visits(table):
    few = table[table["id"] < 12].assign(time=lambda rows: rows["time"].round(1))
    found = calibrate(bf.fit(few), folds=100)
    assert found.folds == 12
    others, own = bf.fit(few[few["id"] != 3]), few[few["id"] == 3]
    rows = found.forecasts.query("subject == 3")
    assert len(rows) == len(own)
    for row in rows.itertuples():
        history = own.assign(value=own["value"].where(own["time"] < row.time))
        history = pd.concat([history, few[few["id"] == 4]])
        expected = others.forecast(history, at=pd.DataFrame({"id": [3], "time": [row.time]}))
        assert (row.mean, row.sd) == pytest.approx((expected.mean.item(), expected.sd.item()))
        assert row.history == (own["time"] < row.time).sum()


def test_scores_match_their_definitions(result):
    rows = result.forecasts.iloc[::40]
    value, mean, sd = rows[["value", "mean", "sd"]].to_numpy().T
    x = np.linspace(-15, 20, 70_001)[:, None]
    integrals = np.trapezoid((stats.norm.cdf(x, mean, sd) - (x >= value)) ** 2, x, axis=0)
    part = replace(result, forecasts=rows)
    assert part.crps == pytest.approx(integrals.mean(), rel=1e-3)
    assert part.rmse == pytest.approx(np.linalg.norm(value - mean) / np.sqrt(len(rows)))
    assert part.table.loc[0.9, "coverage"] == np.mean(abs(value - mean) <= 1.644854 * sd)


def test_a_wrong_model_fails():
    table = bf.simulate("growth", subjects=300, visits=8, noise_sd=0.05, seed=1).table
    wild = np.random.default_rng(1).random(len(table)) < 0.1
    table["value"] += 3 * wild * np.random.default_rng(2).choice([-1, 1], len(table))
    found = calibrate(bf.fit(table, noise="normal"))
    assert found.verdict == "mixed"
    assert found.table.loc[[0.5, 0.95], "verdict"].tolist() == ["too wide", "too narrow"]
    assert found.view().sentences[-1].startswith("The forecasts are not calibrated")


@pytest.mark.parametrize(
    ("sd", "verdict"), [(1.3, "too narrow"), (0.75, "too wide"), (1.05, "calibrated")]
)
def test_only_a_width_that_matters_fails_a_large_study(sd, verdict):
    z = np.random.default_rng(0).normal(0, sd, 50_000)
    assert scored(z, np.arange(50_000)).verdict == verdict


def test_dependence_within_subjects_raises_no_false_alarms():
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(80), 20)
    errors = [0.95 * rng.normal(size=80)[subject] + rng.normal(0, 0.312, 1600) for _ in range(100)]
    assert np.mean([not scored(z, subject).calibrated for z in errors]) <= 0.05
    assert np.mean([not scored(z, np.arange(1600)).calibrated for z in errors]) > 0.15


@pytest.mark.parametrize("method", ["likelihood", "local-linear"])
def test_a_lone_time_and_a_lone_level_are_counted(table, method):
    table = pd.concat([table, pd.DataFrame({"id": [0], "time": [1.5], "value": [5.0]})])
    table["site"] = np.where(table["id"] == 7, "rare", "common")
    found = calibrate(bf.fit(table, method=method, covariates="site"), folds=3)
    assert found.left_out == {
        "at times outside the range of the other folds": 1,
        "of subjects with a covariate value that no other fold has": (table["id"] == 7).sum(),
    }
    assert accounted(found) == len(table)
    assert "Not forecast: 1 visit(s) at times outside" in repr(found)


def test_a_fold_that_cannot_be_fitted_is_counted(table):
    singles = table[table["id"].between(5, 30)].groupby("id").head(1)
    sparse = pd.concat([table[table["id"] < 5], singles])
    found = calibrate(bf.fit(sparse, method="local-linear"), folds=10)
    assert any("could not be fitted" in why for why in found.left_out)
    assert accounted(found) == len(sparse)
    with pytest.raises(ValueError, match="No visit could be forecast"):
        calibrate(bf.fit(table[table["id"] < 5], method="local-linear"))


def test_large_and_dense_studies_are_sampled(monkeypatch):
    monkeypatch.setattr(calibration, "IN_ALL", 400)
    found = calibrate(bf.fit(bf.simulate("growth", subjects=40, visits=50, seed=0).visits), folds=2)
    assert found.forecasts.groupby("subject").size().tolist() == [20] * 20
    assert accounted(found) == 2000


def test_workers_change_no_number(table):
    fit = bf.fit(table, method="local-linear", bandwidth=(0.2, 0.3))
    with joblib.parallel_config(backend="threading"):
        threaded = bf.check(fit, folds=2, n_jobs=2)
    pd.testing.assert_frame_equal(threaded.forecasts, bf.check(fit, folds=2).forecasts, rtol=1e-12)


def test_it_depends_on_the_seed_and_not_on_ids_or_units(result, table):
    moved = table.assign(id=-table["id"], time=12 * table["time"], value=1e3 * table["value"])
    other = calibrate(bf.fit(moved))
    np.testing.assert_allclose(np.sort(other.pit), np.sort(result.pit), atol=1e-3)
    assert other.crps == pytest.approx(1e3 * result.crps, rel=1e-3)
    assert calibrate(bf.fit(table), seed=1).crps != result.crps
    with pytest.raises(ValueError, match="folds=1"):
        calibrate(bf.fit(table), folds=1)
