"""The HTML report."""

import base64
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import bayesfda as bf
from bayesfda.reporting.analysis import gather
from bayesfda.reporting.findings import findings_of
from bayesfda.reporting.words import rounded

MARKUP = "<img src=x onerror=alert(1)> $\\bad$ 身長"


@pytest.fixture(scope="module")
def fit():
    study = bf.simulate("growth", subjects=120, visits=6, seed=0)
    number = study.table["id"]
    gain = study.scores.to_numpy()[number, 0] + np.sin(number)
    table = study.table.assign(id=number.map("<script>{}</script>".format), gain=gain)
    table = table.assign(arm=np.where(number % 2, "a", "b<script>")).rename(
        columns={"value": MARKUP}
    )
    table.loc[:2, MARKUP] = np.nan
    return bf.fit(bf.read(table, value=MARKUP), covariates="arm", seed=7)


@pytest.fixture(scope="module")
def page(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    bf.report(path, fit, bf.regress(fit, "gain", covariates="arm"))
    return path


def test_the_report_has_its_parts_in_order(page):
    html = page.read_text(encoding="utf-8")
    titles = re.findall("<h2>(.*)</h2>", html)
    assert (titles[0], titles[-2:]) == ("Findings", ["What was left out", "Methods"])
    assert {"Calibration", "Components", "Outcome"} < set(titles)
    assert "3 rows with a missing value" in html
    assert f"bayesfda {bf.__version__} with seed 7" in html


def test_users_text_stays_text_in_the_page_and_the_figures(page):
    html = page.read_text(encoding="utf-8")
    assert "<script" not in html
    assert "<img src=x" not in html
    figures = [base64.b64decode(code) for code in re.findall('base64,([^"]+)', html)]
    texts = {text for figure in figures for text in ElementTree.fromstring(figure).itertext()}
    assert MARKUP in texts


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_report_opens_offline_wide_and_narrow(page):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        tab, requests, faults = browser.new_page(offline=True), [], []
        tab.on("request", lambda request: requests.append(request.url))
        for event in ("pageerror", "dialog", "console"):
            tab.on(event, lambda fault: faults.append(fault))
        tab.goto(page.as_uri())
        assert MARKUP in tab.inner_text("h1")
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert tab.locator("img").count() > 12
        for width in (1280, 360):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert (requests, faults) == ([page.as_uri()], [])
        browser.close()


def test_findings_describe_a_known_population():
    population = bf.Population.from_functions(
        mean=lambda t: 10 + 5 * np.sin(np.pi * t),
        eigenfunctions=[lambda t: 1 + 0 * t, lambda t: np.sqrt(12) * (t - 0.5)],
        eigenvalues=[3, 1],
        noise_variance=0.04,
        time_range=(0, 1),
    )
    fit = bf.fit(bf.simulate(population, subjects=400, seed=1).visits, n_components=2)
    analysis = gather([fit])
    said = {finding.topic: finding for finding in findings_of(analysis)}
    assert re.search(r"peak of 1[45]\.\d+ near time 0\.[45]", said["Average"].text)
    assert re.search(r"1 \(\d+% of the variance\) is overall level", said["What varies"].text)
    assert re.search(r"before against after time 0\.[45]", said["What varies"].text)
    assert said["Components"].text.startswith("Of 2 reported components, 2 can")
    assert not said["Calibration"].caution

    forecasts = analysis.calibration.forecasts
    narrow = replace(analysis.calibration, forecasts=forecasts.assign(pit=forecasts["pit"].round()))
    said = {finding.topic: finding for finding in findings_of(gather([fit, narrow]))}
    assert said["Calibration"].caution
    assert "too narrow" in said["Calibration"].text


def test_short_follow_up_is_a_caution_among_the_findings():
    for design, expected in (("snippets", True), ("common", False)):
        fit = bf.fit(bf.simulate("growth", subjects=80, visits=5, design=design, seed=0).visits)
        cautions = [x.topic for x in findings_of(gather([fit], calibrated=False)) if x.caution]
        assert ("Follow-up" in cautions) == expected


@pytest.mark.parametrize(
    ("number", "scale", "text"),
    [(2.3456, 1, "2.35"), (1.7e9 + 4321, 5e4, "1,700,004,300"), (3.21e-9, 1e-9, "3.21e-09")],
)
def test_numbers_are_rounded_to_their_scale(number, scale, text):
    assert rounded(number, scale) == text


def test_a_large_study_makes_a_small_report_without_pymc(tmp_path):
    code = (
        "import sys, bayesfda as bf;"
        "fit = bf.fit(bf.simulate('growth', subjects=20_000, visits=4, seed=0).visits);"
        "bf.report(sys.argv[1], fit, calibrate=False); assert 'pymc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "big.html"], check=True)
    assert (tmp_path / "big.html").stat().st_size < 2_000_000
    assert "Not checked on held-out subjects" in (tmp_path / "big.html").read_text("utf-8")


def test_results_of_other_data_are_refused(fit, tmp_path):
    other = fit.refit(fit.visits.take(slice(100)))
    with pytest.raises(ValueError, match="different data"):
        bf.report(tmp_path / "report.html", fit, bf.regress(other, "gain"))
    with pytest.raises(TypeError, match="cannot take a Population"):
        bf.report(tmp_path / "report.html", fit.population)
    assert not list(tmp_path.iterdir())
