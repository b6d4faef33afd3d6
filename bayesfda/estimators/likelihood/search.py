"""The search for the best population: a pass over the data, a climb, and again."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bayesfda.estimators.likelihood.basis import Modes
from bayesfda.estimators.likelihood.covariance import Climber, Covariance
from bayesfda.estimators.likelihood.mean import Mean
from bayesfda.estimators.likelihood.quadratic import HeavyNoise, Quadratic, Tails, sum_over_subjects
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.heavy_tails import variance_at
from bayesfda.process import Process
from bayesfda.visits import Visits

PASSES = 60
#: The loadings' prior is learned in this many passes and then held, so that the search must end.
_LEARNING_PASSES = 7
#: How far an early step may overshoot unpunished. Later, that could keep the search in a cycle.
_LEEWAY = 1.5
_TOLERANCE = 0.2  # in log likelihood
_DFS = (3.0, 40.0)
_FIRST_DF = 5.0
# Student-t noise is chosen when its score is this many standard errors from normal, and points to
# fewer degrees of freedom than this.
_CLEAR, _NEARLY_NORMAL = 4.0, 30.0
_STEADY = 0.25  # a relative change of the noise variance
_NEAR = 10.0  # in log likelihood: a step short enough for the mean's response to be linear
_GROSS = 5.0  # values further out than this many standard deviations do not steer the start


class Study(NamedTuple):
    """Visits on [0, 1] with values of variance about 1, and a design with orthonormal columns."""

    visits: Visits
    design: Floats


@dataclass(frozen=True, eq=False)
class State:
    mean: Mean
    covariance: Covariance
    df: float | None
    #: A root of the posterior covariance of the covariance's parameters.
    root: Floats | None = None
    #: The share of visits outside the 95% interval from their subject's others; Student-t only.
    missed: float = 0.0
    converged: bool = False

    @classmethod
    def first(cls, study: Study, size: int, heavy: bool) -> Self:
        time, value = study.visits.time, np.clip(study.visits.value, -_GROSS, _GROSS)
        modes = Modes.for_study(study.visits, size)
        mean, variance = Mean.rough(modes, time, value, study.design.shape[1])
        return cls(mean, Covariance.vague(modes, variance), _FIRST_DF if heavy else None)

    def process(self) -> tuple[Process, Floats]:
        """The process, and its eigenfunctions on the modes."""
        modes = self.covariance.modes
        eigenvalues, axes = np.linalg.eigh(self.covariance.matrix)
        eigenvalues, axes = np.maximum(eigenvalues[::-1], 0), np.ascontiguousarray(axes[:, ::-1])
        mean, functions = modes.coefficients @ self.mean.curves.T, modes.coefficients @ axes
        noise = self.covariance.noise
        return Process(modes.splines, mean, functions, eigenvalues, noise, modes.size), axes


class HeavyTailsFound(Exception):
    """Normal noise does not fit, so the search should start again with Student-t noise."""


class _Move(NamedTuple):
    """The last pass's step, and what its quadratic said of it."""

    covariance: Floats
    noise: float
    slope: float
    distance: float


def search(study: Study, state: State, *, watch_tails: bool) -> State:
    """Passes from ``state``, which may be a fit to fewer subjects, until one moves nothing."""
    visits, design = study
    subjects, rows = int(np.count_nonzero(visits.counts)), visits.n_visits
    climber, caution, last = Climber(subjects, rows), 1.0, None
    ratios, shifts = np.empty((2, rows if state.df else 0))
    # A climb costs the same at any size, so a large study takes more steps between its passes.
    steps = 6 + min(subjects // 1000, 60)
    tolerance = _TOLERANCE * max(1, np.sqrt(subjects / 2000))
    steady, tested = state.root is not None, False
    for done in range(PASSES):
        process, axes = state.process()
        heavy = HeavyNoise(state.df, ratios, shifts, warm=done > 0) if state.df else None
        sums = sum_over_subjects(
            process, visits, design, heavy, watch_tails and steady and not tested
        )
        tested |= steady
        tails = Tails(*sums.tails)
        if heavy is None and _clearly_heavy(tails):
            raise HeavyTailsFound

        mean, moved = state.mean.improved(sums, axes)
        error = mean.error.reshape(-1, len(axes)) @ axes
        # Under Student-t noise, the tails also tell noise from signal.
        scale_curvature = rows / 2 + (2 * tails.information / state.df**2 if state.df else 0)
        quadratic = Quadratic.of(process, sums, scale_curvature, error.T @ error)
        gradient = axes @ quadratic.gradient @ axes.T
        before = start = state.covariance
        if done == 0:
            start = before.seeded(axes @ _expected_covariance(quadratic, subjects) @ axes.T)
        elif done > 1 and last is not None:
            leeway = _LEEWAY if done <= _LEARNING_PASSES else 1.0
            caution = _cautioned(caution, leeway, last, gradient, quadratic.noise_gradient)
        climbed = climber.climb(
            start,
            quadratic,
            axes,
            caution=caution,
            steps=steps,
            tolerance=tolerance,
            learn=done < _LEARNING_PASSES,
        )
        after, value = climbed.covariance, climbed.value
        last = _Move(
            after.matrix - before.matrix, after.noise - before.noise, value.gain, value.distance
        )
        moved += caution * value.distance
        # Under dropout the two are tied, and the search would creep if the mean lagged.
        if heavy is None and value.distance < _NEAR:
            change = after.matrix * (before.noise / after.noise) - before.matrix
            mean = replace(mean, curves=mean.curves + mean.response(change[None])[0])

        df = state.df
        if state.df:
            step = np.clip(tails.score / (caution * tails.information), -0.1, 0.1)
            df = 1 / float(np.clip(1 / state.df + step, 1 / _DFS[1], 1 / _DFS[0]))
            moved += (1 / df - 1 / state.df) ** 2 * tails.information / 2
            after = after.with_noise(variance_at(df, after.noise, state.df))
        state = State(mean, after, df, missed=tails.misses / rows)
        # A noise variance that is still far off would pass for heavy tails.
        steady = done > 0 and abs(last.noise) < _STEADY * after.noise
        # What is still moving after many passes is a direction that the data hardly mind.
        if tested and moved < tolerance * (1 + 0.3 * max(done - 5, 0)):
            return replace(state, root=climbed.root(), converged=True)
    return replace(state, root=climbed.root())


def _clearly_heavy(tails: Tails) -> bool:
    return tails.score > max(
        _CLEAR * np.sqrt(tails.information), tails.information / _NEARLY_NORMAL
    )


def _expected_covariance(quadratic: Quadratic, subjects: int) -> Floats:
    """The subjects' mean second moment given their visits: one step of EM."""
    spread = np.outer(quadratic.eigenvalues, quadratic.eigenvalues)
    return quadratic.covariance + 2 * quadratic.gradient * spread / subjects


def _cautioned(
    caution: float, leeway: float, last: _Move, gradient: Floats, noise_gradient: float
) -> float:
    """Where the model is wrong, the likelihood bends more than Fisher's curvature says.

    The change of slope along the last step shows by how much, and the next is shortened to match.
    """
    slope = float(np.vdot(gradient, last.covariance)) + noise_gradient * last.noise
    seen = (last.slope - slope) / (2 * last.distance + 1e-9)
    if seen > leeway * caution:
        return min(2.5 * caution, 1.1 * seen)
    return max(1.0, 0.8 * caution, min(seen, caution))
