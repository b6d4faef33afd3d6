"""Conditioning under Student-t noise, by expectation propagation.

Student-t noise is normal noise whose variance differs from visit to visit. Each visit is judged
against what the subject's other visits predict for it (its cavity), and is given the one variance
that moves the curve as the whole mixture would. Doubt about whether it is an outlier is then added
to the spread of the scores.
"""

from typing import NamedTuple

import numpy as np

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.compiling import compiled
from bayesfda.numerics.conditioning import Evidence, weigh

SWEEPS = 8
_DAMPING = 0.7
_NODES = 18
_WIDEST = 36.0  # log of the largest variance in the mixture, over the squared scale


class Mixture(NamedTuple):
    variances: Floats
    weights: Floats


def student(variance: float, df: float) -> Mixture:
    """Student-t noise of this variance, by the trapezoid rule on a stretched log variance."""
    width = 1.5 * np.sqrt(2 / df)
    steps = np.linspace(
        np.arcsinh(-np.log1p(4 * width) / width), np.arcsinh(_WIDEST / width), _NODES
    )
    log_ratio = width * np.sinh(steps)
    weights = np.exp(-df / 2 * (log_ratio + np.expm1(-log_ratio))) * np.cosh(steps)
    return Mixture(variance * (1 - 2 / df) * np.exp(log_ratio), weights / weights.sum())


def variance_at(new_df: float, variance: float, df: float) -> float:
    """The variance that fits the same data when ``df`` changes.

    It holds ``scale * (df + 1) / df``, whose estimate is uncorrelated with that of ``df``.
    """
    before, after = ((1 - 2 / v) * (1 + 1 / v) ** 2 for v in (df, new_df))
    return variance * before / after


class Cavities(NamedTuple):
    """Each visit as the subject's other visits see it."""

    error: Floats  # its residual from their prediction
    variance: Floats  # of that prediction, noise aside
    reach: Floats  # X' Sigma^-1 e_j, (visit, component): its hold on the pull


def cavities(
    starts: Ints,
    functions: Floats,
    residual: Floats,
    eigenvalues: Floats,
    noise: Floats,
    evidence: Evidence,
) -> Cavities:
    arrays = functions, residual, np.array(eigenvalues), noise, evidence.precision, evidence.pull
    return Cavities(*_cavities(starts, *arrays))


class Tilted(NamedTuple):
    """Each visit's cavity times the noise mixture."""

    noise: Floats  # the normal noise variance that gives the same mean
    doubt: Floats  # a variance of the value that would add the spread which this noise leaves out
    log_density: Floats
    slope: Floats  # of the log density, in the log of the noise's variance


def tilt(error: Floats, variance: Floats, mixture: Mixture) -> Tilted:
    return Tilted(*_tilt(error, variance, mixture.variances, mixture.weights))


class Settled(NamedTuple):
    evidence: Evidence  # under normal noise of the variances below
    noise: Floats
    cavities: Cavities
    tilted: Tilted

    def widened(self, starts: Ints) -> Evidence:
        """The evidence, less the precision that is lost to doubt about each visit."""
        reach = self.cavities.reach * np.sqrt(self.tilted.doubt)[:, None]
        return self.evidence._replace(precision=self.evidence.precision - _squares(starts, reach))


def settle(
    starts: Ints,
    functions: Floats,
    residual: Floats,
    eigenvalues: Floats,
    mixture: Mixture,
    noise: Floats | None = None,
    sweeps: int = SWEEPS,
) -> Settled:
    """Sweep from the visits' ``noise`` variances or, without any, from the prior's view of them.

    The number of sweeps is fixed, so the result is continuous in the data.
    """
    target = tilt(residual, functions**2 @ eigenvalues, mixture).noise if noise is None else noise
    for _ in range(sweeps):
        noise = target
        evidence = weigh(starts, functions, residual, eigenvalues, noise)
        seen = cavities(starts, functions, residual, eigenvalues, noise, evidence)
        tilted = tilt(seen.error, seen.variance, mixture)
        target = noise * (tilted.noise / noise) ** _DAMPING
    return Settled(evidence, target, seen, tilted)


@compiled
def _cavities(
    starts: Ints,
    functions: Floats,
    residual: Floats,
    eigenvalues: Floats,
    noise: Floats,
    precision: Floats,
    pull: Floats,
) -> tuple[Floats, Floats, Floats]:
    error, variance = np.empty(len(residual)), np.empty(len(residual))
    loaded, reach = functions * eigenvalues, np.empty_like(functions)
    for i in range(len(starts) - 1):
        start, stop = starts[i], starts[i + 1]
        if stop > start:
            np.dot(loaded[start:stop], precision[i], reach[start:stop])
        for j in range(start, stop):
            fitted, leverage, weight = 0.0, 0.0, 1 / noise[j]
            for k in range(len(eigenvalues)):
                reach[j, k] = (functions[j, k] - reach[j, k]) * weight
                fitted += loaded[j, k] * pull[i, k]
                leverage += loaded[j, k] * reach[j, k]
            leverage = min(max(leverage, 0.0), 1 - 1e-12)
            error[j] = (residual[j] - fitted) / (1 - leverage)
            variance[j] = noise[j] * leverage / (1 - leverage)
    return error, variance, reach


@compiled
def _tilt(
    error: Floats, variance: Floats, noises: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    out = np.empty((4, len(error)))
    log_weights = np.log(weights + 1e-300)
    inverse, exponent = np.empty(len(noises)), np.empty(len(noises))
    for j in range(len(error)):
        square, top = error[j] ** 2, -np.inf
        for k in range(len(noises)):
            inverse[k] = 1 / (variance[j] + noises[k])
            exponent[k] = log_weights[k] - 0.5 * square * inverse[k]
            top = max(top, exponent[k])
        total = first = second = share = slope = 0.0
        for k in range(len(noises)):
            if exponent[k] > top - 40:
                chance = np.exp(exponent[k] - top) * np.sqrt(inverse[k])
                total += chance
                first += chance * inverse[k]
                second += chance * inverse[k] ** 2
                share += chance * inverse[k] * noises[k]
                slope += chance * inverse[k] * noises[k] * (square * inverse[k] - 1)
        out[0, j] = share / first
        out[1, j] = square * max(second * total / first**2 - 1, 0.0)
        out[2, j] = top + np.log(total) - 0.5 * np.log(2 * np.pi)
        out[3, j] = 0.5 * slope / total
    return out[0], out[1], out[2], out[3]


@compiled
def _squares(starts: Ints, rows: Floats) -> Floats:
    out = np.zeros((len(starts) - 1, rows.shape[1], rows.shape[1]))
    for i in range(len(out)):
        if starts[i + 1] > starts[i]:
            own = rows[starts[i] : starts[i + 1]]
            np.dot(own.T, own, out[i])
    return out
