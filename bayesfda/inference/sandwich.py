"""A likelihood fit's error, widened where the subjects vary more than Gaussian ones would.

The inverse information takes a score's fourth moment to be three times its variance squared. With
heavier tails an eigenvalue is less certain than that. Each subject's influence on the estimate
shows by how much, whatever the distribution of the scores.

The fit also gives its small components a spectrum with few parameters, which knows each gap far
better than the data do. So no eigenvalue, and no turn between neighbours, is taken as more certain
than it would be as the only unknown. That floor fades for components further apart, where it stands
for the pull of the prior on the covariance's shape.
"""

import numpy as np

from bayesfda.fitting import Fit
from bayesfda.inference.errors import Errors, sampled
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.threads import blocks, in_threads


def widened(fit: Fit, count: int) -> Errors:
    """Each covariance among the first components gets the largest of the three variances."""
    process, directions = fit.process, fit.uncertainty.covariance
    # The gap after the last one needs the next.
    count = min(count + 1, len(process.eigenvalues))
    first, second = np.triu_indices(count)
    entries = directions[:, first, second]
    influence, information = _from_subjects(fit, count)
    alone = 1 / (information[first, second] + process.eigenvalues[0] ** -2)
    alone /= np.sqrt(np.maximum(second - first, 1))
    variance = np.maximum(np.sum((influence @ entries) ** 2, axis=0), alone)
    lacking = variance - np.sum(entries**2, axis=0)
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


def _from_subjects(fit: Fit, count: int) -> tuple[Floats, Floats]:
    """Each subject's gradient (subject, direction), and Fisher's information on each covariance.

    The directions are a root of the inverse information, so the gradient of a subject's log
    likelihood is also how far it moves the estimate along each.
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

    def of_block(part: slice) -> tuple[Floats, Floats]:
        evidence = subjects.evidence(part)
        pull = evidence.pull
        covariance = (pull[:, :, None] * pull[:, None, :] - evidence.precision) / 2
        mean = subjects.design[part][:, :, None] * pull[:, None, :]
        # Scaling noise and covariance together has gradient (distance - count) / 2.
        noise = (evidence.distance - visits.counts[part]) / 2
        noise -= np.einsum("ikk,k->i", covariance, eigenvalues)
        gradients = (
            covariance.reshape(len(pull), -1) @ of_covariance
            + mean.reshape(len(pull), -1) @ of_mean
            + np.outer(noise, uncertainty.log_noise)
        )
        precision = evidence.precision[:, :count, :count]
        own = np.einsum("ikk->ik", precision)
        return gradients, own.T @ own + np.sum(precision**2, axis=0)

    parts, sums = zip(*in_threads(of_block, blocks(visits.n_subjects)), strict=True)
    gradients = np.concatenate(parts)
    # A variance stands in the matrix once and a covariance twice.
    information = stands_for * np.sum(sums, axis=0) / (1 + 3 * np.eye(count))
    return (gradients - gradients.mean(axis=0)) * np.sqrt(stands_for), information
