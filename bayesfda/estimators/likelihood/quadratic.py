"""One pass over the data: the log likelihood near a process, to second order.

The curvature is Fisher's, in the covariance matrix itself. It does not depend on how that matrix is
built, so loadings and smoothness can be searched on it at no further cost in subjects.
"""

from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import NamedTuple

import numpy as np

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.compiling import compiled
from bayesfda.numerics.conditioning import weigh
from bayesfda.numerics.heavy_tails import SLIPS, Sites, cavities, settle, student, tilt, variance_at
from bayesfda.numerics.threads import blocks, in_threads
from bayesfda.process import Process
from bayesfda.subjects import block_of
from bayesfda.visits import Visits

_NUDGE = 0.01
# Sites leave out some doubt, so the noise comes out a few percent low, and far lower where a rough
# curve could stand in for it. Each visit adds this to the slope in the log noise variance.
_LIFT = 0.005


class Tails(NamedTuple):
    """What the visits say of the weight of the noise's tails, ``1 / df``."""

    score: float = 0.0
    information: float = 0.0
    misses: float = 0.0  # visits outside the 95% interval that the subject's other visits give


class Sums(NamedTuple):
    """Over subjects, with ``A = X' Sigma^-1 X``, ``u = X' Sigma^-1 r`` and the design row ``x``."""

    mean_gradient: Floats  # x u'
    mean_information: Floats  # (x x', packed A)
    coupling: Floats  # (x u', packed A)
    gradient: Floats  # (u u' - A) / 2, in the covariance
    scale_gradient: float  # in the log of one factor on both covariance and noise
    products: Floats  # packed A times packed A
    tails: Floats


@dataclass(frozen=True, eq=False)
class HeavyNoise:
    """Student-t noise, with each visit's site as the last pass left it."""

    df: float
    ratios: Floats  # of the site's variance to the noise's
    shifts: Floats
    warm: bool


def sum_over_subjects(
    process: Process, visits: Visits, design: Floats, heavy: HeavyNoise | None, test_tails: bool
) -> Sums:
    eigenvalues, noise = process.eigenvalues, process.noise_variance
    upper, _ = packing(len(eigenvalues))

    def of_block(part: slice) -> Sums:
        block, x = block_of(process, visits, design, part), design[part]
        arrays = block.starts, block.functions, block.residual, eigenvalues
        if heavy is None:
            evidence = widened = weigh(*arrays, noise)
            tails = Tails()
            if test_tails:
                seen = cavities(*arrays, np.full(len(block.rows), noise), evidence)
                tails = _normal_tails(seen.error, seen.variance, noise)
        else:
            rows = block.rows
            start = Sites(noise * heavy.ratios[rows], heavy.shifts[rows]) if heavy.warm else None
            settled = settle(
                *arrays, student(noise, heavy.df, SLIPS), start, 1 if heavy.warm else 3
            )
            heavy.ratios[rows], heavy.shifts[rows] = (
                settled.sites.noise / noise,
                settled.sites.shift,
            )
            evidence, widened = settled.evidence, settled.widened(block.starts)
            error, variance, _ = settled.cavities
            tails = _student_tails(error, variance, noise, heavy.df, settled.tilted.log_density)
        pull = evidence.pull
        gradient = (pull.T @ pull - widened.precision.sum(axis=0)) / 2
        if heavy is None:
            scale_gradient = float(evidence.distance.sum() - len(block.rows)) / 2
        else:
            scale_gradient = float(settled.tilted.slope.sum() + np.diag(gradient) @ eigenvalues)
            scale_gradient += _LIFT * len(block.rows)
        packed = evidence.precision.reshape(len(x), -1).take(upper, axis=1)
        pairs = (x[:, :, None] * x[:, None, :]).reshape(len(x), -1)
        return Sums(
            x.T @ pull,
            pairs.T @ packed,
            (x[:, :, None] * pull[:, None, :]).reshape(len(x), -1).T @ packed,
            gradient,
            scale_gradient,
            packed.T @ packed,
            np.array(tails),
        )

    parts = in_threads(of_block, blocks(visits.n_subjects))
    return reduce(lambda total, part: Sums(*map(np.add, total, part)), parts)  # type: ignore[arg-type]


def _normal_tails(error: Floats, variance: Floats, noise: float) -> Tails:
    """The score of Student-t noise at infinite df is a fourth Hermite polynomial."""
    square, share = error**2 / (variance + noise), (noise / (variance + noise)) ** 2
    return Tails(float(share @ (square**2 - 6 * square + 3)) / 4, 1.5 * float(share @ share))


