"""The slope's prior, and its posterior under a quadratic log likelihood.

The prior is a mixture of Gaussian processes, from nearly constant to rough and from tiny to huge.
The data weigh its members, and the result is their average. Nothing is truncated, so the slope does
not depend on how many components are reported, and a weak component can carry a large coefficient.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayesfda.numerics.arrays import Floats
from bayesfda.process import Process

_GRID = 128
#: Correlation lengths of the slope, as shares of the range.
_LENGTHS = (1.0, 0.4, 0.16, 0.064)
#: Prior variances of the linear predictor, in units of the outcome's or the link's variance.
_SIZES = np.geomspace(1e-3, 1e6, 43)
#: A half-Cauchy prior on the linear predictor's sd, as masses on that logarithmic grid.
_LOG_MASS = np.log(np.sqrt(_SIZES) / (1 + _SIZES))


class Belief(NamedTuple):
    mean: Floats
    covariance: Floats


def presence(process: Process, n_outcomes: int) -> Floats:
    """From 0 to 1: how much of its prior variance the slope keeps on each component.

    No outcome can show the slope in a direction in which the curves hardly vary. Components with
    under ``1 / n_outcomes`` of the variance would only widen its band, so they fade out.
    """
    return process.eigenvalues / (process.eigenvalues + process.eigenvalues.sum() / n_outcomes)


def prior_shapes(process: Process, n_outcomes: int) -> Floats:
    """(shape, component, factor): roots of prior covariances of the slope's coefficients.

    Each gives the linear predictor a variance of one.
    """
    share = (np.arange(_GRID) + 0.5) / _GRID
    basis = process.basis
    functions = basis.evaluate(process.eigenfunctions, basis.start + basis.length * share)
    lag = np.sqrt(5) * (share - share[0])[:, None] / _LENGTHS
    apart = np.abs(np.subtract.outer(np.arange(_GRID), np.arange(_GRID)))
    matern = ((1 + lag + lag**2 / 3) * np.exp(-lag)).T[:, apart]
    functions *= np.sqrt(presence(process, n_outcomes))
    covariances = functions.T @ matern @ functions
    covariances /= (np.einsum("skk->sk", covariances) @ process.eigenvalues)[:, None, None]
    # Components of zero variance would leave the matrices singular.
    ridge = 1e-10 * np.einsum("skk->s", covariances)[:, None, None]
    return np.linalg.cholesky(covariances + ridge * np.eye(len(process.eigenvalues)))


def posterior(information: Floats, shift: Floats, shapes: Floats) -> Belief:
    """Given the log likelihood ``shift @ x - x @ information @ x / 2``.

    The slope's coefficients come last in ``x``; what precedes them has no prior here.
    """
    free = len(shift) - shapes.shape[1]
    alone = np.linalg.inv(information[:free, :free])
    carry = alone @ information[:free, free:]
    slope = _average(
        information[free:, free:] - information[free:, :free] @ carry,
        shift[free:] - shift[:free] @ carry,
        shapes,
    )
    lift = np.vstack([-carry, np.eye(len(slope.mean))])
    mean, covariance = lift @ slope.mean, lift @ slope.covariance @ lift.T
    mean[:free] += alone @ shift[:free]
    covariance[:free, :free] += alone
    return Belief(mean, covariance)


def _average(information: Floats, shift: Floats, shapes: Floats) -> Belief:
    """One eigendecomposition a shape gives the evidence and the posterior at every size."""
    strength, turn = np.linalg.eigh(shapes.mT @ information @ shapes)
    axes = shapes @ turn
    pull = (shift @ axes)[:, None, :]
    gain = _SIZES[:, None] * np.maximum(strength, 0)[:, None, :]
    variance = _SIZES[:, None] / (1 + gain)  # (shape, size, axis)
    evidence = np.sum(pull**2 * variance - np.log1p(gain), axis=2) / 2
    weight = softmax(evidence + _LOG_MASS)[:, :, None]
    means = (pull * variance) @ axes.mT
    mean = np.sum(weight * means, axis=(0, 1))
    within = (axes * np.sum(weight * variance, axis=1, keepdims=True)) @ axes.mT
    between = (weight * (means - mean)).mT @ (means - mean)
    return Belief(mean, np.sum(within + between, axis=0))
