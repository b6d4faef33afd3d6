"""Requests past a limit are refused with their cause, before any memory is spent on them."""

import subprocess
import sys

import pytest

SCRIPT = """
import resource
import numpy as np
import bayesfda as bf

many = bf.simulate(subjects=30_000, visits=2, seed=0).table
fit = bf.fit(bf.simulate(subjects=100, seed=0).table)
grid = np.linspace(0, 10, 10_000)
curves, fine, spectrum = fit.trajectories(many), fit.trajectories(times=grid), bf.spectrum(fit)
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 2**27
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for request in (
    lambda: bf.simulate(subjects=10**8),
    lambda: fit.covariance(np.linspace(0, 10, 100_000)),
    lambda: fit.trajectories(many, grid),
    lambda: fine.cov(),
    lambda: curves.sample(1000),
    lambda: spectrum.covariance(grid),
    lambda: bf.Population.from_loadings(
        mean=np.sin, loadings=[np.cos] * 10**6, noise_variance=1, time_range=(0, 1)
    ),
):
    try:
        request()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_oversized_requests_are_refused_with_128_megabytes_to_spare():
    lines = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).splitlines()
    assert len(lines) == 7
    assert all("and the limit is" in line for line in lines)
