"""The covariance ``L'L + tail`` and the noise variance: their prior, and Newton steps on them."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from bayesfda.estimators.likelihood import tail
from bayesfda.estimators.likelihood.basis import LINEAR, SMALLEST, Modes
from bayesfda.estimators.likelihood.quadratic import Quadratic, Value
from bayesfda.estimators.likelihood.smoothness import Smoothness
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.matrices import inverse_root

# The parameters after the loadings: the tail's, then the log noise variance.
_OTHERS = tail.SIZE + 1
# The tail's variance and the noise's have gamma priors of these shapes, with the study's variance
# as their mean. Both keep the estimate off zero, where intervals would be too narrow.
_SHAPES = np.array([0.7, 0, 0, 0, 0, 1.0])
_CENTRE, _PRECISION = np.append(tail.CENTRE, 0), np.append(tail.PRECISION, 0)
_LEAST_NOISE = 1e-9
_LEAST_LINE, _LEAST_BEND = 3e-4, 3e-4
_LONGEST_STEP = 1.5
_TRIES = 12


@dataclass(frozen=True, eq=False)
class Covariance:
    modes: Modes
    variance: float  # of the values around their mean: the unit of the priors
    loadings: Floats  # (loading, mode)
    others: Floats
    prior: Smoothness

    @classmethod
    def vague(cls, modes: Modes, variance: float) -> Self:
        """A start with no loadings."""
        count = 5 + (modes.size - SMALLEST) // 8
        others = _CENTRE + np.log([0.7 * variance, 1, 1, 1, 1, 0.3 * variance])
        prior = Smoothness(
            modes.log_frequency, np.full(count, variance), np.full(count, np.log(0.1 * variance))
        )
        return cls(modes, variance, np.zeros((count, modes.size)), others, prior)

    def seeded(self, guess: Floats) -> Self:
        """A start whose loadings are the leading components of a guessed covariance."""
        vague = self.vague(self.modes, self.variance)
        variances, axes = np.linalg.eigh(guess)
        count = len(self.loadings)
        loadings = (axes[:, -count:] * np.sqrt(np.abs(variances[-count:]))).T
        # Rough and smooth shapes are put in separate loadings, so each can have its own smoothness.
        curved = loadings[:, LINEAR:] * np.exp(self.prior.decay / 2 * self.modes.log_frequency)
        loadings = np.linalg.eigh(curved @ curved.T)[1][:, ::-1].T @ loadings
        others = self.others.copy()
        others[0] = min(others[0], np.log(0.15 * self.variance))
        return replace(vague, loadings=loadings, others=others)

    @property
    def noise(self) -> float:
        return float(np.exp(self.others[-1]))

    def with_noise(self, noise: float) -> Self:
        return replace(self, others=np.append(self.others[:-1], np.log(noise)))

    @cached_property
    def tail(self) -> Floats:
        return tail.tail_covariance(self.modes, self.others[:-1])

    @cached_property
    def matrix(self) -> Floats:
        return self.loadings.T @ self.loadings + self.tail[0]

    def changes(self, root: Floats) -> tuple[Floats, Floats]:
        """How the covariance and the log noise variance move along each row of ``root``."""
        count, size = self.loadings.shape
        half = root[:, :-_OTHERS].reshape(-1, count, size).mT @ self.loadings
        of_tail = root[:, -_OTHERS:-1] @ self.tail.reshape(tail.SIZE, -1)
        return half + half.mT + of_tail.reshape(half.shape), root[:, -1]

    def others_prior(self, visits: int) -> tuple[float, Floats, Floats]:
        """The log prior of ``others``, its slopes, and the curvature used for each."""
        size = _SHAPES * np.exp(self.others) / self.variance
        pull = _PRECISION * (self.others - _CENTRE)
        # Values with no noise at all would take the variance below what arithmetic can resolve.
        floor = np.zeros(_OTHERS)
        floor[-1] = _LEAST_NOISE * visits * self.variance / self.noise
        value = _SHAPES @ self.others - size.sum() - pull @ (self.others - _CENTRE) / 2 - floor[-1]
        return float(value), _SHAPES - size - pull + floor, _SHAPES + size + _PRECISION + floor


class Climbed(NamedTuple):
    covariance: Covariance
    value: Value
    surface: "_Surface"

    def root(self) -> Floats:
        """Of the parameters' posterior covariance.

        It is taken at the very end: a step's rotation would leak the prior's variance into it.
        """
        _, information, curvature = self.surface.derivatives(self.covariance, self.value)
        return inverse_root(information + np.diag(curvature))


class Climber:
    """Climbs one quadratic after another, and remembers how much its steps had to be damped."""

    def __init__(self, subjects: int, visits: int) -> None:
        self.subjects, self.visits = subjects, visits
        self.damping = 0.1

    def climb(
        self,
        start: Covariance,
        quadratic: Quadratic,
        axes: Floats,
        *,
        caution: float,
        steps: int,
        tolerance: float,
        learn: bool,
    ) -> Climbed:
        """Newton steps on the parameters, each followed, with ``learn``, by one on their prior.

        ``axes`` (mode, eigenvector) are the quadratic's, and ``caution`` multiplies its curvature.
        """
        surface = _Surface(quadratic, axes, caution, self.visits)
        current, value = start, surface.value(start)
        for _ in range(steps):
            slope, information, curvature = surface.derivatives(current, value)
            root = inverse_root(information + np.diag(curvature)) if learn else None
            information *= caution
            information.flat[:: len(slope) + 1] += curvature
            current, value, gain = self._step(surface, current, value, slope, information)
            if root is not None:
                current, learned = _learned(current, root)
                gain += learned
            if gain < tolerance / 3 + 0.02 * value.distance:
                break
        return Climbed(current, value, surface)

    def _step(
        self, surface: "_Surface", here: Covariance, value: Value, slope: Floats, hessian: Floats
    ) -> tuple[Covariance, Value, float]:
        """One damped Newton step, in which the loadings' rotation is applied exactly.

        Rotating the loadings changes their prior and not the covariance. Taken as a straight step
        it would change the covariance to second order, which allows only tiny steps.
        """
        (count, size), split = here.loadings.shape, here.loadings.size
        generators = _generators(count)
        tangents = generators @ here.loadings
        weighted = (tangents @ surface.metric).reshape(-1, split)
        tangents = tangents.reshape(-1, split)
        turn = np.linalg.solve(weighted @ tangents.T + 1e-6 * np.eye(len(tangents)), weighted)
        straight = np.eye(split) - turn.T @ tangents  # row i: what is left of a step in entry i
        pull = 2 * surface.axes @ surface.gradient(value) @ surface.axes.T
        height = surface.height(here, value)
        for _ in range(_TRIES):
            damped = hessian.copy()
            second = straight.reshape(-1, size) @ (self.damping * surface.metric - pull)
            damped[:split, :split] += second.reshape(split, split) @ straight.T
            damped[split:, split:] += np.eye(_OTHERS) * (0.02 * self.damping * self.subjects)
            _, step, failed = lapack.dposv(damped.T, slope, lower=True, overwrite_a=True)
            if not failed:
                step *= _LONGEST_STEP / max(np.abs(step[split:]).max(), _LONGEST_STEP)
                angles = (turn @ step[:split] @ generators.reshape(len(turn), -1)).reshape(
                    count, -1
                )
                moved = here.loadings + (step[:split] @ straight).reshape(count, size)
                loadings = np.linalg.solve(np.eye(count) - angles / 2, moved + angles @ moved / 2)
                others = here.others + step[split:]
                # The quadratic is in the noise variance, not its log, and holds only so far down.
                noise = max(here.noise * max(1 + step[-1], 0.2), surface.quadratic.noise / 10)
                others[-1] = np.log(noise)
                there = replace(here, loadings=loadings, others=others)
                reached = surface.value(there)
                gain = surface.height(there, reached) - height
                if gain > -1e-3:
                    self.damping /= 4 if gain > 0.3 * step @ slope else 1
                    return there, reached, gain
            self.damping = max(4 * self.damping, 0.1 / np.sqrt(self.subjects))
        self.damping = 0.1
        return here, value, 0.0


@dataclass(frozen=True, eq=False)
class _Surface:
    """A quadratic plus the prior, as a function of the parameters."""

    quadratic: Quadratic
    axes: Floats
    caution: float
    visits: int

    @cached_property
    def metric(self) -> Floats:
        """How much the data mind a change in a loading, on the modes."""
        return self.axes @ self.quadratic.precision @ self.axes.T

    def value(self, point: Covariance) -> Value:
        return self.quadratic.at(self.axes.T @ point.matrix @ self.axes, point.noise)

    def gradient(self, value: Value) -> Floats:
        return self.quadratic.gradient - self.caution * value.bend

    def height(self, point: Covariance, value: Value) -> float:
        roughness = np.vdot(point.loadings, point.loadings / point.prior.variances)
        prior = point.others_prior(self.visits)[0] - float(roughness) / 2
        return value.gain - self.caution * value.distance + prior

    def derivatives(self, point: Covariance, value: Value) -> tuple[Floats, Floats, Floats]:
        """The slope, the data's information, and the diagonal that the prior adds to it."""
        quadratic, axes, gradient = self.quadratic, self.axes, self.gradient(value)
        loadings, (count, size), split = (
            point.loadings @ axes,
            point.loadings.shape,
            point.loadings.size,
        )
        deltas = np.zeros(_OTHERS)
        deltas[-1] = point.noise / quadratic.noise
        changes = np.concatenate([axes.T @ point.tail @ axes, [-deltas[-1] * quadratic.covariance]])
        changes = changes.reshape(_OTHERS, -1)
        information = quadratic.information(loadings, changes, deltas)
        for side in (information, information.T):
            side[:split] = (axes @ side[:split].reshape(count, size, -1)).reshape(split, -1)
        _, prior_slope, prior_curvature = point.others_prior(self.visits)
        precision = 1 / point.prior.variances
        of_loadings = 2 * loadings @ gradient @ axes.T - point.loadings * precision
        of_others = changes @ gradient.ravel() + prior_slope
        of_others += deltas * (quadratic.scale_gradient - self.caution * value.scale_bend)
        slope = np.concatenate([of_loadings.ravel(), of_others])
        return slope, information, np.concatenate([precision.ravel(), prior_curvature])


def _learned(point: Covariance, root: Floats) -> tuple[Covariance, float]:
    """The point with its loadings' prior moved up the evidence."""
    spread = np.einsum("ij,ij->j", root, root)[:-_OTHERS].reshape(point.loadings.shape)
    determined = point.prior.determined(spread)
    # What the data know of a weak loading grows with its size, so a full step would overshoot.
    count = determined[:, LINEAR:].sum(axis=1)
    prior, gain = point.prior.updated(
        point.loadings,
        determined,
        pace=(1 + count) / (2 + count),
        least=_LEAST_BEND * point.variance,
    )
    size = np.sum(point.loadings[:, :LINEAR] ** 2, axis=1) + _LEAST_LINE * point.variance
    line = size / (determined[:, :LINEAR].sum(axis=1) + 1e-3)
    moved = replace(point, prior=replace(prior, line=line))
    vars(moved).update(tail=point.tail, matrix=point.matrix)
    return moved, gain


@cache
def _generators(count: int) -> Floats:
    """(pair, loading, loading): the small rotations in each plane."""
    first, second = np.triu_indices(count, 1)
    out = np.zeros((len(first), count, count))
    out[np.arange(len(first)), first, second] = 1
    return out - out.mT
