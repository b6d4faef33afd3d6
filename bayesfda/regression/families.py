"""An outcome's distribution, given the mean and the variance of its linear predictor."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from bayesfda.numerics.arrays import Floats

FAMILIES = ("normal", "binary")
LOGISTIC_VARIANCE = np.pi**2 / 3
_TINY = 1e-300


class Score(NamedTuple):
    """One term of Fisher scoring, for a quantity ``by_mean * mean + by_variance * variance``.

    Each subject adds ``residual * d`` to the gradient and ``d d'`` to the information, where ``d``
    is that quantity's derivative by the parameters.
    """

    residual: Floats
    by_mean: Floats
    by_variance: Floats


def normal_scores(outcome: Floats, mean: Floats, variance: Floats, slack: Floats) -> list[Score]:
    """Of ``N(mean, variance)``.

    ``slack`` is the estimated mean's own variance. Adding it to the squared residual undoes the
    bias toward small variances, as restricted likelihood does.
    """
    precision, zero = 1 / variance, np.zeros_like(mean)
    residual, root = outcome - mean, np.sqrt(precision)
    surprise = ((residual**2 + slack) * precision - 1) / np.sqrt(2)
    return [Score(residual * root, root, zero), Score(surprise, zero, precision / np.sqrt(2))]


def binary_scores(outcome: Floats, mean: Floats, variance: Floats) -> list[Score]:
    """Of a Bernoulli outcome whose log odds are ``N(mean, variance)``."""
    scales, weights = _logistic_mixture()
    sds = np.sqrt(scales**2 + variance[:, None])
    z = mean[:, None] / sds
    density = np.exp(-(z**2) / 2) / (np.sqrt(2 * np.pi) * sds)
    # The rarer side is computed directly, as one minus the other would round to zero.
    rare = np.maximum(ndtr(-np.abs(z)) @ weights, _TINY)
    residual = np.where(mean > 0, outcome - 1 + rare, outcome - rare)
    sd = np.sqrt(rare * (1 - rare))
    return [Score(residual / sd, density @ weights / sd, (density * z / sds) @ weights / (-2 * sd))]


def probability(mean: Floats, variance: Floats) -> Floats:
    """The mean of ``expit(x)`` for ``x ~ N(mean, variance)``."""
    terms = zip(*_logistic_mixture(), strict=True)
    total = sum(weight * ndtr(mean / np.sqrt(scale**2 + variance)) for scale, weight in terms)
    return np.minimum(total, 1.0)


@cache
def _logistic_mixture() -> tuple[Floats, Floats]:
    """Scales and weights with ``expit(x) = sum(weight * ndtr(x / scale))``, to about 1e-7.

    A normal distribution function averages over a normal in closed form, whatever its variance,
    where quadrature would need more nodes as the variance grows.
    """
    scales, x = np.geomspace(0.7, 5, 10), np.linspace(-25, 0, 251)
    spread = np.sqrt(expit(x))
    weights = np.linalg.lstsq(ndtr(x[:, None] / scales) / spread[:, None], expit(x) / spread)[0]
    return scales, weights / weights.sum()
