"""One subject's scores, drawn once for each draw of the population.

Given a population, standardised scores are ``N(P^-1 F' W r, P^-1)`` with ``P = I + F' W F``, for
the loadings ``F`` at the visits and the noise precisions ``W``. Under Student-t noise, Gibbs steps
alternate between the scores and the precisions, and each draw continues from an earlier one.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayesfda.bayes.lanes import LANES, aligned, cholesky, set_dot, solve_lower, solve_upper
from bayesfda.bayes.populations import Populations
from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.compiling import compiled
from bayesfda.numerics.heavy_tails import student

_GIBBS_SWEEPS = 3
_WARM_UP_SWEEPS = 30


class Conditional(NamedTuple):
    """The last dimension is the draw."""

    scores: Floats  # (component, draw)
    deviation: Floats  # (spline, draw): the curve less its mean
    log_density: Floats  # of the visits, under normal noise of the variances below
    noise: Floats  # (visit, draw)
    #: (visit, draw), if asked for: each residual from what the other visits predict, and the
    #: variance of that prediction without the noise.
    error: Floats
    variance: Floats


def condition(
    populations: Populations,
    time: Floats,
    residual: Floats,
    rng: np.random.Generator,
    *,
    held_out: bool = False,
    precision: Floats | None = None,
) -> Conditional:
    """``residual`` is (visit, draw). A given ``precision`` a visit takes the Gibbs steps' place."""
    count, rank, visits = populations.count, populations.rank, len(time)
    padded = -(-count // LANES) * LANES

    def spread(array: Floats) -> Floats:
        return np.take(array, np.arange(padded) % array.shape[-1], axis=-1)

    rows, scale = populations.basis.rows(time), spread(populations.noise_scale)
    residual, df = spread(residual), populations.noise_df
    state = np.ones((visits, LANES)) * (1 if precision is None else precision[:, None])
    gibbs = df is not None and precision is None
    df = spread(np.ones(1) if df is None else df)

    def run(sweeps: int, draws: int) -> tuple[Floats, ...]:
        normals = rng.standard_normal((sweeps, rank, draws))
        gammas = rng.standard_gamma((df[:draws] + 1) / 2, (sweeps - 1, visits, draws))
        arrays = populations.lanes, residual, scale, df, normals, gammas, state
        return _draw(*rows, *arrays, held_out)

    if gibbs:
        state *= rng.standard_gamma(df[:LANES] / 2, state.shape) * 2 / df[:LANES]
        run(_WARM_UP_SWEEPS, LANES)
    scores, *rest = (x[..., :count] for x in run(1 + _GIBBS_SWEEPS * gibbs, padded))
    return Conditional(scores * np.sqrt(populations.eigenvalues.T), *rest)


def held_out_density(populations: Populations) -> Callable[[Conditional], Floats]:
    """The log density (visit, draw) of each visit given the subject's others."""
    if populations.noise_df is None:
        return lambda found: log_normal(found.error, found.variance + populations.noise_variance)
    mixture = cache(student)
    pairs = zip(populations.noise_variance, populations.noise_df, strict=True)
    variances, weights = np.array([mixture(*pair) for pair in pairs]).transpose(1, 2, 0)[:, :, None]
    return lambda found: logsumexp(
        log_normal(found.error, found.variance + variances) + np.log(weights + 1e-300), axis=0
    )


def log_normal(error: Floats, variance: Floats) -> Floats:
    return -0.5 * (error**2 / variance + np.log(2 * np.pi * variance))


@compiled
def _draw(
    first: Ints,
    values: Floats,
    loadings: Floats,
    residual: Floats,
    scale: Floats,
    df: Floats,
    normals: Floats,
    gammas: Floats,
    state: Floats,
    held_out: bool,
) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
    (sweeps, rank, draws), visits, splines = normals.shape, len(first), loadings.shape[1]
    scores, deviation = np.empty((rank, draws)), np.empty((splines, draws))
    log_density, noise = np.empty(draws), np.empty((visits, draws))
    error, variance = np.empty((visits * held_out, draws)), np.empty((visits * held_out, draws))
    seen = aligned(visits * rank).reshape(visits, rank, LANES)
    scaled = aligned(visits * rank).reshape(visits, rank, LANES)
    matrix = aligned(rank * rank).reshape(rank, rank, LANES)
    white, root, spare = aligned(visits), aligned(visits), aligned(4)
    pull, z, reach = aligned(rank), aligned(rank), aligned(rank)
    total, fitted, leverage, square = spare[0], spare[1], spare[2], spare[3]
    for start in range(0, draws, LANES):
        own = loadings[start // LANES % len(loadings)]
        for j in range(visits):
            for k in range(rank):
                set_dot(seen[j, k], values[j], own[first[j] : first[j] + 4, k])
        for sweep in range(sweeps):
            for j in range(visits):
                if sweep > 0:
                    set_dot(fitted, seen[j], z)
                    for lane in range(LANES):
                        at = start + lane
                        miss = (residual[j, at] - fitted[lane]) / scale[at]
                        state[j, lane] = 2 * gammas[sweep - 1, j, at] / (df[at] + miss**2)
                for lane in range(LANES):
                    root[j, lane] = np.sqrt(state[j, lane]) / scale[start + lane]
                    white[j, lane] = root[j, lane] * residual[j, start + lane]
                for k in range(rank):
                    set_dot(scaled[j, k], root[j : j + 1], seen[j, k : k + 1])
            for k in range(rank):
                set_dot(pull[k], scaled[:, k], white)
                for other in range(k + 1):
                    set_dot(matrix[k, other], scaled[:, k], scaled[:, other])
                for lane in range(LANES):
                    matrix[k, k, lane] += 1.0
            total[:] = 0.0
            cholesky(matrix, rank, total)
            solve_lower(matrix, pull, 0, rank)
            for k in range(rank):
                for lane in range(LANES):
                    z[k, lane] = pull[k, lane] + normals[sweep, k, start + lane]
            solve_upper(matrix, z, rank)
        for j in range(visits):
            for lane in range(LANES):
                noise[j, start + lane] = 1 / root[j, lane] ** 2
                total[lane] += white[j, lane] ** 2 + np.log(2 * np.pi * noise[j, start + lane])
            if held_out:
                for k in range(rank):
                    for lane in range(LANES):
                        reach[k, lane] = scaled[j, k, lane]
                solve_lower(matrix, reach, 0, rank)
                set_dot(fitted, reach, pull)
                set_dot(leverage, reach, reach)
                for lane in range(LANES):
                    free = max(1 - leverage[lane], 1e-12)
                    error[j, start + lane] = (white[j, lane] - fitted[lane]) / root[j, lane] / free
                    variance[j, start + lane] = noise[j, start + lane] * leverage[lane] / free
        set_dot(square, pull, pull)
        for lane in range(LANES):
            log_density[start + lane] = 0.5 * (square[lane] - total[lane])
        for k in range(rank):
            for lane in range(LANES):
                scores[k, start + lane] = z[k, lane]
        for spline in range(splines):
            set_dot(deviation[spline, start : start + LANES], own[spline], z)
    return scores, deviation, log_density, noise, error, variance
