"""Threads and workers change no result."""

import joblib
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import bayesfda as bf
from bayesfda.numerics import threads

TABLE = bf.simulate(subjects=700, visits=(1, 6), seed=0).table


@pytest.mark.parametrize("options", [{}, {"noise": "student-t"}, {"method": "local-linear"}])
def test_the_number_of_threads_changes_nothing(monkeypatch, options):
    found = []
    monkeypatch.setattr(threads, "_WORTH_THREADS", 0)
    for count in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", count)
        curves = bf.fit(TABLE, **options).trajectories()
        found.append([curves.mean, curves.sd, curves.band().upper])
    assert_array_equal(*found)


def test_blas_is_held_to_one_thread_inside_and_released_after():
    def blas_threads(_=None):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        assert list(threads.in_threads(blas_threads, range(3))) == [{1}] * 3
        assert blas_threads() == {2}


def replicated(n_jobs):
    table = TABLE[TABLE.id < 150]
    bootstrapped = bf.fit(table, method="local-linear", n_jobs=n_jobs).mean_distribution().sd
    return np.r_[bootstrapped, bf.check(bf.fit(table), n_jobs=n_jobs).crps]


def test_a_dask_cluster_gives_the_same_numbers():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster),
        distributed.get_task_stream() as tasks,
        joblib.parallel_config(backend="dask"),
    ):
        on_dask = replicated(-1)
    assert tasks.data
    assert_allclose(on_dask, replicated(1), rtol=1e-9)
