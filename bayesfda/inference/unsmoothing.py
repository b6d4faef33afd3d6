"""A kernel fit's covariance with the smoothing bias taken out, and its sampling error.

An eigenvalue integrates the covariance twice, so it needs no smoothing and only loses by it. The
loss is ``sigma_K^2 h^2 integral(phi'' phi)`` of the eigenvalue to first order, and at the usual
bandwidths that is too large for the first order to do. So the raw products' residuals from the
fitted covariance are regressed on splines finer than the bandwidth, and that surface is added.

The result is a sum over subjects of U-statistics of their visits. The spread of those terms
estimates the variance of the theory paper's Theorem 5, with all its fourth moments, and without
assuming even times or equal numbers of visits.
"""

from functools import cache

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh

from bayesfda.estimators.kernel.binning import Bins
from bayesfda.estimators.kernel.grids import FINE, grid_of
from bayesfda.estimators.kernel.smoothers import Smoother
from bayesfda.estimators.kernel.study import subject_weights
from bayesfda.fitting import Fit
from bayesfda.inference.errors import Errors, sampled
from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.compiling import compiled
from bayesfda.numerics.splines import Splines
from bayesfda.process import signs
from bayesfda.subjects import block_of


def unsmoothed(fit: Fit) -> Errors:
    process, basis = fit.process.positive, fit.process.basis
    assert fit.bandwidth is not None
    reach = fit.bandwidth[1] * Smoother(fit.settings.kernel).reach / basis.length
    size = int(np.clip(6.01 + 1 / reach, 8, 18))
    waves = _waves(size) / np.sqrt(basis.length)
    loadings = process.eigenfunctions * np.sqrt(process.eigenvalues)
    pairs = _symmetric(size)

    weight = subject_weights(fit.visits.counts, fit.method)[1]
    normal, moment = _normal_equations(fit, waves, loadings, weight)
    terms, product_variance = _terms(fit, waves, weight)
    # The bias along two waves is hardly more than the product of their sds. As a prior, that
    # bounds the correction where no subject spans two times, and widens the error there.
    variance = np.sum((waves.T @ basis.gram @ loadings) ** 2, axis=1)
    variance += process.eigenvalues.sum() / np.arange(1, size + 1) ** 2
    prior = np.outer(variance, variance)[np.triu_indices(size)]
    ridge = 2 * product_variance / prior
    factor = cho_factor(pairs.T @ normal @ pairs + np.diag(ridge))
    inverse = cho_solve(factor, np.eye(len(ridge)))
    correction = (pairs @ (inverse @ (moment @ pairs))).reshape(size, size)
    spread = np.linalg.cholesky(_inflated(terms.T @ terms + np.diag(ridge**2 * prior)))

    values, functions = _decompose(basis, waves, correction, process.eigenfunctions, loadings)
    onto = functions.T @ basis.gram @ waves
    directions = onto @ (pairs @ inverse @ spread).T.reshape(-1, size, size) @ onto.T
    influence = terms @ np.linalg.inv(spread).T
    # What the fit holds beyond the waves has not been checked, and may all be error.
    within = onto @ onto.T
    beyond = np.diag(values) - (within * values) @ within
    return Errors(basis, functions, values, np.concatenate([directions, [beyond]]), influence)


def _inflated(matrix: Floats) -> Floats:
    """Fewer subjects than unknowns leave the matrix singular to rounding."""
    return matrix + 1e-10 * np.diag(np.diag(matrix))


@cache
def _waves(size: int) -> Floats:
    """(spline, wave): the cubic splines on even knots, orthonormal on [0, 1], smoothest first."""
    splines, grid = Splines(0, 1, np.linspace(0, 1, size - 2)), grid_of(FINE)
    time, weights = splines.quadrature()
    slopes = splines.matrix(time, 1)
    axes = eigh((slopes.T * weights) @ slopes, splines.gram)[1]
    return grid.to_splines @ splines.evaluate(axes, grid.share)


@cache
def _symmetric(size: int) -> Floats:
    """(size * size, pair): an orthonormal basis of the symmetric matrices."""
    first, second = np.triu_indices(size)
    units = np.zeros((size, size, len(first)))
    entries = np.where(first == second, 1, 0.5**0.5)
    units[first, second, range(len(first))] = units[second, first, range(len(first))] = entries
    return units.reshape(size * size, -1)


