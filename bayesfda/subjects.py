"""Subjects' scores given their visits, a block of subjects at a time."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesfda.numerics.arrays import Floats, Ints, ranges
from bayesfda.numerics.conditioning import Evidence, project, weigh
from bayesfda.numerics.heavy_tails import SLIPS, settle, student
from bayesfda.numerics.splines import combine
from bayesfda.numerics.threads import blocks
from bayesfda.process import Process, Uncertainty
from bayesfda.visits import Visits

# An error in the covariance costs twice: it moves the conditional mean, and on average it makes the
# plug-in variance too small by as much again (Prasad and Rao's correction).
_TWICE = np.sqrt(2)
_VAGUEST = 0.5  # the expansion in the variance of a log variance means nothing past this


class Moments(NamedTuple):
    mean: Floats  # (subject, component)
    covariance: Floats  # (subject, component, component)


class Block(NamedTuple):
    """Some subjects' visits, set against a process."""

    starts: Ints
    rows: Ints  # the visits' positions in the whole study
    owner: Ints  # each visit's subject, counted within the block
    functions: Floats  # the eigenfunctions at the visits
    residual: Floats  # value less the subject's mean curve


def block_of(process: Process, visits: Visits, design: Floats, subjects: Ints | slice) -> Block:
    counts = visits.counts[subjects]
    rows = ranges(visits.starts[:-1][subjects], counts)
    owner = np.repeat(np.arange(len(counts)), counts)
    at = process.basis.rows(visits.time[rows])
    mean = np.einsum("jp,jp->j", combine(*at, process.mean.copy()), design[subjects][owner])
    return Block(
        np.concatenate([[0], np.cumsum(counts)]),
        rows,
        owner,
        combine(*at, process.eigenfunctions.copy()),
        visits.value[rows] - mean,
    )


