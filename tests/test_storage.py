"""Saved results: round trips, what stays out of the file, and files that are not right."""

import errno
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesfda as bf
from bayesfda.storage import FORMAT_VERSION, replacing

SECRET = "Ada Lovelace"


@pytest.fixture(scope="module")
def table():
    study = bf.simulate("growth", subjects=60, visits=5, seed=0)
    number = study.table["id"]
    born = pd.Timestamp("2001-01-01") + pd.to_timedelta(number, "D")
    return study.table.assign(
        id=number.map("é-{:03d}".format),
        time=born + pd.to_timedelta(study.table["time"] * 1000, "D"),
        born=born,
        arm=pd.Categorical(np.where(number % 2, "placebo", "drug"), ["placebo", "drug"]),
        smoker=number % 3 == 0,
        gain=study.scores.to_numpy()[number, 0] + np.sin(number),
        name=SECRET,
    )


@pytest.fixture(scope="module")
def fit(table):
    return bf.fit(bf.read(table, origin="born", unit="years"), covariates="arm")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.nc"


def copied(result, path, **options):
    bf.save(result, path, **options)
    return bf.load(path)


def assert_same(a, b):
    xr.testing.assert_allclose(a.mean, b.mean, rtol=1e-12)
    xr.testing.assert_allclose(a.sd, b.sd, rtol=1e-12)


def test_a_fit_comes_back_whole(fit, table, path):
    loaded = copied(fit, path)
    assert (loaded.settings, loaded.columns) == (fit.settings, fit.columns)
    assert loaded.summary().sentences == fit.summary().sentences
    assert_same(loaded.trajectories(), fit.trajectories())
    assert_same(loaded.scores(table.head(7)), fit.scores(table.head(7)))
    at = table[["id", "time"]].tail(3)
    assert_same(loaded.forecast(at=at), fit.forecast(at=at))
    assert loaded.refit().effects == fit.effects == ("arm[T.drug]",)


def test_a_kernel_fit_gives_the_same_intervals_with_or_without_its_bootstrap(path):
    fit = bf.fit(bf.simulate(subjects=60, seed=1).visits, method="local-linear", bandwidth=(2, 3))
    before, expected = copied(fit, path), fit.scores()
    after = copied(fit, path)
    assert before.estimate.uncertainty is None
    assert after.estimate.uncertainty is not None
    assert_same(before.scores(), expected)
    assert_same(after.scores(), expected)


def test_a_regression_comes_back_with_only_the_columns_that_it_uses(fit, path):
    model = bf.regress(fit, "gain", covariates="smoker")
    loaded = copied(model, path)
    assert_same(loaded.outcome(), model.outcome())
    assert_same(loaded.slope(), model.slope())
    assert set(loaded.fit.visits.traits) == {"arm", "smoker", "born"}
    assert SECRET.encode() not in path.read_bytes()


def test_a_population_is_saved_without_its_subjects_unless_asked(fit, table, path):
    plug_in = bf.regress(fit, "gain").plug_in
    for result, method in ((fit.population, "scores"), (plug_in, "outcome")):
        loaded = copied(result, path)
        assert_same(getattr(loaded, method)(table), getattr(result, method)())
        assert "é-007".encode() not in path.read_bytes()
        with xr.open_dataset(path) as file:
            assert not {fit.visits.n_subjects, fit.visits.n_visits} & set(file.sizes.values())
        assert_same(
            getattr(copied(result, path, subjects=True), method)(), getattr(result, method)()
        )
        assert "é-007".encode() in path.read_bytes()
    with pytest.raises(ValueError, match=r"save fit\.population"):
        bf.save(fit, path, subjects=False)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_file_of_each_format_still_opens_and_predicts(version):
    stored = Path(__file__).parent / "data" / f"format-{version}.nc"
    posterior, expected = bf.load(stored), pd.read_csv(stored.with_suffix(".csv"))
    model = posterior.regression
    found = model.plug_in.outcome().to_frame().assign(slope=posterior.slope(0.5).mean.item())
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-9)
    assert model.fit.effects == ("arm[T.placebo]",)
    assert (model.outcome().sd > model.plug_in.outcome().sd).all()


def test_wrong_arguments_are_named(fit, path):
    with pytest.raises(TypeError, match=r"save\(result, path\)"):
        bf.save(path, fit)
    with pytest.raises(FileNotFoundError, match="no folder"):
        bf.save(fit, path / "fit.nc")
    with pytest.raises(FileNotFoundError, match="no file"):
        bf.load(path)


def test_a_newer_or_foreign_file_is_refused(fit, path):
    bf.save(fit, path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = FORMAT_VERSION + 1
    with pytest.raises(ValueError, match=r"newer.*Upgrade"):
        bf.load(path)
    xr.Dataset({"x": ("n", [1.0])}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="not a result"):
        bf.load(path)


def test_a_damaged_file_is_refused(fit, path):
    bf.save(fit, path)
    whole = path.read_bytes()
    one_value = fit.visits.value[7].tobytes()
    for content in (
        b"",
        b"id,time,value\n",
        whole[: len(whole) // 2],
        whole.replace(one_value, bytes(8)),
        whole.replace(b'"years"', b'"weeks"'),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            bf.load(path)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "Disk full")])
def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(path, failure):
    path.write_text("earlier")
    with pytest.raises(type(failure)), replacing(path) as draft:
        draft.write_text("half")
        raise failure
    assert path.read_text() == "earlier"
    assert list(path.parent.iterdir()) == [path]


def test_replacing_keeps_a_private_file_private(path):
    path.touch(mode=0o600)
    with replacing(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_loading_a_fit_imports_neither_pymc_nor_matplotlib(fit, path):
    bf.save(fit, path)
    code = (
        "import sys, bayesfda as bf; bf.load(sys.argv[1]).scores();"
        "assert not {'pymc', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)
