"""Conditioning under Student-t noise, by expectation propagation.

Student-t noise is normal noise whose variance differs from visit to visit. Each visit is judged
against what the subject's other visits predict for it (its cavity), and is replaced by the normal
measurement (its site) that moves and narrows the curve as the whole mixture would. A visit that may
or may not be an outlier widens the curve, which no site can: that doubt is added at the end.
"""

from typing import NamedTuple

import numpy as np

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.compiling import compiled
from bayesfda.numerics.conditioning import Evidence, weigh

SWEEPS = 8
_DAMPING = 0.7
# The least share of its precision that a site keeps when its visit is in doubt. At one, doubt does
# not reach the other visits and the noise is underestimated; near zero, the sweeps oscillate.
_LOOSEST = 0.7
#: The share of values taken for slips, such as a misplaced decimal point, of any size. Without
#: them, one slip would have to be explained by making the tails heavy for every visit.
SLIPS = 0.0001
_NODES = 28
_WIDEST = 36.0  # log of the largest variance in the mixture, over the squared scale


class Mixture(NamedTuple):
    variances: Floats
    weights: Floats


def student(variance: float, df: float, slips: float = 0.0) -> Mixture:
    """Student-t noise of this variance, by the trapezoid rule on a stretched log variance."""
    width = 1.5 * np.sqrt(2 / df)
    steps = np.linspace(
        np.arcsinh(-np.log1p(4 * width) / width), np.arcsinh(_WIDEST / width), _NODES
    )
    log_ratio = width * np.sinh(steps)
    weights = np.exp(-df / 2 * (log_ratio + np.expm1(-log_ratio))) * np.cosh(steps)
    wide = np.cosh(steps) * np.clip(log_ratio / 4 - 1, 0, 1)
    weights = (1 - slips) * weights / weights.sum() + slips * wide / wide.sum()
    return Mixture(variance * (1 - 2 / df) * np.exp(log_ratio), weights)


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

    noise: Floats  # the site's variance
    pull: Floats  # the slope of the log density in the cavity's mean
    doubt: Floats  # a variance of the site's value that would add the spread which it leaves out
    log_density: Floats
    slope: Floats  # of the log density, in the log of the noise's variance


def tilt(error: Floats, variance: Floats, mixture: Mixture) -> Tilted:
    return Tilted(*_tilt(error, variance, mixture.variances, mixture.weights))


class Sites(NamedTuple):
    noise: Floats
    shift: Floats  # of each visit's value


class Settled(NamedTuple):
    evidence: Evidence
    sites: Sites  # for the next sweep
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
    sites: Sites | None = None,
    sweeps: int = SWEEPS,
) -> Settled:
    """Sweep from these ``sites`` or, without any, from the prior's view of each visit.

    The number of sweeps is fixed, so the result is continuous in the data.
    """
    if sites is None:
        variance = functions**2 @ eigenvalues
        tilted = tilt(residual, variance, mixture)
        sites = Sites(tilted.noise, tilted.pull * (variance + tilted.noise) - residual)
    for _ in range(sweeps):
        arrays = starts, functions, residual + sites.shift, eigenvalues, sites.noise
        evidence = weigh(*arrays)
        seen = cavities(*arrays, evidence)
        pull = seen.error / (seen.variance + sites.noise)
        seen = seen._replace(error=seen.error - sites.shift)
        tilted = tilt(seen.error, seen.variance, mixture)
        noise = sites.noise * (tilted.noise / sites.noise) ** _DAMPING
        pull += _DAMPING * (tilted.pull - pull)
        sites = Sites(noise, pull * (seen.variance + noise) - seen.error)
    return Settled(evidence, sites, seen, tilted)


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
def _tilt(error: Floats, variance: Floats, noises: Floats, weights: Floats) -> Floats:
    out = np.empty((5, len(error)))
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
        precision = first / total
        wanted = 1 - square * precision * max(second * total / first**2 - 1, 0.0)
        kept = max(wanted, _LOOSEST)
        out[0, j] = share / first + (1 / kept - 1) / precision
        out[1, j] = error[j] * precision
        out[2, j] = (kept - wanted) / (kept**2 * precision)
        out[3, j] = top + np.log(total) - 0.5 * np.log(2 * np.pi)
        out[4, j] = 0.5 * slope / total
    return out


@compiled
def _squares(starts: Ints, rows: Floats) -> Floats:
    out = np.zeros((len(starts) - 1, rows.shape[1], rows.shape[1]))
    for i in range(len(out)):
        if starts[i + 1] > starts[i]:
            own = rows[starts[i] : starts[i + 1]]
            np.dot(own.T, own, out[i])
    return out