class Subjects:
    """The conditional distributions of the subjects in ``visits``.

    With ``uncertainty``, the variance of each conditional mean under the estimation error is added
    (the delta method). With ``noise_df``, the noise is Student-t.
    """

    def __init__(
        self,
        process: Process,
        visits: Visits,
        uncertainty: Uncertainty | None = None,
        noise_df: float | None = None,
    ) -> None:
        process.check_times(visits.time, "A visit at time")
        self.process, self.visits = process, visits
        self.uncertainty, self.noise_df = uncertainty, noise_df
        self.design = process.covariates.design(visits)

    def evidence(self, subjects: Ints | slice) -> Evidence:
        block = block_of(self.process, self.visits, self.design, subjects)
        arrays = block.starts, block.functions, block.residual, self.process.eigenvalues
        if self.noise_df is None:
            return weigh(*arrays, self.process.noise_variance)
        mixture = student(self.process.noise_variance, self.noise_df, SLIPS)
        return settle(*arrays, mixture).widened(block.starts)

    def curves(self, subjects: Ints | slice) -> Moments:
        """Each curve less its estimated mean curve, on all the estimated eigenfunctions."""
        return self._curves(self.evidence(subjects), subjects)

    def measurements(self, subjects: Ints, owner: Ints, functions: Floats) -> Floats:
        """For a new measurement at each row of ``functions``, (3, row): the curve's mean and
        variance, and what is added because the measurement's variance is itself an estimate.

        ``owner`` gives each row's place in ``subjects``. If the log of a variance has variance
        ``v``, the prediction is Student-t with ``2 / v`` degrees of freedom, of ``1 + v`` times
        that variance.
        """
        evidence, out = self.evidence(subjects), np.zeros((3, len(owner)))
        out[:2] = project(owner, functions, *self._curves(evidence, subjects))
        if self.uncertainty is not None:
            variance, doubt = self._doubt(evidence, owner, functions, self.process.noise_variance)
            out[2] = variance * doubt
        return out

    def doubt(self, subjects: Ints, functions: Floats, noise: float) -> Floats:
        """The variance of the log of a conditional variance, which is itself an estimate.

        It is averaged over each subject's ``functions`` (subject, output, component), to which an
        independent ``noise`` is added.
        """
        count, width, size = functions.shape
        if self.uncertainty is None:
            return np.zeros(count)
        owner, flat = np.repeat(np.arange(count), width), functions.reshape(-1, size)
        return (
            self._doubt(self.evidence(subjects), owner, flat, noise)[1].reshape(count, -1).mean(1)
        )

    def _doubt(self, evidence: Evidence, owner: Ints, functions: Floats, noise: float) -> Floats:
        """(2, row): the plug-in variance with ``noise`` added, and the variance of its log."""
        assert self.uncertainty is not None
        eigenvalues, out = self.process.eigenvalues, np.empty((2, len(owner)))
        changes = self._covariance_directions.reshape(len(self.uncertainty.log_noise), -1)
        for part in blocks(len(owner)):
            x = functions[part]
            kept = x - (evidence.precision[owner[part]] @ (x * eigenvalues)[:, :, None])[:, :, 0]
            variance = noise + np.maximum((kept * x) @ eigenvalues, np.finfo(float).tiny)
            squares = (kept[:, :, None] * kept[:, None, :]).reshape(len(x), -1)
            relative = squares @ changes.T / variance[:, None] + self.uncertainty.log_noise
            out[:, part] = variance, np.minimum(np.sum(relative.clip(-1, 1) ** 2, axis=1), _VAGUEST)
        return out

    def _curves(self, evidence: Evidence, subjects: Ints | slice) -> Moments:
        eigenvalues = self.process.eigenvalues
        covariance = evidence.covariance(eigenvalues)
        if self.uncertainty is not None:
            shift, kept = self._shift(evidence, subjects), self._kept(evidence, len(eigenvalues))
            covariance += kept @ (shift.mT @ shift) @ kept.mT
        return Moments(evidence.mean(eigenvalues), covariance)

    def scores(self, subjects: Ints | slice) -> Moments:
        """The reported scores. These are on the true eigenfunctions, which are uncertain too."""
        eigenvalues, evidence = self.process.eigenvalues, self.evidence(subjects)
        count = self.process.n_components
        mean = evidence.mean(eigenvalues)
        covariance = evidence.covariance(eigenvalues)[:, :count, :count]
        if self.uncertainty is not None:
            error = self._shift(evidence, subjects) @ self._kept(evidence, count).mT
            error += _along(np.hstack([self.design[subjects], mean]), self._score_directions)
            covariance = covariance + error.mT @ error
        return Moments(mean[:, :count], covariance)

    def sensitivity(self, subjects: Ints | slice, weights: Floats) -> Floats:
        """(subject, direction): how ``weights @ mean`` moves along each uncertain direction."""
        evidence = self.evidence(subjects)
        kept = weights @ self._kept(evidence, len(weights))
        return (self._shift(evidence, subjects) @ kept[:, :, None])[:, :, 0]

    def _kept(self, evidence: Evidence, count: int) -> Floats:
        """Leading rows of ``I - Lambda A``: how much of a shift in its prior a subject keeps."""
        eigenvalues = self.process.eigenvalues
        kept = evidence.precision[:, :count] * -eigenvalues[:count, None]
        kept += np.eye(count, len(eigenvalues))
        return kept

    def _shift(self, evidence: Evidence, subjects: Ints | slice) -> Floats:
        """``d mean + dC u`` (subject, direction, component), with ``u = X' Sigma^-1 r``."""
        return _along(np.hstack([self.design[subjects], evidence.pull]), self._curve_directions)

    @cached_property
    def _covariance_directions(self) -> Floats:
        assert self.uncertainty is not None
        # Scaling covariance and noise together moves no conditional mean, so more noise acts as
        # less covariance.
        noise = self.uncertainty.log_noise[:, None, None] * np.diag(self.process.eigenvalues)
        return self.uncertainty.covariance - noise

    @cached_property
    def _curve_directions(self) -> Floats:
        assert self.uncertainty is not None
        return _stacked(self.uncertainty.mean, _TWICE * self._covariance_directions)

    @cached_property
    def _score_directions(self) -> Floats:
        """A score is measured from the true mean along the true eigenfunction."""
        assert self.uncertainty is not None
        count = self.process.n_components
        turns = self.uncertainty.turns(self.process.eigenvalues, count)
        return _stacked(-self.uncertainty.mean[:, :, :count], turns.mT)


def _stacked(of_design: Floats, of_components: Floats) -> Floats:
    """(design column + component, direction, output), laid out for one matrix product."""
    return np.ascontiguousarray(np.concatenate([of_design, of_components], axis=1).swapaxes(0, 1))


def _along(weights: Floats, directions: Floats) -> Floats:
    flat = weights @ directions.reshape(len(directions), -1)
    return flat.reshape(len(weights), *directions.shape[1:])
