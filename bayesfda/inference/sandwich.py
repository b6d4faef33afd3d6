"""A likelihood fit's error, widened where the subjects vary more than Gaussian ones would.

The inverse information takes a score's fourth moment to be three times its variance squared. With
heavier tails an eigenvalue is less certain than that. Each subject's influence on the estimate
shows by how much, whatever the distribution of the scores.
"""

import numpy as np

from bayesfda.fitting import Fit
from bayesfda.inference.errors import Errors, sampled
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.threads import blocks, in_threads


def widened(fit: Fit, count: int) -> Errors:
    """The covariances among the first ``count`` components get the larger of the two variances."""
    process, directions = fit.process, fit.uncertainty.covariance
    first, second = np.triu_indices(count)
    entries = directions[:, first, second]
    influence = _gradients(fit)
    lacking = np.sum((influence @ entries) ** 2, axis=0) - np.sum(entries**2, axis=0)
    which = np.flatnonzero(lacking > 0)
    added = np.zeros((len(which), *directions.shape[1:]))
    for one, other in ((first, second), (second, first)):
        added[range(len(which)), one[which], other[which]] = np.sqrt(lacking[which])
    return Errors(
        process.basis,
        process.eigenfunctions,
        process.eigenvalues,
        np.concatenate([directions, added]),
        influence,
    )


def _gradients(fit: Fit) -> Floats:
    """(subject, direction): of each subject's log likelihood.

    The directions are a root of the inverse information, so this is also how far the subject
    moves the estimate along each.
    """
    chosen, stands_for = sampled(fit.visits)
    visits, uncertainty, eigenvalues = (
        fit.visits.take(chosen),
        fit.uncertainty,
        fit.process.eigenvalues,
    )
    subjects = fit.subjects(visits)
    of_mean, of_covariance = (
        x.reshape(len(x), -1).T for x in (uncertainty.mean, uncertainty.covariance)
    )

    def of_block(part: slice) -> Floats:
        evidence = subjects.evidence(part)
        pull = evidence.pull
        covariance = (pull[:, :, None] * pull[:, None, :] - evidence.precision) / 2
        mean = subjects.design[part][:, :, None] * pull[:, None, :]
        # Scaling noise and covariance together has gradient (distance - count) / 2.
        noise = (evidence.distance - visits.counts[part]) / 2
        noise -= np.einsum("ikk,k->i", covariance, eigenvalues)
        return (
            covariance.reshape(len(pull), -1) @ of_covariance
            + mean.reshape(len(pull), -1) @ of_mean
            + np.outer(noise, uncertainty.log_noise)
        )

    gradients = np.concatenate(list(in_threads(of_block, blocks(visits.n_subjects))))
    return (gradients - gradients.mean(axis=0)) * np.sqrt(stands_for)
