"""The noise variance that makes the visits most likely, given a smoothed mean and covariance.

The usual estimate, a smoothed variance less the covariance's diagonal, is a small difference of
two noisy curves and is often negative. This one also takes up what smoothing has removed from
the covariance, which is what conditioning needs.
"""

from typing import NamedTuple, Self

import numpy as np

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.compiling import compiled
from bayesfda.process import Process
from bayesfda.subjects import block_of
from bayesfda.visits import Visits

_STEP = 0.4
#: The candidates, as logs of a share of the residuals' mean square.
_LOG_SHARES = _STEP * np.arange(-45, 3)
_OFFSETS = np.linspace(-1, 1, 4001)
#: From five neighbouring rungs to the quartic through them, at the offsets.
_QUARTIC = np.vander(_OFFSETS, 5) @ np.linalg.inv(np.vander(np.arange(-2.0, 3)))


class Peak(NamedTuple):
    variance: float
    log_likelihood: float


class NoiseProfile:
    """Each subject's log likelihood along a ladder of noise variances.

    The covariance of the visits (rows) is ``loadings @ loadings.T`` plus the noise.
    """

    def __init__(self, starts: Ints, loadings: Floats, residual: Floats) -> None:
        self.unit = max(
            float(np.mean(residual**2)), 1e-12 * float(np.mean(loadings[:, 0] ** 2)), 1e-300
        )
        sd = np.sqrt(self.unit)
        self.log_likelihood = _profiles(
            np.array(starts), loadings / sd, residual / sd, np.exp(_LOG_SHARES)
        )

    @classmethod
    def of(cls, process: Process, visits: Visits) -> Self:
        block = block_of(process.positive, visits, process.covariates.design(visits), slice(None))
        loadings = block.functions * np.sqrt(process.positive.eigenvalues)
        return cls(block.starts, loadings, block.residual)

    def peak(self, weight: Floats) -> Peak:
        """For subjects with these weights.

        The added log variance is a prior that vanishes at zero. Where the data cannot tell noise
        from signal, it holds the estimate about one standard error above zero.
        """
        total = weight @ self.log_likelihood + _LOG_SHARES
        rung = int(np.clip(total.argmax(), 2, len(total) - 3))
        between = _QUARTIC @ (total[rung - 2 : rung + 3] - total[rung])
        log_share = _LOG_SHARES[rung] + _STEP * _OFFSETS[between.argmax()]
        return Peak(float(self.unit * np.exp(log_share)), float(total[rung] + between.max()))


@compiled
def _profiles(starts: Ints, loadings: Floats, residual: Floats, noise: Floats) -> Floats:
    """(subject, candidate), up to a constant.

    In the Lanczos basis that starts from a subject's residuals, its covariance is tridiagonal.
    Each candidate then costs one pass along the diagonal and no new factorisation.
    """
    out = np.zeros((len(starts) - 1, len(noise)))
    most = loadings.shape[1] + 1
    vectors = np.empty((most + 1, np.diff(starts).max()))
    diagonal, beside, scores = np.empty(most), np.empty(most), np.empty(most - 1)
    pivot, determinant, log_noise = np.empty(len(noise)), np.empty(len(noise)), np.log(noise)
    for i in range(len(out)):
        first, count = starts[i], starts[i + 1] - starts[i]
        length = 1e-300
        for j in range(count):
            # The nudge starts the basis for a subject that lies exactly on the mean.
            vectors[0, j] = residual[first + j] + 1e-12 * (j + 1) / count
            length += vectors[0, j] ** 2
        steps, square = 0, length
        while steps < min(count, most) and (steps == 0 or square > 1e-22):
            scores[:] = 0.0
            inverse = 1 / np.sqrt(square)
            for j in range(count):
                vectors[steps, j] *= inverse
                entry = vectors[steps, j]
                for k in range(most - 1):
                    scores[k] += loadings[first + j, k] * entry
            diagonal[steps] = 0.0
            for j in range(count):
                entry = 0.0
                for k in range(most - 1):
                    entry += loadings[first + j, k] * scores[k]
                vectors[steps + 1, j] = entry
                diagonal[steps] += entry * vectors[steps, j]
            steps += 1
            square = _orthogonalise(vectors, steps, count)
            beside[steps - 1] = square
        if steps == 0:
            continue
        pivot[:], determinant[:] = np.inf, 1.0
        for step in range(steps - 1, -1, -1):
            for c in range(len(noise)):
                pivot[c] = max(diagonal[step] + noise[c] - beside[step] / pivot[c], noise[c])
                determinant[c] *= pivot[c]
            if step % 16 == 0:  # before the product can leave the range of a float
                for c in range(len(noise)):
                    out[i, c] -= 0.5 * np.log(determinant[c])
                    determinant[c] = 1.0
        for c in range(len(noise)):
            out[i, c] -= 0.5 * (length / pivot[c] + (count - steps) * log_noise[c])
    return out


@compiled
def _orthogonalise(vectors: Floats, row: int, count: int) -> float:
    """Take the earlier rows out of this one, and return its squared length."""
    for _ in range(2):  # once leaves rounding error that grows from row to row
        for earlier in range(row):
            overlap = 0.0
            for j in range(count):
                overlap += vectors[earlier, j] * vectors[row, j]
            for j in range(count):
                vectors[row, j] -= overlap * vectors[earlier, j]
    square = 0.0
    for j in range(count):
        square += vectors[row, j] ** 2
    return square
