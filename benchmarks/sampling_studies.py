"""What the sampling benchmarks share: the yardstick's cases, and a CPU clock."""

import sys
import time
import warnings
from importlib import import_module
from pathlib import Path

import bayesfda as bf


def yardstick(folder: Path):
    """The module ``cases.py`` of that folder, with its ``CASES``, ``draw`` and ``score``."""
    sys.path.append(str(folder))
    return import_module("cases")


def quietly(call, *arguments, **options):
    """The benchmarks report the diagnostics themselves."""
    with warnings.catch_warnings(action="ignore", category=bf.ConvergenceWarning):
        return call(*arguments, **options)


def timed(call, *arguments, **options):
    """The result, and the CPU seconds of all threads."""
    start = time.process_time()
    return quietly(call, *arguments, **options), time.process_time() - start
