"""The command line, as a user runs it."""

import errno
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bayesfda as bf
from bayesfda.cli import analysing, main, tables

NAMES = ["--id", "=who", "--time", "week", "--value", "size"]
QUICK = ["--no-sample", "--no-check"]


def run(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    study = bf.simulate("growth", subjects=60, visits=5, seed=0)
    number = study.table["id"]
    table = study.table.assign(
        id=number.map("{:03d}".format).replace("007", '=HYPERLINK("x",1)'),
        arm=np.where(number % 2, "a", "b"),
        cured=np.where(study.scores.to_numpy()[number, 0] + np.sin(number) > 0, "yes", "no"),
    )
    path = tmp_path_factory.mktemp("study") / "study.csv"
    table.set_axis([*NAMES[1::2], "arm", "cured"], axis=1).to_csv(
        path, sep=";", decimal=",", index=False
    )
    return path


@pytest.fixture(scope="module")
def folder(file):
    out = file.parent / "results"
    options = ["--covariates", "arm", "--outcome", "cured", "--no-sample", "--out", out]
    assert run("analyze", file, *NAMES, *options) == 0
    return out


def assert_holds(path, predictive, prob=0.95):
    numbers = ["mean", "sd", "lower", "upper"]
    np.testing.assert_allclose(pd.read_csv(path)[numbers], predictive.to_frame(prob)[numbers])


def test_analyze_writes_what_the_library_computes(folder, file):
    fit, model = bf.load(folder / "fit.nc"), bf.load(folder / "regression.nc")
    assert (fit.effects, model.family) == (("arm[T.b]",), "binary")
    assert model.observed.name == "cured = yes"
    assert model.observed.tolist() == (fit.read(file).trait("cured") == "yes").tolist()
    assert_holds(folder / "scores.csv", fit.scores())
    assert_holds(folder / "trajectories.csv", fit.trajectories())
    assert_holds(folder / "outcomes.csv", model.outcome())
    assert bf.load(folder / "population.nc").visits is None
    assert "<h2>Outcome</h2>" in (folder / "report.html").read_text(encoding="utf-8")


def test_ids_and_names_stay_text_in_a_spreadsheet(folder):
    table = pd.read_csv(folder / "trajectories.csv", dtype=str)
    assert table.columns[:2].tolist() == ["'=who", "week"]
    assert table["'=who"].iloc[[0, -1]].tolist() == ["000", '\'=HYPERLINK("x",1)']


@pytest.mark.parametrize(
    ("saved", "options", "expected"),
    [
        ("fit.nc", [], lambda fit, file: fit.trajectories(file)),
        ("fit.nc", ["--what", "rates"], lambda fit, file: fit.trajectories(file, derivative=1)),
        ("population.nc", ["--what", "scores"], lambda known, file: known.scores(file)),
        ("regression.nc", [], lambda model, file: model.outcome(file)),
        ("regression.nc", ["--what", "scores"], lambda model, file: model.fit.scores(file)),
    ],
)
def test_predict_writes_in_blocks(folder, file, tmp_path, monkeypatch, saved, options, expected):
    monkeypatch.setattr(tables, "_BLOCK_ROWS", 110)
    monkeypatch.setattr(tables, "_THREAD_ROWS", 40)
    out = tmp_path / "new" / "table.csv"
    assert run("predict", folder / saved, file, "--out", out, "--prob", 0.8, *options) == 0
    assert_holds(out, expected(bf.load(folder / saved), file), 0.8)


def test_predict_forecasts_rows_in_their_order(folder, file, tmp_path):
    at, out = tmp_path / "at.csv", tmp_path / "out.csv"
    at.write_text("=who,week,arm\nnew,0.5,b\n003,0.9,\n")
    assert run("predict", folder / "fit.nc", file, "--at", at, "--out", out) == 0
    assert pd.read_csv(out).iloc[:, :2].to_numpy().tolist() == [["new", 0.5], ["003", 0.9]]
    assert_holds(out, bf.load(folder / "fit.nc").forecast(at=at))


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("analyze FILE --out OUT", 1, "Name the right one with --id."),
        ("analyze missing.csv --out OUT", 1, "There is no file missing.csv"),
        ("analyze FILE", 2, "--out"),
        ("analyze FILE NAMES --out OUT --method magic", 1, "--method 'magic' is not known"),
        ("analyze FILE NAMES --out OUT --outcome nothing", 1, "no column 'nothing'"),
        ("analyze FILE NAMES --out OUT --prob 95", 1, "between 0 and 1"),
        ("analyze FILE NAMES --out FILE", 1, "study.csv"),
        ("predict FILE FILE --out OUT", 1, "damaged or is not a saved result"),
        ("predict FIT FILE --out OUT --what outcome", 1, "trajectories, rates, scores"),
        ("predict FIT FILE --out FILE", 1, "would replace an input"),
    ],
)
def test_an_error_is_one_line(file, folder, tmp_path, capsys, arguments, status, words):
    known = {"FILE": [file], "OUT": [tmp_path / "out"], "FIT": [folder / "fit.nc"], "NAMES": NAMES}
    capsys.readouterr()
    assert run(*(part for word in arguments.split() for part in known.get(word, [word]))) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ")
    assert words in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("failure", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "Full"), 1)]
)
def test_a_failed_run_leaves_the_earlier_results(file, folder, monkeypatch, failure, status):
    def fail(*_):
        raise failure

    before = {path: path.read_bytes() for path in folder.iterdir()}
    monkeypatch.setattr(analysing, "write_table", fail)
    assert run("analyze", file, *NAMES, *QUICK, "--out", folder) == status
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from bayesfda.cli import main; assert main(['analyze', '--help']) == 0;"
        "assert not {'numpy', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    assert "--outcome" in done.stdout
