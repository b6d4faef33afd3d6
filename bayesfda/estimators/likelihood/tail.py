"""The part of the covariance that the loadings leave: a Matern process whose size may drift.

Its spectrum is ``(knee^2 + frequency^2)^(-power / 2)``, from Brownian motion (power 2) to very
smooth. The five parameters are the logs of its variance, of the power's excess and of the knee,
then a tilt and a bow of its log standard deviation over time.
"""

import numpy as np

from bayesfda.estimators.likelihood.basis import Modes
from bayesfda.numerics.arrays import Floats

SIZE = 5
# A flatter spectrum than these allow would pass for noise, and take over whatever the noise's own
# model misses. The knee's limit is a share of the number of modes.
_LEAST_POWER, _LAST_KNEE = 1.5, 0.25
_MOST_EXCESS = 12.0  # a steeper tail has too low a rank to be searched when the noise is tiny
#: A normal prior on the shape. The variance, first, has its own.
CENTRE = np.array([0.0, np.log(1.5), 0.0, 0.0, 0.0])
PRECISION = np.array([0.0, 0.9**-2, 1.0, 0.2**-2, 0.1**-2])


def tail_covariance(modes: Modes, parameters: Floats) -> Floats:
    """(parameter, mode, mode): the covariance's derivatives. The first is the covariance itself."""
    variance, (excess, knee), (excess_slope, knee_slope) = _natural(modes, parameters)
    power, spread = _LEAST_POWER + excess, knee**2 + modes.frequencies**2
    log_spread = np.log(spread / spread[0])
    share = np.exp(-power / 2 * log_spread)
    share /= share.sum()
    slopes = np.array([0 * share, -excess_slope / 2 * log_spread, knee * knee_slope / spread])
    slopes[2] *= -power
    slopes -= (slopes @ share)[:, None]
    slopes[0] = 1
    stationary = (modes.waves * (2 * variance * share * slopes)[:, None, :]) @ modes.waves.T

    shapes = _legendre(modes.nodes)
    size = np.exp(parameters[3:] @ shapes)
    size /= np.sqrt(modes.weights @ size**2)
    shapes -= (shapes @ (modes.weights * size**2))[:, None]
    weighted = modes.values.T * (modes.weights * size)
    scaling = weighted @ modes.values
    drift = (weighted * shapes[:, None, :]) @ modes.values @ (stationary[0] @ scaling)
    return np.concatenate([scaling @ stationary @ scaling, drift + drift.mT])


def finer_variance(modes: Modes, parameters: Floats) -> float:
    """The tail's variance at frequencies that the splines cannot follow."""
    variance, (excess, knee), _ = _natural(modes, parameters)
    power, highest = _LEAST_POWER + excess, modes.size - 2.0
    resolved = np.sum((knee**2 + modes.frequencies**2) ** (-power / 2)) / 4
    # The fitted power law is trusted for one octave past the splines' reach.
    beyond = np.linspace(highest, 2 * highest, 30)
    rest = np.trapezoid((knee**2 + beyond**2) ** (-power / 2), beyond)
    return float(variance * rest / resolved)


def _natural(modes: Modes, parameters: Floats) -> tuple[float, Floats, Floats]:
    """The variance; the excess and the knee, which level off at their limits; and their slopes."""
    free = np.exp(parameters[1:3])
    room = 1 / (1 + (free / (_MOST_EXCESS, _LAST_KNEE * modes.size)) ** 2)
    return np.exp(parameters[0]), free * room**0.5, free * room**1.5


def _legendre(time: Floats) -> Floats:
    x = 2 * time - 1
    return np.array([np.sqrt(3) * x, np.sqrt(5) * (3 * x**2 - 1) / 2])
