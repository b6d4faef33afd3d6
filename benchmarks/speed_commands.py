"""Each command, from the start of its process to the end."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from speed_clock import show, timed, warm
from speed_operations import study_table

PROGRAM = Path(sys.executable).with_name("bayesfda")


def run(*command, **environment):
    subprocess.run(command, stdout=subprocess.DEVNULL, env=os.environ | environment, check=True)


def once(*command, **environment):
    return show(timed(partial(run, *command, **environment))[0])


def starts():
    python = sys.executable, "-c"
    commands = {
        "import xarray": (*python, "import xarray"),
        "import bayesfda": (*python, "import bayesfda"),
        "from bayesfda import fit": (*python, "from bayesfda import fit"),
        "bayesfda --help": (PROGRAM, "--help"),
    }
    return {f"`{name}`": show(warm(partial(run, *x), budget=3)) for name, x in commands.items()}


def demos(folder):
    caches = {"NUMBA_CACHE_DIR": f"{folder}/numba", "PYTENSOR_FLAGS": f"base_compiledir={folder}/c"}
    return {
        f"`{' '.join(words)}`, {when}": once(PROGRAM, *words, "--out", folder / "demo", **caches)
        for words in (("demo", "--no-sample"), ("demo",))
        for when in ("first after install", "again")
    }


def analyses(folder, size):
    file, out = folder / "study.csv", folder / str(size)
    study_table(subjects=size, visits=8).to_csv(file, index=False)
    analyze = PROGRAM, "analyze", file, "--no-sample", "--out", out
    predict = PROGRAM, "predict", out / "fit.nc", file, "--out", out / "new.csv"
    return {
        f"`analyze --no-sample`, {size:,} subjects": once(*analyze),
        f"`predict`, {size:,} subjects": once(*predict),
    }


def table(sizes):
    with tempfile.TemporaryDirectory() as folder:
        cells = starts() | demos(Path(folder))
        for size in sizes:
            cells |= analyses(Path(folder), size)
    return pd.DataFrame({"Time": cells})