def _normal_equations(
    fit: Fit, waves: Floats, loadings: Floats, weight: Floats
) -> tuple[Floats, Floats]:
    """Of the residual products on the products of waves, over all pairs of distinct visits."""
    process, visits, basis = fit.process, fit.visits, fit.process.basis
    cells = 150 if visits.n_subjects <= 10_000 else 400
    bins = Bins.of(visits.starts, (visits.time - basis.start) / basis.length, cells)
    nodes = basis.start + basis.length * bins.nodes
    mean, at, fitted = (basis.evaluate(x, nodes) for x in (process.mean, waves, loadings))
    design = process.covariates.design(visits)
    mass, products = bins.pair_sums(np.array(visits.value), design, mean, weight)[0]
    size = at.shape[1]
    squares = (at[:, :, None] * at[:, None, :]).reshape(len(at), -1)
    normal = (squares.T @ mass @ squares).reshape((size,) * 4).swapaxes(1, 2)
    moment = at.T @ (products - mass * (fitted @ fitted.T)) @ at
    return normal.reshape(size * size, -1), moment.ravel()


def _terms(fit: Fit, waves: Floats, weight: Floats) -> tuple[Floats, float]:
    """Subjects' own parts of the moment's error, and the variance of one raw product."""
    process, visits = fit.process.positive, fit.visits
    chosen, stands_for = sampled(visits)
    block = block_of(process, visits, process.covariates.design(visits), chosen)
    at = process.basis.evaluate(waves, visits.time[block.rows])
    loadings = block.functions * np.sqrt(process.eigenvalues)
    terms = _pair_terms(block.starts, at, loadings, block.residual)
    terms *= np.sqrt(stands_for) * weight[chosen, None]
    terms -= terms.mean(axis=0)
    variance = max(float(np.mean(block.residual**2)), process.noise_variance) ** 2
    return terms, variance


@compiled
def _pair_terms(starts: Ints, waves: Floats, loadings: Floats, residual: Floats) -> Floats:
    """Sums over ``j != l`` of ``(r_j r_l - C_jl) b_j b_l'``, as all pairs less ``j == l``.

    Each is given by its coordinates on :func:`_symmetric`.
    """
    size, rank = waves.shape[1], loadings.shape[1]
    out = np.empty((len(starts) - 1, size * (size + 1) // 2))
    # Every part is a signed outer product of a row with itself, so one matrix product adds them.
    rows = np.empty((rank + 1 + np.diff(starts).max(), size))
    signed, square = np.empty_like(rows), np.empty((size, size))
    for i in range(len(out)):
        rows[: rank + 1] = 0.0
        used = rank + 1
        for j in range(starts[i], starts[i + 1]):
            own = 0.0
            for k in range(rank + 1):
                entry = residual[j] if k == rank else loadings[j, k]
                own += entry**2 if k == rank else -(entry**2)
                for a in range(size):
                    rows[k, a] += entry * waves[j, a]
            for a in range(size):
                rows[used, a], signed[used, a] = waves[j, a], -own * waves[j, a]
            used += 1
        for k in range(rank + 1):
            for a in range(size):
                signed[k, a] = rows[k, a] if k == rank else -rows[k, a]
        np.dot(signed[:used].T, rows[:used], square)
        place = 0
        for a in range(size):
            for b in range(a, size):
                out[i, place] = square[a, b] * (1.0 if a == b else np.sqrt(2.0))
                place += 1
    return out


def _decompose(
    basis: Splines, waves: Floats, correction: Floats, functions: Floats, loadings: Floats
) -> tuple[Floats, Floats]:
    """Eigenvalues and eigenfunctions of the corrected covariance."""
    both = np.hstack([waves, functions])
    lengths, axes = np.linalg.eigh(both.T @ basis.gram @ both)
    span = both @ (axes[:, lengths > 1e-8] / np.sqrt(lengths[lengths > 1e-8]))
    of_waves, of_loadings = (span.T @ basis.gram @ x for x in (waves, loadings))
    values, axes = np.linalg.eigh(of_loadings @ of_loadings.T + of_waves @ correction @ of_waves.T)
    corrected = span @ axes[:, ::-1]
    return values[::-1], corrected * signs(basis, corrected)
