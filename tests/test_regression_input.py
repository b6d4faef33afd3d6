"""What regress accepts as an outcome, and what it says when it cannot."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import bayesfda as bf
from bayesfda.regression import LinearModel, likelihood

OUTCOME = pd.Series(np.random.default_rng(0).normal(size=40), range(101, 141), name="y")


@pytest.fixture(scope="module")
def fit():
    table = bf.simulate(subjects=40, visits=5, seed=0).table
    table["id"] += 101
    extra = {"y": table["id"].map(OUTCOME), "late": table["id"] > 120, "dose": table["time"]}
    return bf.fit(table.assign(**extra))


def test_a_column_and_a_series_in_any_order_agree(fit):
    expected = bf.regress(fit, "y")
    for outcome in (OUTCOME[::-1], OUTCOME.rename(str), OUTCOME.astype("Float64")):
        np.testing.assert_array_equal(bf.regress(fit, outcome).coefficients, expected.coefficients)
    with pytest.raises(dataclasses.FrozenInstanceError):
        expected.noise_variance = 0


def test_a_missing_value_is_a_missing_subject(fit):
    gaps = bf.regress(fit, OUTCOME.where(OUTCOME.index > 110))
    np.testing.assert_array_equal(
        gaps.coefficients, bf.regress(fit, OUTCOME.loc[111:]).coefficients
    )
    assert np.isfinite(gaps.outcome().sd).sum() == 40


@pytest.mark.parametrize(
    ("outcome", "options", "message"),
    [
        (OUTCOME.to_numpy(), {}, "never by position"),
        (OUTCOME.rename({105: 999}), {}, "unknown id.*subject 999"),
        (OUTCOME.reset_index(drop=True), {}, "40 unknown id"),
        (OUTCOME.rename({105: 106}), {}, "Subject 106 is repeated"),
        ("dose", {}, "varies within subject 1"),
        ("absent", {}, "no column 'absent'"),
        (OUTCOME.mask(OUTCOME.index == 107, np.inf), {}, "inf for subject 107"),
        (OUTCOME.astype(object).mask(OUTCOME.index == 107, "high"), {}, "'high' for subject 107"),
        (OUTCOME * 0 + 2, {}, "constant"),
        (OUTCOME.iloc[:4], {}, "Only 4 subject"),
        (OUTCOME, {"family": "binary"}, "subject 101. It must be 0 or 1"),
        (OUTCOME, {"family": "poisson"}, "'normal', 'binary'"),
        (OUTCOME, {"n_components": 2}, "belong to method='cross-covariance'"),
        (OUTCOME, {"method": "cross-covariance", "bandwidth": -1}, "bandwidth=-1"),
        (OUTCOME, {"method": "cross-covariance", "n_components": 150}, "Ask for fewer"),
        ("late", {"method": "cross-covariance", "family": "binary"}, "needs method='likelihood'"),
        ("y", {"covariates": "y"}, "is the outcome"),
        (OUTCOME.loc[121:], {"covariates": "late"}, "Among the subjects that have an outcome"),
    ],
)
def test_errors_name_the_cause(fit, outcome, options, message):
    with pytest.raises(ValueError, match=message):
        bf.regress(fit, outcome, **options)


def test_a_known_model_checks_its_numbers(fit):
    with pytest.raises(ValueError, match="noise_variance=-1"):
        LinearModel.from_slope(fit.population, [1], noise_variance=-1)
    with pytest.raises(ValueError, match="holds no outcomes"):
        _ = LinearModel.from_slope(fit.population, [1]).discrepancy
    with pytest.raises(ValueError, match=r"result of bf\.fit"):
        bf.regress(fit.population, OUTCOME)


def test_stopping_short_is_reported(fit, monkeypatch):
    monkeypatch.setattr(likelihood, "_MOST_STEPS", 1)
    with pytest.warns(bf.ConvergenceWarning):
        model = bf.regress(fit, fit.scores().mean.to_pandas()[1])
    assert "did not converge" in repr(model)