def _student_tails(
    error: Floats, variance: Floats, noise: float, df: float, log_density: Floats
) -> Tails:
    lighter = 1 / (1 / df - _NUDGE / 2)
    moved = tilt(error, variance, student(variance_at(lighter, noise, df), lighter, SLIPS))
    slopes = (log_density - moved.log_density) / (_NUDGE / 2)
    misses = np.count_nonzero(error**2 > 1.96**2 * (variance + noise))
    return Tails(slopes.sum(), float(slopes @ slopes), float(misses))


@cache
def packing(size: int) -> tuple[Ints, Ints]:
    """The flat places of a matrix's upper triangle, and each entry's place among those."""
    rows, columns = np.triu_indices(size)
    places = np.empty((size, size), dtype=np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows * size + columns, places


@compiled
def _curvature(products: Floats, places: Ints) -> Floats:
    """``sum (A_ac A_bd + A_ad A_bc) / 4`` at ``[ab, cd]``."""
    size = len(places)
    out = np.empty((size * size, size * size))
    for a in range(size):
        for b in range(a + 1):
            row, with_b = out[a * size + b], places[b]
            for c in range(size):
                straight, crossed = products[places[a, c]], products[with_b[c]]
                for d in range(c + 1):
                    value = (straight[with_b[d]] + crossed[places[a, d]]) / 4
                    row[c * size + d] = row[d * size + c] = value
            mirror = out[b * size + a]
            for k in range(len(row)):
                mirror[k] = row[k]
    return out


class Value(NamedTuple):
    """The quadratic at one covariance and noise variance."""

    distance: float  # what the curvature takes away
    gain: float  # what the slope adds
    bend: Floats  # the curvature's change to ``gradient``
    scale_bend: float  # and to ``scale_gradient``


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The log likelihood in the covariance and the noise, on the eigenvectors where it was taken.

    A move is written as a factor ``1 + delta`` on both, plus a ``change`` of the covariance alone:
    ``Sigma -> (1 + delta) Sigma + X change X'``. The sums over subjects cover both parts.
    """

    eigenvalues: Floats
    noise: float
    gradient: Floats
    scale_gradient: float
    curvature: Floats  # in the change: (flat matrix, flat matrix)
    precision: Floats  # sum of A: twice the curvature between the change and delta
    scale_curvature: float

    @classmethod
    def of(
        cls, process: Process, sums: Sums, scale_curvature: float, mean_error: Floats
    ) -> "Quadratic":
        """``mean_error`` is the estimated mean's covariance: it makes the likelihood restricted."""
        _, places = packing(len(process.eigenvalues))
        curvature, precision = _curvature(sums.products, places), sums.mean_information[0][places]
        return cls(
            process.eigenvalues,
            process.noise_variance,
            sums.gradient + (curvature @ mean_error.ravel()).reshape(precision.shape),
            sums.scale_gradient + float(np.vdot(precision, mean_error)) / 2,
            curvature,
            precision,
            scale_curvature,
        )

    @cached_property
    def covariance(self) -> Floats:
        return np.diag(self.eigenvalues)

    @property
    def noise_gradient(self) -> float:
        """In the noise variance, with the covariance held."""
        return float(self.scale_gradient - np.diag(self.gradient) @ self.eigenvalues) / self.noise

    def at(self, covariance: Floats, noise: float) -> Value:
        delta = noise / self.noise - 1
        change = covariance - (1 + delta) * self.covariance
        bend = (self.curvature @ change.ravel()).reshape(change.shape) + delta / 2 * self.precision
        scale_bend = self.scale_curvature * delta + float(np.vdot(self.precision, change)) / 2
        return Value(
            (float(np.vdot(bend, change)) + scale_bend * delta) / 2,
            float(np.vdot(self.gradient, change)) + self.scale_gradient * delta,
            bend,
            scale_bend,
        )

    def information(self, loadings: Floats, changes: Floats, deltas: Floats) -> Floats:
        """Of the entries of ``loadings`` (loading, eigenvector), then of some other parameters.

        Each of those moves along one of ``changes`` (parameter, flat matrix) and one of ``deltas``.
        """
        (count, size), split = loadings.shape, loadings.size
        out = np.empty((split + len(deltas),) * 2)
        half = (4 * loadings) @ self.curvature.reshape(size, -1)
        out[:split, :split] = (loadings @ half.reshape(split, size, size)).reshape(split, split)
        bends = changes @ self.curvature + np.outer(deltas / 2, self.precision)
        scale_bends = self.scale_curvature * deltas + changes @ self.precision.ravel() / 2
        out[split:, :split] = (2 * loadings @ bends.reshape(-1, size, size)).reshape(
            -1, count * size
        )
        out[:split, split:] = out[split:, :split].T
        out[split:, split:] = bends @ changes.T + np.outer(scale_bends, deltas)
        return out
