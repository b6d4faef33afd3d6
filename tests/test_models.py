"""The scripts in models/ state the library's models, and a changed copy can be sampled."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import bayesfda as bf
from bayesfda.bayes.chains import INTERPRETED

MODELS = Path(__file__).parents[1] / "models"


@cache
def study_and_fit():
    study = bf.simulate("growth", subjects=40, visits=5, seed=0)
    return study, bf.fit(study.table, noise="normal")


def build_of(path):
    return runpy.run_path(str(path))["build"]


def changed(name, old, new, folder):
    text = (MODELS / name).read_text()
    assert old in text
    (folder / name).write_text(text.replace(old, new))
    return build_of(folder / name)


def outcomes():
    """The true linear predictors, and the regression on noisy ones."""
    study, fit = study_and_fit()
    truth = 50 + 10 * study.scores[:, 0].to_pandas()
    return truth, bf.regress(fit, truth + np.random.default_rng(0).normal(0, 3, len(truth)))


@pytest.mark.parametrize("name", ["learned", "robust", "joint"])
def test_a_script_has_the_librarys_density(name):
    source = outcomes()[1] if name == "joint" else study_and_fit()[1]
    own = bf.build_model(source, noise="student-t" if name == "robust" else "normal")
    rng = np.random.default_rng(1)
    point = {k: x + rng.normal(0, 0.2, x.shape) for k, x in own.initial_point().items()}
    script = build_of(MODELS / f"{name}.py")(source)
    found, expected = (model.compile_logp(mode=INTERPRETED)(point) for model in (script, own))
    assert found == pytest.approx(expected, rel=1e-7)


def test_the_fixed_script_agrees_with_the_closed_form_until_it_is_changed(tmp_path):
    fit = study_and_fit()[1]
    posterior = bf.sample(fit, model=build_of(MODELS / "fixed.py")(fit), seed=0)
    assert bf.compare(fit, posterior).agrees
    build = changed("fixed.py", "process.noise_variance", "4 * process.noise_variance", tmp_path)
    assert not bf.compare(fit, bf.sample(fit, model=build(fit), seed=0)).agrees


@pytest.mark.filterwarnings("ignore::bayesfda.fitting.ConvergenceWarning")
def test_a_changed_joint_model_is_sampled_and_compared(tmp_path):
    truth, regression = outcomes()
    build = changed("joint.py", "np.log(0.6), 0.7", "np.log(0.4), 0.01", tmp_path)
    posterior = bf.sample(
        regression, model=build(regression), draws=200, tune=150, chains=2, seed=0
    )
    noise = posterior.idata["posterior"]["outcome_noise_variance"].mean().item()
    assert noise == pytest.approx(0.4**2 * regression.observed.var(ddof=0), rel=0.02)
    predictor, outcome = posterior.linear_predictor(), posterior.outcome()
    assert (abs(predictor.mean - truth.to_numpy()) < 4.5 * predictor.sd).all()
    assert np.corrcoef(predictor.mean, truth)[0, 1] > 0.9
    assert (outcome.sd**2 - predictor.sd**2).mean().item() == pytest.approx(noise, rel=0.1)
    assert "outcome" in bf.compare(regression, posterior).tables
