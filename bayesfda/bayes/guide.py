"""What a fit tells the sampler: units, a basis, and roughly where the posterior lies.

The approximations here choose coordinates and starting points. They enter no prior and no
likelihood, so a poor one slows the chains down and does not change what they converge to.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesfda.bayes.panel import VISITS, Rows
from bayesfda.bayes.populations import fit_of
from bayesfda.bayes.priors import STRAIGHT, Priors, bending
from bayesfda.estimators.estimate import Settings
from bayesfda.estimators.likelihood.basis import Modes, first_size
from bayesfda.fitting import Fit
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.splines import Splines
from bayesfda.numerics.threads import blocks
from bayesfda.process import Process
from bayesfda.regression import Regression
from bayesfda.subjects import Subjects

# In standard errors of its eigenvalue: a component above the first gets a loading, and above the
# second it is sure enough to fix the loadings' rotation by.
_SEEN, _FIRM = 2.0, 4.0
_SPARE_LOADINGS = 2


class Approximation(NamedTuple):
    """A Gaussian near the posterior of an array whose prior has this ``variance``."""

    centre: Floats
    covariance: Floats  # of the flattened array
    variance: Floats


class Orientation(NamedTuple):
    axes: Floats  # (mode, loading): the fit's leading eigenfunctions
    firmness: Floats  # how tightly each loading is held to its axis; zero leaves it free


def unit_modes(fit: Fit) -> Modes:
    """On time from 0 to 1."""
    start, end = fit.time_range
    size = fit.process.basis.size if fit.method == "likelihood" else first_size(fit.visits)
    unit = replace(fit.visits, time=(fit.visits.time - start) / (end - start))
    return Modes.for_study(unit, size)


def modes_of(fit: Fit) -> tuple[Splines, Floats]:
    """Splines on the study's range, and modes (spline, mode) of mean square one over it."""
    modes = unit_modes(fit)
    return Splines(*fit.time_range, modes.splines.breaks), modes.coefficients


