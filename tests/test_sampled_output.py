"""The command line, the report, the plots and the files, where there are draws."""

import base64
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import bayesfda as bf
from bayesfda.cli import main, sampling

SHORT = ["--draws", "100", "--chains", "2"]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    study = bf.simulate("growth", subjects=50, visits=5, seed=0)
    number = study.table["id"]
    gain = study.scores.to_numpy()[number, 0] + np.sin(number)
    path = tmp_path_factory.mktemp("study") / "study.csv"
    study.table.assign(id=number.map("<b>{:02d}".format), gain=gain).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def folder(file):
    options = ["--outcome", "gain", "--save-posterior", "--no-check", *SHORT]
    assert main(["analyze", str(file), "--out", str(file.parent), *options]) == 0
    return file.parent


@pytest.fixture(scope="module")
def posterior(folder):
    return bf.load(folder / "posterior.nc")


def test_the_report_has_the_comparison_the_checks_and_the_short_chains(folder):
    html = (folder / "report.html").read_text(encoding="utf-8")
    assert {"Sampler against closed form", "Model checks"} < set(re.findall("<h2>(.*)</h2>", html))
    for words in ("With the population learned", "linear_predictor", "effective sample size is"):
        assert words in html
    assert "<b>" not in html
    figures = [base64.b64decode(code) for code in re.findall('base64,([^"]+)', html)]
    assert any(b"Draws, 95% band" in figure for figure in figures)


def test_a_posterior_comes_back_whole_and_serves_new_subjects(posterior, file, tmp_path):
    bf.save(posterior, tmp_path / "again.nc")
    again, new = bf.load(tmp_path / "again.nc"), pd.read_csv(file).head(7).assign(id="new")
    xr.testing.assert_equal(again.idata, posterior.idata)
    assert (again.priors, again.seed, again.regression.family) == (bf.Priors(), 0, "normal")
    closed, sampled = again.regression.outcome(new), again.outcome(new)
    assert abs(sampled.mean - closed.mean).item() < 0.5 * closed.sd.item()


@pytest.mark.parametrize("what", ["outcome", "trajectories"])
def test_predict_takes_a_posterior(posterior, folder, file, tmp_path, what):
    out = tmp_path / "out.csv"
    arguments = ["predict", folder / "posterior.nc", file, "--what", what, "--out", out]
    assert main(list(map(str, arguments))) == 0
    numbers = ["mean", "sd", "lower", "upper"]
    expected = getattr(posterior, what)().to_frame()[numbers]
    np.testing.assert_allclose(pd.read_csv(out)[numbers], expected)


def test_plots_draw_the_comparison_and_the_checks(posterior):
    compared, checked = bf.compare(posterior.fit, posterior), bf.check(posterior)
    dots = bf.plot.comparison(compared, moment="sd", ax=Figure().add_subplot()).lines[0]
    first = compared.table.query("component == 1")
    np.testing.assert_array_equal(dots.get_xydata(), first[["closed_sd", "sampled_sd"]])
    line = bf.plot.replicates(checked, "variance", ax=Figure().add_subplot()).lines[0]
    rows = checked.statistics.query("check == 'variance'")
    np.testing.assert_array_equal(line.get_xydata(), rows[["at", "observed"]])


def test_the_demo_samples_a_part_of_a_study_that_is_too_large(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sampling, "WHOLE", (100, 1000))
    monkeypatch.setattr(sampling, "PART", (40, 1000))
    assert main(["demo", "--out", str(tmp_path), *SHORT]) == 0
    said = capsys.readouterr().out
    assert "40 of its 312 subjects" in said
    assert "agree within Monte Carlo error" in said
    assert bf.load(tmp_path / "fit.nc").visits.n_subjects == 312
    assert pd.read_csv(tmp_path / "trajectories.csv")["patient"].nunique() == 312
