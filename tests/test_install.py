"""The package as a user gets it: from a wheel, away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    (wheel,) = WheelBuilder(str(Path(__file__).parents[1])).build(
        directory=str(tmp_path_factory.mktemp("wheel")), versions=["standard"]
    )
    zipfile.ZipFile(wheel).extractall(folder)
    return folder


def run(code, folder, **environment):
    inherited = {name: x for name, x in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=folder, env=inherited | environment, text=True)


def test_the_wheel_holds_only_the_library(installed):
    assert {path.name.partition("-")[0] for path in installed.iterdir()} == {"bayesfda"}
    assert (installed / "bayesfda/datasets/COPYING").exists()


def test_the_demo_runs_where_nothing_can_be_cached(installed, tmp_path):
    # A file in a cache folder's place stops every user, root too, from writing there.
    for package in [*installed.rglob("__init__.py")]:
        (package.parent / "__pycache__").touch()
    code = (
        "import sys, bayesfda.cli; print(bayesfda.__file__);"
        f"sys.exit(bayesfda.cli.main(['demo', '--no-sample', '--out', {str(tmp_path)!r}]))"
    )
    assert str(installed) in run(
        code, installed, XDG_CACHE_HOME=str(installed / "bayesfda/py.typed")
    )
    assert not [*installed.rglob("*.nbi")]
    written = {path.name for path in tmp_path.iterdir()}
    assert written >= {"report.html", "fit.nc", "scores.csv", "trajectories.csv"}


def test_heavy_libraries_are_imported_only_when_needed(tmp_path):
    loaded = "print(*sorted({'pymc', 'arviz', 'matplotlib', 'numba', 'pandas'} & set(sys.modules)))"
    start = "import sys, bayesfda as bf, bayesfda.cli"
    fit = "bf.fit(bf.datasets.pbc()).trajectories().interval()"
    assert run(f"{start}; {loaded}; {fit}; {loaded}", tmp_path) == "\nnumba pandas\n"
