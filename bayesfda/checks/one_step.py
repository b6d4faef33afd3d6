"""Each visit as a posterior predicts it: from the subject's earlier visits, and from all others.

A replicate of a visit is drawn given the earlier visits that were in fact seen. Replicating whole
subjects would blame the model for dropout, which removes those with unusual values. Given a draw
of the population, and under Student-t noise of each visit's precision, the standardised errors of
these forecasts are independent standard normals if the model is right.
"""

from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtr, stdtr

from bayesfda.bayes.conditional import Conditional, held_out_density
from bayesfda.bayes.subject_draws import NOISE, SubjectDraws
from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.compiling import compiled


class Steps(NamedTuple):
    time: Floats
    value: Floats
    error: Floats  # (visit, draw): the value less its forecast, in the forecast's sds
    sd: Floats  # (visit, draw)
    #: The chance of a lower value given every other visit of the study: LOO-PIT.
    pit: Floats


class Stepper:
    def __init__(self, subjects: SubjectDraws) -> None:
        self.subjects, self.populations = subjects, subjects.populations
        self.density = held_out_density(self.populations)

    def __call__(self, subject: int) -> Steps:
        subjects, basis = self.subjects, self.populations.basis
        rows, rng = subjects.rows(subject), subjects.rng(subject, NOISE)
        time, value = subjects.visits.time[rows], subjects.visits.value[rows]
        # Visits at one time are stored by value, and that order would give the value away.
        order = np.lexsort((rng.random(len(time)), time))
        found, value = subjects.conditional(subject, held_out=True), value[order]
        residual = value[:, None] - basis.matrix(time) @ subjects.level(subject)
        loadings, noise = self.populations.loadings, np.ascontiguousarray(found.noise[order])
        error, sd = _filter(*basis.rows(time), loadings, residual, noise)
        return Steps(time, value, error, sd, self._pit(found, rng)[order])

    def _pit(self, found: Conditional, rng: np.random.Generator) -> Floats:
        df, scale = self.populations.noise_df, self.populations.noise_scale
        if df is None:
            below = ndtr(found.error / np.sqrt(found.variance + scale**2))
        else:
            curve = np.sqrt(found.variance) * rng.standard_normal(found.error.shape)
            below = stdtr(df, (found.error - curve) / scale)
        density = self.density(found)
        weights = np.full(density.shape, 1 / density.shape[1])
        # Where no draw differs from another, as under a fixed population, there is none to smooth.
        if (varies := np.ptp(density, axis=1) > 1e-6).any():
            with np.errstate(all="ignore"):
                weights[varies] = np.exp(array_stats.psislw(density[varies])[0])
        return np.sum(weights * below, axis=1)


@compiled
def _filter(
    first: Ints, values: Floats, loadings: Floats, residual: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """Kalman's filter for standardised scores, which do not change from one visit to the next."""
    (visits, draws), rank = residual.shape, loadings.shape[2]
    error, sd = np.empty((visits, draws)), np.empty((visits, draws))
    mean, seen, gain, spread = np.empty(rank), np.empty(rank), np.empty(rank), np.eye(rank)
    for draw in range(draws):
        own = loadings[draw % len(loadings)]
        mean[:], spread[:] = 0.0, 0.0
        for k in range(rank):
            spread[k, k] = 1.0
        for j in range(visits):
            seen[:] = 0.0
            for spline in range(4):
                for k in range(rank):
                    seen[k] += values[j, spline] * own[first[j] + spline, k]
            miss, variance = residual[j, draw], noise[j, draw]
            for k in range(rank):
                total = 0.0
                for other in range(rank):
                    total += spread[k, other] * seen[other]
                gain[k] = total
                miss -= seen[k] * mean[k]
                variance += seen[k] * total
            for k in range(rank):
                step = gain[k] / variance
                mean[k] += step * miss
                for other in range(rank):
                    spread[k, other] -= step * gain[other]
            sd[j, draw] = np.sqrt(variance)
            error[j, draw] = miss / sd[j, draw]
    return error, sd
