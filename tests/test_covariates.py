import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesfda as bf

TIMES = np.linspace(0.02, 0.98, 9)


def study_table(seed):
    table = bf.simulate("growth", subjects=200, visits=5, seed=seed).table
    rng = np.random.default_rng([seed, 1])
    sex, age = rng.choice(["f", "m"], 200)[table.id], rng.normal(50, 10, 200)[table.id]
    shift = (sex == "m") * np.sin(3 * table.time) + 0.05 * (age - 50)
    return table.assign(sex=sex, age=age, value=table.value + shift)


@pytest.fixture(scope="module")
def fit():
    return bf.fit(study_table(0), covariates="sex + age")


def test_bands_hold_the_true_effects():
    held = []
    for seed in range(20):
        fit = bf.fit(study_table(seed), covariates="sex + age")
        for name, truth in (("sex[T.m]", np.sin(3 * TIMES)), ("age", 0.05)):
            lower, upper = fit.effect(name, TIMES).band()
            held.append(bool(((lower < truth) & (truth < upper)).all()))
            assert (upper - lower).mean() < 1.5 * np.mean(truth)
    assert np.mean(held) >= 0.85


def test_a_new_subject_uses_its_own_covariates(fit):
    at = pd.DataFrame({"id": ["x", "y", "z"], "time": 0.5, "sex": list("fmm"), "age": [50, 50, 60]})
    steps = np.diff(fit.forecast(at=at).mean)
    assert_allclose(
        steps, [fit.effect("sex[T.m]", 0.5).mean[0], 10 * fit.effect("age", 0.5).mean[0]]
    )


def test_a_covariates_unit_changes_nothing(fit):
    table = study_table(0)
    other = bf.fit(table.assign(age=1e6 + 365 * table.age), covariates="sex + age")
    assert_allclose(other.trajectories().mean, fit.trajectories().mean, atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("height", "no column 'height'"),
        ("dose", "varies within subject 0"),
        ("age + I(2 * age)", "follows from the covariates before it"),
        ("log(age - 50)", "for subject"),
        ("patchy", "missing for 1 subject"),
        ("value ~ age", "no ~"),
        ("I(age.sum())", "only arithmetic"),
        ("C(age)", "too many levels"),
    ],
)
def test_a_bad_formula_is_named(formula, message):
    table = study_table(0)
    table = table.assign(dose=table.index, patchy=table.age.mask(table.id == 3))
    with pytest.raises(ValueError, match=message):
        bf.fit(table, covariates=formula)


def test_a_new_subject_needs_known_levels(fit):
    new = study_table(1).head(5)
    with pytest.raises(ValueError, match="must be one of 'f', 'm'"):
        fit.scores(new.assign(sex="x"))
    with pytest.raises(ValueError, match="no column 'age'"):
        fit.scores(new.drop(columns="age"))
