"""The result of sampling, with the same questions as a fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import expit

from bayesfda.bayes.diagnostics import Diagnostics, diagnose
from bayesfda.bayes.populations import Populations, fit_of, flat, known_process
from bayesfda.bayes.priors import Priors
from bayesfda.bayes.subject_draws import NOISE, OUTCOME, Latent, Sampled, SubjectDraws
from bayesfda.fitting import Fit
from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.splines import Splines
from bayesfda.options import check_choice, check_count
from bayesfda.prediction import row_layout
from bayesfda.predictive import Draws, Layout, Predictive
from bayesfda.reading import Data
from bayesfda.regression import Regression
from bayesfda.regression.bernoulli import Bernoulli
from bayesfda.views import Shown, View
from bayesfda.visits import Visits


class _Outcome(NamedTuple):
    effects: Floats  # (term, draw)
    slope: Floats  # (spline, draw)
    noise_variance: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Shown):
    """Draws for a fit or a regression. Made by :func:`bayesfda.sample`.

    A new subject needs no new chain: its scores are drawn given each draw of the population.
    """

    source: Fit | Regression
    idata: xr.DataTree
    population: str
    noise: str
    seed: int
    #: The number of components that the model was limited to, if it was.
    n_components: int | None = None
    #: None for a fixed population, and for a model that the user built.
    priors: Priors | None = None

    @property
    def fit(self) -> Fit:
        return fit_of(self.source)

    @property
    def regression(self) -> Regression | None:
        return self.source if isinstance(self.source, Regression) else None

    @property
    def visits(self) -> Visits:
        return self.fit.visits

    @property
    def chains(self) -> int:
        return self.idata["posterior"].sizes["chain"]

    @property
    def draws(self) -> int:
        """In each chain."""
        return self.idata["posterior"].sizes["draw"]

    @property
    def components(self) -> Ints:
        """The labels of the reported components, from 1."""
        return self.fit.components[: self.populations.rank]

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return diagnose(self.idata, self.population)

    @cached_property
    def populations(self) -> Populations:
        """The population's draws as arrays."""
        if self.population == "fixed":
            df = None if self.noise == "normal" else self.fit.noise_df
            process = known_process(self.fit, self.n_components)
            return Populations.fixed(process, self.chains * self.draws, df)
        basis = Splines(*self.fit.time_range, self.idata["constant_data"]["breaks"].to_numpy())
        return Populations.learned(basis, self.idata["posterior"].to_dataset())

    def subjects(self, visits: Visits) -> SubjectDraws:
        """The unlabelled draws from which every distribution is made."""
        process = self.fit.process
        process.check_times(visits.time, "A visit at time")
        design = process.covariates.design(visits)
        return SubjectDraws(self.populations, visits, design, self.seed, self._latent)

    def scores(self, data: Data | None = None) -> Sampled:
        """(subject, component). Each draw is on that draw's own eigenfunctions."""
        subjects, width = self.subjects(self.fit.read(data)), len(self.components)
        layout = Layout.of({"subject": subjects.visits.ids, "component": self.components})
        if data is None and "scores" in self.idata["posterior"].data_vars:
            held = flat(self.idata["posterior"]["scores"]).reshape(self._count, -1)
            return Sampled(layout, self._count, lambda cells: held[:, cells].T.astype(float))
        return Sampled(
            layout,
            self._count,
            lambda cells: subjects.draw(cells[0] // width).scores[cells % width],
        )

    def trajectories(
        self,
        data: Data | None = None,
        times: ArrayLike | None = None,
        *,
        derivative: int = 0,
        n_components: int | None = None,
    ) -> Sampled:
        """(subject, time): each noise-free curve, or with ``derivative=1`` its rate of change.

        With ``n_components``, the curve's projection on that many components.
        """
        check_choice("derivative", derivative, (0, 1))
        if n_components is not None:
            check_count("n_components", n_components)
            check_choice("n_components", n_components, range(1, self.populations.rank + 1))
        subjects, time = self.subjects(self.fit.read(data)), self.fit.process.times(times)
        matrix, width = self.populations.basis.matrix(time, int(derivative)), len(time)
        return Sampled(
            Layout.of({"subject": subjects.visits.ids, "time": time}),
            self._count,
            lambda cells: matrix[cells % width] @ subjects.curve(cells[0] // width, n_components),
        )

    def forecast(self, history: Data | None = None, *, at: Data) -> Sampled:
        """(row): a new measurement, noise included, at each (id, time) row of ``at``."""
        schedule, populations = self.fit.schedule(history, at), self.populations
        subjects, owner = self.subjects(schedule.history), schedule.owner
        order = np.lexsort((schedule.time, owner))
        turn = np.empty_like(order)
        turn[order] = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])

        def of_subject(rows: Ints) -> Floats:
            subject = owner[rows[0]]
            noise = [populations.noise(subjects.rng(subject, NOISE, k), 1) for k in turn[rows]]
            curve = populations.basis.matrix(schedule.time[rows]) @ subjects.curve(subject)
            return curve + np.concatenate(noise)

        return Sampled(row_layout(schedule), self._count, of_subject)

    def mean_distribution(self, times: ArrayLike | None = None) -> Predictive:
        """(time): the mean curve. With covariates, that of the training subjects' average."""
        return self._function(self.populations.mean[:, :, 0].T, times)

    def effect(self, name: str, times: ArrayLike | None = None) -> Predictive:
        """(time): the shift of the mean curve for one unit of a covariate of the fit."""
        check_choice("name", name, self.fit.effects)
        return self._function(
            self.populations.mean[:, :, 1 + self.fit.effects.index(name)].T, times
        )

    def slope(self, times: ArrayLike | None = None) -> Predictive:
        """(time): the change of the linear predictor for a unit of curve over a unit of time."""
        return self._function(self._outcome.slope, times)

    @property
    def effects(self) -> Predictive:
        """(term): the outcome's intercept, at average covariates, and the effect of each."""
        return self._held({"term": list(self._regression.terms)}, self._outcome.effects)

    def linear_predictor(self, data: Data | None = None) -> Sampled:
        """(subject): the expected outcome, or its log odds, from the subject's visits alone."""
        return self._predict(data, noisy=False)

    def outcome(self, data: Data | None = None) -> Predictive:
        """(subject): a new outcome, noise included. If binary, ``.mean`` is its probability."""
        if self._regression.family == "normal":
            return self._predict(data, noisy=True)
        ids = self.fit.read(data).ids
        chance = np.empty(len(ids))
        for places, draws in self.linear_predictor(data).blocks():
            chance[places] = expit(draws).mean(axis=1)
        return Bernoulli(Layout.of({"subject": ids}), chance)

    def view(self) -> View:
        what = (
            "curves" if self.regression is None else f"curves and {self.regression.observed.name}"
        )
        about = (
            f"{self.chains} chain(s) of {self.draws:,} NUTS draws for the {what} of "
            f"{self.visits.n_subjects:,} subjects, with {self.noise} noise."
        )
        title = f"Posterior with a {self.population} population"
        return View(title, [about, *self.diagnostics.sentences], self.diagnostics.table)

    @property
    def _count(self) -> int:
        return self.populations.count

    @cached_property
    def _latent(self) -> Latent | None:
        return Latent(self.fit, self.idata) if self.population == "fixed" else None

    @property
    def _regression(self) -> Regression:
        if self.regression is None:
            raise ValueError("This posterior has no outcome. Sample the result of bf.regress.")
        return self.regression

    @cached_property
    def _outcome(self) -> _Outcome:
        model, draws = self._regression, self.idata["posterior"]
        if self.population == "fixed":
            effects, slope = np.split(model.coefficients[:, None], [len(model.terms)])
            slope = self.fit.process.eigenfunctions @ slope
            return _Outcome(effects, slope, np.array([model.noise_variance]))
        noise = flat(draws["outcome_noise_variance"]) if model.family == "normal" else np.zeros(1)
        return _Outcome(flat(draws["effects"]).T, flat(draws["spline_slope"]).T, noise)

    def _predict(self, data: Data | None, *, noisy: bool) -> Sampled:
        subjects, (effects, slope, noise) = self.subjects(self.fit.read(data)), self._outcome
        design = self._regression.covariates.design(subjects.visits)
        weights, average = self.populations.basis.gram @ slope, self.populations.mean[:, :, 0].T

        def of_subject(cells: Ints) -> Floats:
            subject = cells[0]
            draws = design[subject] @ effects + np.sum(
                weights * (subjects.curve(subject) - average), 0
            )
            if noisy:
                draws += np.sqrt(noise) * subjects.rng(subject, OUTCOME).standard_normal(len(draws))
            return np.tile(draws, (len(cells), 1))

        return Sampled(Layout.of({"subject": subjects.visits.ids}), self._count, of_subject)

    def _function(self, coefficients: Floats, times: ArrayLike | None) -> Predictive:
        time = self.fit.process.times(times)
        return self._held({"time": time}, self.populations.basis.matrix(time) @ coefficients)

    def _held(self, axes: dict[str, ArrayLike], draws: Floats) -> Predictive:
        return Draws.from_array(axes, np.broadcast_to(draws.T, (self._count, len(draws))))
