import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import simpson
from scipy.interpolate import BSpline

from bayesfda.numerics.splines import Splines


@pytest.fixture(params=range(5))
def pair(request):
    rng = np.random.default_rng(request.param)
    breaks = np.r_[0, np.sort(rng.random(3 * request.param)), 1]
    ours = Splines(-3.0, 5.0, breaks)
    return ours, BSpline(-3 + 8 * np.r_[0, 0, 0, breaks, 1, 1, 1], np.eye(ours.size), 3)


@pytest.mark.parametrize("derivative", [0, 1])
def test_values_match_scipy(pair, derivative):
    ours, theirs = pair
    time = np.r_[np.linspace(-3, 5, 97), theirs.t]
    assert_allclose(ours.matrix(time, derivative), theirs(time, derivative), atol=1e-9)


def test_functions_continue_as_straight_lines(pair):
    ours, theirs = pair
    edge, step = np.array([-3.0, 5.0]), np.array([-0.5, 0.7])
    line = theirs(edge) + step[:, None] * theirs(edge, 1)
    assert_allclose(ours.matrix(edge + step), line, atol=1e-9)


def test_the_gram_matrix_holds_the_integrals(pair):
    ours, theirs = pair
    time = np.linspace(-3, 5, 8001)
    values = theirs(time)
    integrals = simpson(values[:, :, None] * values[:, None], x=time, axis=0)
    assert_allclose(ours.gram, integrals, atol=1e-7)
