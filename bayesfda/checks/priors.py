"""Whether the priors allow a study like the one at hand."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from bayesfda import limits
from bayesfda.bayes import traces
from bayesfda.bayes.chains import prior_draws
from bayesfda.bayes.guide import modes_of
from bayesfda.bayes.models import build_model
from bayesfda.bayes.populations import Populations, fit_of, flat
from bayesfda.bayes.priors import Priors
from bayesfda.bayes.sampling import kind_of, seed_of
from bayesfda.fitting import Fit
from bayesfda.numerics.arrays import Floats
from bayesfda.options import check_count
from bayesfda.regression import Regression
from bayesfda.views import Shown, View
from bayesfda.visits import Visits

_LEVELS = {"lower": 0.005, "median": 0.5, "upper": 0.995}
_FEWEST_DRAWS = 100


@dataclass(frozen=True, eq=False, repr=False)
class PriorCheck(Shown):
    """Made by :func:`bayesfda.prior_predictive`."""

    #: A row a statistic: its ``observed`` value, the ``lower`` limit, ``median`` and ``upper``
    #: limit of the middle 99% of the simulated studies, and whether it ``passes`` by lying inside.
    table: pd.DataFrame
    #: With the groups ``prior``, ``observed_data`` and ``prior_predictive``, which holds each
    #: visit's ``value`` and noise-free ``curve``, and each subject's ``outcome`` if there is one.
    idata: xr.DataTree

    @property
    def passes(self) -> bool:
        return bool(self.table["passes"].all())

    @property
    def conclusion(self) -> str:
        if self.passes:
            return "The priors allow a study like this one."
        failed = ", ".join(self.table.index[~self.table["passes"]])
        return (
            f"The priors hardly allow this study's {failed}, so they may pull the posterior away "
            "from the data. Widen them with bf.Priors(...)."
        )

    def view(self) -> View:
        return View("Prior predictive check", [self.conclusion], self.table)


def prior_predictive(
    fit: Fit | Regression,
    *,
    noise: str = "normal",
    priors: Priors | None = None,
    n_components: int | None = None,
    model: Any = None,
    draws: int = 500,
    seed: int | None = None,
) -> PriorCheck:
    """Simulate ``draws`` studies from the learned model's priors, at this study's visit times.

    The other options are those of :func:`bayesfda.sample`.
    """
    check_count("draws", draws, _FEWEST_DRAWS)
    curves, seed = fit_of(fit), seed_of(seed)
    visits = curves.visits
    limits.check_size("Draws x visits", draws * visits.n_visits, limits.CELLS, "Use fewer draws.")
    if model is None:
        model = build_model(fit, noise=noise, priors=priors, n_components=n_components)
    elif kind_of(model, fit, priors, n_components)[0] == "fixed":
        raise ValueError("A fixed population has no priors. Pass a model of a learned one.")
    prior = traces.learned_groups(curves, prior_draws(model, draws, seed), n_components)[
        "posterior"
    ]

    studies = list(_studies(fit, prior, np.random.default_rng([seed, 1])))
    observed = {"value": visits.value}
    if isinstance(fit, Regression):
        observed["outcome"] = fit.observed.to_numpy()
    simulated = pd.DataFrame([_statistics(visits, study) for study in studies])
    table = pd.DataFrame({"observed": _statistics(visits, observed)}).rename_axis("statistic")
    table = table.assign(**{name: simulated.quantile(level) for name, level in _LEVELS.items()})
    table["passes"] = table["observed"].between(table["lower"], table["upper"])

    dims = {"curve": "visit", "value": "visit", "outcome": "subject"}
    replicates = {
        name: ((*traces.DRAW, dims[name]), np.stack([study[name] for study in studies])[None])
        for name in studies[0]
    }
    groups = {
        "prior": prior,
        "prior_predictive": xr.Dataset(replicates, {dim: prior[dim] for dim in traces.DRAW}),
        "observed_data": xr.Dataset({name: (dims[name], x) for name, x in observed.items()}),
    }
    return PriorCheck(table, xr.DataTree.from_dict(groups))


def _studies(
    source: Fit | Regression, prior: xr.Dataset, rng: np.random.Generator
) -> Iterator[dict[str, Floats]]:
    """For each draw of the population, new subjects' values and outcomes."""
    fit = fit_of(source)
    visits, populations = fit.visits, Populations.learned(modes_of(fit)[0], prior)
    design, splines = fit.process.covariates.design(visits), populations.basis.matrix(visits.time)
    for draw in range(populations.count):
        one = populations.take(np.array([draw]))
        weights = rng.standard_normal((visits.n_subjects, one.rank))
        curves = design @ one.mean[0].T + weights @ one.loadings[0].T
        curve = np.sum(splines * curves[visits.owner], axis=1)
        study = {"curve": curve, "value": curve + one.noise(rng, visits.n_visits)[:, 0]}
        if isinstance(source, Regression):
            slope = one.basis.gram @ flat(prior["spline_slope"])[draw]
            expected = source.covariates.design(visits) @ flat(prior["effects"])[draw]
            expected += (curves - one.mean[0, :, 0]) @ slope
            if source.family == "binary":
                outcome = rng.binomial(1, expit(expected))
            else:
                outcome = rng.normal(expected, flat(prior["outcome_noise_variance"])[draw] ** 0.5)
            study["outcome"] = np.where(source.observed.isna(), np.nan, outcome)
        yield study


def _statistics(visits: Visits, study: dict[str, Floats]) -> dict[str, Any]:
    value, outcome = study["value"], study.get("outcome")
    totals = np.bincount(visits.owner, value, visits.n_subjects)
    seen, steps = visits.counts > 0, np.diff(value)[np.diff(visits.owner) == 0]
    found = {
        "mean of values": value.mean(),
        "sd of values": value.std(),
        "sd of subjects' means": np.std(totals[seen] / visits.counts[seen]),
        "sd of changes between visits": steps.std(),
    }
    if outcome is not None:
        found |= {"mean of outcomes": np.nanmean(outcome), "sd of outcomes": np.nanstd(outcome)}
    return found
