"""The likelihood of a study with every subject's scores integrated out, and its gradient.

A subject's values are ``N(X mean' x, X C X' + diag(noise))``, for the basis ``X`` at its visits and
its covariates ``x``. With ``u = X' Sigma^-1 r`` the gradient in ``C`` is
``(u u' - X' Sigma^-1 X) / 2``, in the mean ``x u'``, and in a visit's noise variance
``((Sigma^-1 r)^2 - Sigma^-1) / 2`` on the diagonal.
"""

import numpy as np

from bayesfda.bayes.lanes import (
    LANES,
    add_dot,
    aligned,
    cholesky,
    set_dot,
    solve_lower,
    subtract_dot,
)
from bayesfda.bayes.panel import OUTCOME
from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.compiling import compiled

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(31)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


@compiled
def log_likelihood(
    mean: Floats,
    covariance: Floats,
    noise: Floats,
    starts: Ints,
    functions: Floats,
    values: Floats,
    places: Ints,
    design: Floats,
    weights: Floats,
    binary: bool,
) -> tuple[float, Floats, Floats, Floats]:
    """Without its constant, then its gradients in mean (term, function), covariance and noise."""
    terms, size, most = len(mean), len(covariance), starts[1]
    by_mean = aligned(terms * size).reshape(terms, size, LANES)
    by_covariance = aligned(size * size).reshape(size, size, LANES)
    by_noise, total = np.zeros(len(noise)), 0.0
    x = aligned(most * size).reshape(most, size, LANES)
    work = aligned(most * size).reshape(most, size, LANES)
    sigma = aligned(most * most).reshape(most, most, LANES)
    inverse = aligned(most * most).reshape(most, most, LANES)
    level, pull, residual, spare = aligned(size), aligned(size), aligned(most), aligned(5)
    log_determinant, back, leverage, root, hold = spare[0], spare[1], spare[2], spare[3], spare[4:]
    for group in range(len(design)):
        first, count = starts[group], starts[group + 1] - starts[group]
        last = count - 1
        for p in range(size):
            set_dot(level[p], mean[:, p], design[group])
        for a in range(count):
            for p in range(size):
                for lane in range(LANES):
                    x[a, p, lane] = functions[first + a, p, lane]
            for p in range(size):
                set_dot(work[a, p], covariance[p], x[a])
            for b in range(a + 1):
                set_dot(sigma[a, b], work[a], x[b])
            for lane in range(LANES):
                sigma[a, a, lane] += noise[places[first + a, lane]]
                hidden = binary and places[first + a, lane] == OUTCOME
                residual[a, lane] = 0.0 if hidden else values[first + a, lane]
            subtract_dot(residual[a], level, x[a])
        cholesky(sigma, count, log_determinant)
        solve_lower(sigma, residual, 0, count)
        # A subject's weight multiplies the terms that hold no residual.
        for lane in range(LANES):
            total -= 0.5 * weights[group, lane] * log_determinant[lane]
            log_determinant[lane], root[lane] = 0.0, np.sqrt(weights[group, lane])
        for a in range(count):
            for b in range(a, count):
                for lane in range(LANES):
                    inverse[a, b, lane] = root[lane] * (a == b)
            solve_lower(sigma, inverse[a], a, count)
            for lane in range(LANES):
                total -= 0.5 * residual[a, lane] ** 2
                residual[a, lane] /= root[lane]
            for p in range(size):
                set_dot(work[a, p], inverse[: a + 1, a], x[: a + 1, p])
        for lane in range(LANES if binary else 0):
            hold[0, lane] = 1.0
            if places[first + last, lane] == OUTCOME:
                z, sd = residual[last, lane], 1 / sigma[last, last, lane]
                log_chance, residual[last, lane], hold[0, lane] = _logistic(
                    values[first + last, lane], -z * sd, sd
                )
                total += log_chance + 0.5 * z**2 + np.log(sd)
        for p in range(size):
            set_dot(pull[p], work[:count, p], residual[:count])
            if binary:
                set_dot(work[last, p], hold, work[last, p : p + 1])
            for term in range(terms):
                add_dot(by_mean[term, p], design[group, term : term + 1], pull[p : p + 1])
            for q in range(p + 1):
                add_dot(by_covariance[p, q], pull[p : p + 1], pull[q : q + 1])
                subtract_dot(by_covariance[p, q], work[:count, p], work[:count, q])
        for a in range(count):
            set_dot(back, inverse[a, a:count], residual[a:count])
            if binary:
                set_dot(inverse[a, last], hold, inverse[a, last:count])
            set_dot(leverage, inverse[a, a:count], inverse[a, a:count])
            for lane in range(LANES):
                by_noise[places[first + a, lane]] += 0.5 * (back[lane] ** 2 - leverage[lane])
    of_mean, of_covariance = np.zeros((terms, size)), np.zeros((size, size))
    for p in range(size):
        for term in range(terms):
            for lane in range(LANES):
                of_mean[term, p] += by_mean[term, p, lane]
        for q in range(p + 1):
            summed = 0.0
            for lane in range(LANES):
                summed += by_covariance[p, q, lane]
            of_covariance[p, q] = of_covariance[q, p] = summed / 2
    return total, of_mean, of_covariance, by_noise


@compiled
def _logistic(outcome: float, mean: float, sd: float) -> tuple[float, float, float]:
    """The log chance of an outcome whose log odds are ``N(mean, sd^2)``, by Gauss-Hermite.

    Also the standardised residual, and the root of the weight, that give a normal row the same
    derivatives in ``mean`` and ``sd``.
    """
    sign, chance, by_mean, by_sd = 2 * outcome - 1, 1e-300, 0.0, 0.0
    for k in range(len(_NODES)):
        at = 1 / (1 + np.exp(-sign * (mean + sd * _NODES[k])))
        slope = _WEIGHTS[k] * sign * at * (1 - at)
        chance += _WEIGHTS[k] * at
        by_mean += slope
        by_sd += slope * _NODES[k]
    residual = sd * by_mean / chance
    return np.log(chance), residual, np.sqrt(max(residual**2 - sd * by_sd / chance, 0.0))