@dataclass(frozen=True, eq=False)
class Guide:
    """A study in standard units, for a fit or a regression."""

    source: Fit | Regression
    noise: str = "normal"
    priors: Priors = field(default_factory=Priors)
    #: The number of loadings. By default two more than the components that the data show.
    n_components: int | None = None

    @property
    def fit(self) -> Fit:
        return fit_of(self.source)

    @cached_property
    def modes(self) -> tuple[Splines, Floats]:
        return modes_of(self.fit)

    @property
    def n_modes(self) -> int:
        return self.modes[0].size

    @cached_property
    def n_loadings(self) -> int:
        if self.n_components is None:
            return min(int(np.sum(self._signal > _SEEN)) + _SPARE_LOADINGS, self.n_modes)
        if self.n_components > self.n_modes:
            raise ValueError(
                f"n_components={self.n_components} is more than the {self.n_modes} functions of "
                "this study's basis. Ask for fewer."
            )
        return self.n_components

    @property
    def coords(self) -> dict[str, list]:
        coords: dict[str, list] = {
            "term": ["Intercept", *self.fit.effects],
            "mode": list(range(self.n_modes)),
            "mode_2": list(range(self.n_modes)),
            "loading": list(range(1, self.n_loadings + 1)),
            "visit": list(range(self.fit.visits.n_visits)),
        }
        if isinstance(self.source, Regression):
            coords["outcome_term"] = list(self.source.terms)
            coords["coefficient"] = list(range(len(self.source.terms) + self.n_modes))
        return coords

    @cached_property
    def centre(self) -> float:
        given = self.priors.centre
        return float(self.fit.visits.value.mean() if given is None else given)

    @cached_property
    def scale(self) -> float:
        return float(self.priors.scale or self.fit.visits.value.std())

    @cached_property
    def design(self) -> tuple[Floats, Floats]:
        """(subject, term) with columns of unit size, and the sizes that they had."""
        return _unit_columns(self.fit.process.covariates.design(self.fit.visits))

    @property
    def rows(self) -> Rows:
        """The visits in standard units, with one noise variance for all."""
        visits, (basis, modes) = self.fit.visits, self.modes
        return Rows(
            visits.counts,
            self.design[0],
            np.ones(visits.n_subjects),
            basis.evaluate(modes, visits.time),
            (visits.value - self.centre) / self.scale,
            np.full(visits.n_visits, VISITS),
        )

    @cached_property
    def outcome_design(self) -> tuple[Floats, Floats]:
        return _unit_columns(self.regression.covariates.design(self.fit.visits))

    @property
    def regression(self) -> Regression:
        if not isinstance(self.source, Regression):
            raise ValueError("An outcome needs a regression. Pass the result of bf.regress.")
        return self.source

    @cached_property
    def outcome(self) -> tuple[Floats, float, float]:
        """The outcomes in standard units, their origin and their unit."""
        values = self.regression.observed.to_numpy()
        if self.regression.family == "binary":
            return values, 0.0, 1.0
        centre, scale = float(np.nanmean(values)), float(np.nanstd(values))
        return (values - centre) / scale, centre, scale

    @property
    def noise_df(self) -> float | None:
        return self._pilot.noise_df

    @property
    def noise_scale(self) -> float:
        share = 1 - 2 / self.noise_df if self.noise_df else 1
        return float(np.sqrt(self._process.noise_variance * share))

    @property
    def subjects_sd(self) -> float:
        """The root mean square of subjects' deviations from the mean curve."""
        return float(np.sqrt(self._process.eigenvalues.sum()))

    @cached_property
    def mean(self) -> Approximation:
        """(term, mode)."""
        precision, pull = self._evidence
        design, start = self.design[0], self._in_modes(self._process.mean).T
        products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
        information = _by_blocks(products.T @ precision.reshape(len(design), -1), *start.shape)
        shape = bending(self.n_modes)
        bend = np.mean((start[:, STRAIGHT:8] / shape[STRAIGHT:8]) ** 2, axis=1) + 1e-4
        variance = bend[:, None] * shape**2 + (shape == 0) * self.priors.mean_trend**2
        return _update(
            information, information @ start.ravel() + np.ravel(design.T @ pull), variance
        )

    @cached_property
    def orientation(self) -> Orientation:
        count = self.n_loadings
        signal = self._signal[:count] * self._excess / self._process.eigenvalues[:count].clip(1e-30)
        firm = np.logical_and.accumulate(signal > _FIRM)
        return Orientation(self._axes[:, :count], np.where(firm, signal**2, 0.0))

    @cached_property
    def loadings(self) -> Approximation:
        """(loading, mode), from the Fisher information of the covariance ``L' L``."""
        precision, (axes, firmness) = self._evidence[0], self.orientation
        count, size, firm = self.n_loadings, self.n_modes, firmness > 0
        full = (axes * np.sqrt(self._excess)).T
        start, flat = full * firm[:, None], precision.reshape(len(precision), -1)
        reach = start @ precision
        information = _by_blocks((reach @ start.T).reshape(len(flat), -1).T @ flat, count, size)
        crossed = reach.reshape(len(flat), -1).T @ reach.reshape(len(flat), -1)
        shaped = information.reshape(count, size, count, size)
        shaped += crossed.reshape(shaped.shape).transpose(2, 1, 0, 3)
        pull = information @ start.ravel()

        # A loading that is near zero is held by the fourth power of its size, which is matched by
        # the information that it would have at its own typical size.
        shown = full[~firm].T @ full[~firm] / max(int(np.sum(~firm)), 1)
        spread = np.diag(self._spectrum)
        for _ in range(12):
            hold = ((flat @ spread.ravel()) @ flat).reshape(size, size)
            spread = (spread + shown + np.linalg.inv(hold + np.diag(1 / self._spectrum))) / 2
        for later in range(count):
            if not firm[later]:
                shaped[later, :, later] += np.linalg.inv(spread) - np.diag(1 / self._spectrum)
            for k in np.flatnonzero(firm[:later]):
                stiffness = (firmness[k] + firmness[later]) / self._excess[k]
                shaped[later, :, later] += stiffness * np.outer(axes[:, k], axes[:, k])
        return _update(information, pull, np.tile(self._spectrum, (count, 1)))

    @cached_property
    def waves(self) -> tuple[Floats, Floats]:
        """The tail's waves (mode, wave), and the logs of their frequencies over its knee."""
        modes = unit_modes(self.fit)
        step = (modes.frequencies[1] - modes.frequencies[0]) / self.n_loadings
        return modes.waves * np.sqrt(step), np.log(modes.frequencies / self.n_loadings)

    @cached_property
    def tail_as_noise(self) -> float:
        """How much noise variance a unit of tail passes for.

        That is ``tr(P T P) / tr(P P)``, summed over subjects, for their precision matrices ``P``.
        """
        (waves, frequency), process = self.waves, self._process
        tail = waves / (1 + np.exp(self.priors.tail_decay[0] * frequency)) @ waves.T
        covariance, once = (self._axes * process.eigenvalues) @ self._axes.T, self._evidence[0]
        twice = np.sum(once - once @ covariance @ once, axis=0)
        whole = self.fit.visits.n_visits - np.sum(covariance * once.sum(axis=0))
        whole -= np.sum(covariance * twice)
        return float(np.clip(np.sum(tail * twice) * process.noise_variance / whole, 0, 2))

    @cached_property
    def coefficients(self) -> Approximation:
        """The outcome's effects, then its slope on each mode for a curve in subjects' sds."""
        outcome, seen = self.outcome[0], ~np.isnan(self.outcome[0])
        covariance = (self._axes * self._process.eigenvalues) @ self._axes.T
        curves = self._evidence[1] @ covariance
        curves += self.design[0][:, 1:] @ self._in_modes(self._process.mean).T[1:]
        regressors = np.hstack([self.outcome_design[0], curves / self.subjects_sd])[seen]
        variance = np.r_[
            np.full(self.outcome_design[0].shape[1], self.priors.outcome_effect**2),
            slope_shape(self.n_modes) ** 2 * self.priors.slope_size[0] ** 2,
        ]
        fitted, outcome = np.zeros(seen.sum()), outcome[seen]
        for _ in range(6):
            if self.regression.family == "binary":
                chance = 1 / (1 + np.exp(-fitted))
                weight, miss = chance * (1 - chance), outcome - chance
            else:
                weight = np.full(len(outcome), 1 / (np.mean((outcome - fitted) ** 2) + 1e-3))
                miss = weight * (outcome - fitted)
            information = (regressors.T * weight) @ regressors
            found = _update(information, regressors.T @ (weight * fitted + miss), variance)
            fitted = regressors @ found.centre
        return found

    @cached_property
    def _pilot(self) -> Fit:
        """A likelihood fit with this noise. A kernel fit is too far from the posterior's bulk."""
        fit = self.fit
        if fit.method == "likelihood" and (fit.noise_df is None) == (self.noise == "normal"):
            return fit
        defaults = Settings()
        return fit.refit(
            method="likelihood",
            noise=self.noise,
            bandwidth=None,
            kernel=defaults.kernel,
            n_components=defaults.n_components,
        )

    @cached_property
    def _process(self) -> Process:
        """The pilot's population in standard units, on as many eigenfunctions as modes."""
        process, (basis, modes) = self._pilot.process, self.modes
        time, weights = basis.quadrature()
        projection = (basis.evaluate(modes, time).T * weights) @ process.basis.matrix(time)
        projection /= basis.length * self.scale
        loadings = projection @ (process.eigenfunctions * np.sqrt(process.eigenvalues))
        variances, axes = np.linalg.eigh(loadings @ loadings.T)
        mean = process.mean * self.design[1]
        mean[:, 0] -= self.centre
        return Process(
            basis,
            modes @ projection @ mean,
            modes @ axes[:, ::-1],
            np.maximum(variances[::-1], 0),
            process.noise_variance / self.scale**2,
            basis.size,
        )

    def _in_modes(self, functions: Floats) -> Floats:
        return np.linalg.solve(self.modes[1], functions)

    @cached_property
    def _axes(self) -> Floats:
        return self._in_modes(self._process.eigenfunctions)

    @cached_property
    def _evidence(self) -> tuple[Floats, Floats]:
        """Each subject's ``X' Sigma^-1 X`` and ``X' Sigma^-1 r``, on the modes."""
        visits = self.fit.visits
        standard = replace(visits, value=(visits.value - self.centre) / self.scale)
        subjects = Subjects(self._process, standard, noise_df=self.noise_df)
        subjects.design = self.design[0]
        parts = [subjects.evidence(part) for part in blocks(visits.n_subjects)]
        precision = np.concatenate([self._axes @ part.precision @ self._axes.T for part in parts])
        return precision, np.concatenate([part.pull for part in parts]) @ self._axes.T

    @cached_property
    def _signal(self) -> Floats:
        """Each eigenvalue over its standard error."""
        along = np.einsum("ipk,pk->ik", self._evidence[0] @ self._axes, self._axes)
        return self._process.eigenvalues * np.sqrt(np.sum(along**2, axis=0) / 2)

    @cached_property
    def _spectrum(self) -> Floats:
        """A loading's variance along each mode: the pilot's, made to fall steadily."""
        variance = self._axes**2 @ self._process.eigenvalues / self.n_loadings
        falling = np.maximum.accumulate(variance[::-1])[::-1]
        return falling + 1e-2 * falling[0] / (1 + np.arange(self.n_modes)) ** 4

    @cached_property
    def _excess(self) -> Floats:
        """The part of each leading eigenvalue that is left to the loadings."""
        eigenvalues, count = self._process.eigenvalues, self.n_loadings
        tail = eigenvalues[count:].max(initial=0) * (self.n_components is None)
        return np.maximum(eigenvalues - tail, eigenvalues / 2)[:count]


def slope_shape(size: int) -> Floats:
    """The sd of the slope on each mode, over that of its level."""
    shape = bending(size)
    return np.where(shape == 0, 1.0, shape)


def _unit_columns(design: Floats) -> tuple[Floats, Floats]:
    sizes = np.sqrt(np.mean(design**2, axis=0))
    return design / sizes, sizes


def _by_blocks(products: Floats, count: int, size: int) -> Floats:
    """From ((k, l), (p, q)) to ((k, p), (l, q))."""
    return (
        products.reshape(count, count, size, size).swapaxes(1, 2).reshape(count * size, -1).copy()
    )


def _update(information: Floats, pull: Floats, variance: Floats) -> Approximation:
    sd = np.sqrt(variance.ravel())
    scaled = information * np.outer(sd, sd) + np.eye(len(sd))
    covariance = np.linalg.inv(scaled) * np.outer(sd, sd)
    return Approximation((covariance @ pull).reshape(variance.shape), covariance, variance)
