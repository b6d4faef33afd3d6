"""One pass over the data: the log likelihood near a population, to second order."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.conditioning import weigh
from bayesfda.numerics.heavy_tails import cavities, settle, student, tilt
from bayesfda.numerics.threads import blocks, in_threads
from bayesfda.process import Process
from bayesfda.subjects import block_of
from bayesfda.visits import Visits


class Sums(NamedTuple):
    """Over subjects, with ``A = X' Sigma^-1 X``, ``u = X' Sigma^-1 r`` and the design row ``x``."""

    log_likelihood: float
    mean_gradient: Floats  # x u'
    mean_information: Floats  # (x x', packed A)
    gradient: Floats  # (u u' - A) / 2, in the covariance
    scale_gradient: float  # in the log of a factor on covariance and noise together
    products: Floats  # packed A times packed A
    tail_score: float
    tail_information: float


@cache
def packing(size: int) -> tuple[Ints, Ints]:
    """The flat places of a matrix's upper triangle, and each entry's place among those."""
    rows, columns = np.triu_indices(size)
    places = np.empty((size, size), dtype=np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows * size + columns, places


def orthogonal_variance(variance, df, new_df):
    f = lambda v: (1 - 2 / v) * (1 + 1 / v) ** 2
    return variance * f(df) / f(new_df)


def expand(process: Process, visits: Visits, design: Floats, df, ratios, test, sweeps=1) -> Sums:
    eigenvalues, noise = process.eigenvalues, process.noise_variance
    upper, _ = packing(len(eigenvalues))

    def of_block(part: slice) -> Sums:
        block, x = block_of(process, visits, design, part), design[part]
        arrays = block.starts, block.functions, block.residual, eigenvalues
        score = information = 0.0
        if df is None:
            evidence = wide = weigh(*arrays, noise)
            if test:
                seen = cavities(*arrays, np.full(len(block.rows), noise), evidence)
                square = seen.error**2 / (seen.variance + noise)
                share = (noise / (seen.variance + noise)) ** 2
                score = share @ (square**2 - 6 * square + 3) / 4
                information = 1.5 * share @ share
        else:
            start = None if sweeps > 2 else noise * ratios[block.rows]
            settled = settle(*arrays, student(noise, df), start, sweeps)
            ratios[block.rows] = settled.noise / noise
            evidence, wide = settled.evidence, settled.widened(block.starts)
            other = 1 / (1 / df + 0.01)
            moved = tilt(*settled.cavities[:2], student(orthogonal_variance(noise, df, other), other))
            slopes = (moved.log_density - settled.tilted.log_density) / 0.01
            score, information = slopes.sum(), slopes @ slopes
        pull = evidence.pull
        packed = evidence.precision.reshape(len(x), -1).take(upper, axis=1)
        gradient = (pull.T @ pull - wide.precision.sum(axis=0)) / 2
        if df is None:
            scale = (evidence.distance.sum() - len(block.rows)) / 2
        else:
            scale = settled.tilted.slope.sum() + np.diag(gradient) @ eigenvalues
        return Sums(
            evidence.log_likelihood(visits.counts[part]).sum(),
            x.T @ pull,
            (x[:, :, None] * x[:, None, :]).reshape(len(x), -1).T @ packed,
            gradient,
            scale,
            packed.T @ packed,
            score,
            information,
        )

    total = None
    for sums in in_threads(of_block, blocks(visits.n_subjects)):
        total = sums if total is None else Sums(*(a + b for a, b in zip(total, sums, strict=True)))
    return total
