"""Gaussian conditioning of each subject's scores on its visits.

A subject's residuals are ``r = X xi + noise``, with ``xi ~ N(0, diag(lambda))``, so their
covariance is ``Sigma = X diag(lambda) X' + diag(noise)``. Everything that the library needs of a
subject, to fit or to predict, follows from ``X' Sigma^-1 X``, ``X' Sigma^-1 r``, ``r' Sigma^-1 r``
and ``log det Sigma``.
"""

from typing import NamedTuple

import numpy as np

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.compiling import compiled


class Evidence(NamedTuple):
    """What each subject's visits say about its scores."""

    precision: Floats  # X' Sigma^-1 X, (subject, component, component)
    pull: Floats  # X' Sigma^-1 r, (subject, component)
    distance: Floats  # r' Sigma^-1 r, (subject,)
    log_determinant: Floats  # of Sigma, (subject,)

    def mean(self, eigenvalues: Floats) -> Floats:
        """``Lambda X' Sigma^-1 r``."""
        return self.pull * eigenvalues

    def covariance(self, eigenvalues: Floats) -> Floats:
        """``Lambda - Lambda X' Sigma^-1 X Lambda``."""
        covariance = self.precision * -np.outer(eigenvalues, eigenvalues)
        np.einsum("ijj->ij", covariance)[...] += eigenvalues
        return covariance

    def log_likelihood(self, counts: Ints) -> Floats:
        return -0.5 * (self.distance + self.log_determinant + counts * np.log(2 * np.pi))


def weigh(
    starts: Ints, functions: Floats, residual: Floats, eigenvalues: Floats, noise: Floats | float
) -> Evidence:
    """Subject ``i`` owns rows ``starts[i]:starts[i + 1]`` of ``functions`` (visit, component).

    ``noise`` is the noise variance: one for all, or one a visit.
    """
    variance = np.full(len(residual), noise, dtype=float)
    return Evidence(*_weigh(np.array(starts), functions, residual, np.array(eigenvalues), variance))


@compiled
def _weigh(
    starts: Ints, functions: Floats, residual: Floats, eigenvalues: Floats, noise: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    subjects, size = len(starts) - 1, len(eigenvalues)
    precision = np.empty((subjects, size, size))
    pull = np.zeros((subjects, size))
    distance = np.zeros(subjects)
    log_determinant = np.zeros(subjects)
    longest = size
    for i in range(subjects):
        longest = max(longest, starts[i + 1] - starts[i])
    x, r = np.empty((longest, size)), np.empty(longest)
    scaled, square = np.empty((size, size)), np.empty(size * size)
    for i in range(subjects):
        count = starts[i + 1] - starts[i]
        if count == 0:
            precision[i] = 0.0
            continue
        for j in range(count):
            visit = starts[i] + j
            weight = 1 / np.sqrt(noise[visit])
            log_determinant[i] += np.log(noise[visit])
            r[j] = weight * residual[visit]
            for k in range(size):
                x[j, k] = weight * functions[visit, k]
        if count > size:
            distance[i] = _condense(x, r, count, scaled)
            count = size
        for j in range(count):
            for k in range(size):
                scaled[j, k] = x[j, k] * eigenvalues[k]
        sigma = square[: count * count].reshape(count, count)
        np.dot(scaled[:count], x[:count].T, sigma)
        for j in range(count):
            sigma[j, j] += 1.0
        _cholesky(sigma)
        for j in range(count):
            row = x[j]
            for earlier in range(j):
                weight, above = sigma[j, earlier], x[earlier]
                r[j] -= weight * r[earlier]
                for k in range(size):
                    row[k] -= weight * above[k]
            weight = 1 / sigma[j, j]
            r[j] *= weight
            for k in range(size):
                row[k] *= weight
                pull[i, k] += row[k] * r[j]
            distance[i] += r[j] ** 2
            log_determinant[i] -= 2 * np.log(weight)
        _cross(x[:count], precision[i])
    return precision, pull, distance, log_determinant


@compiled
def _cross(x: Floats, out: Floats) -> None:
    np.dot(x.T, x, out)


@compiled
def _condense(x: Floats, r: Floats, count: int, gram: Floats) -> float:
    """Replace many visits by one row a component with the same ``x'x`` and ``x'r``.

    Returns the part of ``r'r`` that those rows leave out. This is what makes a dense subject cost
    by the size of the basis and not by the cube of its visits.
    """
    size = len(gram)
    _cross(x[:count], gram)
    moment, left = np.zeros(size), 0.0
    for j in range(count):
        left += r[j] ** 2
        for k in range(size):
            moment[k] += x[j, k] * r[j]
    for k in range(size):
        gram[k, k] *= 1 + 1e-13  # visits in a short window leave the matrix singular
    _cholesky(gram)
    for j in range(size):
        for k in range(j):
            moment[j] -= gram[j, k] * r[k]
        r[j] = moment[j] / gram[j, j] if gram[j, j] > 0 else 0.0
        left -= r[j] ** 2
        for k in range(size):
            x[j, k] = gram[k, j]
    return max(left, 0.0)


@compiled
def _cholesky(matrix: Floats) -> None:
    """The lower factor of a positive semi-definite matrix, in place."""
    for j in range(len(matrix)):
        row = matrix[j]
        pivot = row[j]
        for k in range(j):
            pivot -= row[k] * row[k]
        row[j] = np.sqrt(pivot) if pivot > 1e-15 * abs(row[j]) else 0.0
        inverse = 1 / row[j] if row[j] > 0 else 0.0
        for i in range(j + 1, len(matrix)):
            below = matrix[i]
            total = below[j]
            for k in range(j):
                total -= below[k] * row[k]
            below[j] = total * inverse
            row[i] = 0.0


def roots(covariances: Floats) -> Floats:
    """Factors ``F`` with ``F F' = covariance``, for a stack of matrices that may be singular."""
    variances, axes = np.linalg.eigh(covariances)
    return (axes * np.sqrt(np.maximum(variances, 0))[..., None, :]) @ axes.mT


@compiled
def project(owner: Ints, functions: Floats, mean: Floats, covariance: Floats) -> Floats:
    """Mean and variance, (2, row), of ``functions[j] @ xi`` for the subject that owns row ``j``."""
    out = np.zeros((2, len(owner)))
    for j in range(len(owner)):
        x, centre, spread = functions[j], mean[owner[j]], covariance[owner[j]]
        level, variance = 0.0, 0.0
        for a in range(len(x)):
            total, row = 0.0, spread[a]
            for b in range(len(x)):
                total += row[b] * x[b]
            level += centre[a] * x[a]
            variance += total * x[a]
        out[0, j], out[1, j] = level, max(variance, 0.0)
    return out
