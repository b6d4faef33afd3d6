"""The error of a kernel estimate, by a bootstrap over whole subjects at fixed bandwidths."""

from dataclasses import dataclass

import numpy as np

from bayesfda.estimators.estimate import Estimate, Settings
from bayesfda.estimators.kernel.binning import Bins
from bayesfda.estimators.kernel.estimation import SAMPLE, restore, sample_of
from bayesfda.estimators.kernel.grids import FINE, grid_for, grid_of
from bayesfda.estimators.kernel.noise import NoiseProfile
from bayesfda.estimators.kernel.study import Scaled, Widths, noise_weights
from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.threads import serial_blas
from bayesfda.process import Uncertainty
from bayesfda.progress import replicate
from bayesfda.visits import Visits

_BATCH = 10


@dataclass(frozen=True, eq=False)
class _Resampler:
    study: Scaled
    bins: Bins
    widths: Widths
    order: Ints  # the subjects that have visits, in an order that ignores their ids
    stands_for: float  # how many of the study's subjects each of these represents
    seed: int

    def copies(self, draw: int) -> Floats:
        chosen = np.random.default_rng([self.seed, draw]).choice(self.order, len(self.order))
        return np.bincount(chosen, minlength=len(self.study.design)).astype(float)

    def __call__(self, draws: range) -> list[tuple[Floats, Floats]]:
        at = grid_of(FINE).share, grid_for(self.widths[1] * self.study.smoother.reach).share
        with serial_blas():
            return [
                self.study.smooth(self.bins, self.widths, *at, self.stands_for * self.copies(draw))
                for draw in draws
            ]


def bootstrap(
    visits: Visits, settings: Settings, estimate: Estimate, *, n_jobs: int | None = None
) -> Uncertainty:
    """A large study resamples a random part of itself, and the spread is scaled to its size.

    It also draws fewer replicates: each one slows every subject's distribution, and the
    estimate's error is by then a very small part of that distribution.
    """
    process, sample = estimate.process, sample_of(visits)
    study, widths = restore(sample, settings, estimate)
    order = sample.shuffled[: np.count_nonzero(sample.counts)]
    stands_for = np.count_nonzero(visits.counts) / len(order)
    resampler = _Resampler(study, study.bins(widths), widths, order, stands_for, settings.seed)
    count = 100 if visits.n_subjects <= SAMPLE else 30
    batches = [range(first, first + _BATCH) for first in range(0, count, _BATCH)]
    done = replicate(resampler, batches, description="Bootstrap", n_jobs=n_jobs)
    means, surfaces = map(np.array, zip(*(one for batch in done for one in batch), strict=True))

    with serial_blas():
        profile, weight = NoiseProfile.of(process, sample), noise_weights(sample.counts)
        noise = np.log([profile.peak(weight * resampler.copies(d)).variance for d in range(count)])
        inner = process.eigenfunctions.T @ process.basis.gram
        of_mean, of_surface = (inner @ grid_of(x.shape[1]).to_splines for x in (means, surfaces))
        return Uncertainty(
            _spread((of_mean @ means).mT) / np.sqrt(stands_for),
            _spread(of_surface @ surfaces @ of_surface.T) / np.sqrt(stands_for),
            _spread(noise),
        )


def _spread(replicates: Floats) -> Floats:
    return (replicates - replicates.mean(axis=0)) / np.sqrt(len(replicates) - 1)
