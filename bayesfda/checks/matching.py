"""The closed form that answers the same question as a posterior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesfda.bayes.posterior import Posterior
from bayesfda.fitting import Fit
from bayesfda.inference import spectrum
from bayesfda.numerics.arrays import Floats
from bayesfda.population import Population
from bayesfda.prediction import ClosedForm
from bayesfda.predictive import Gaussian, Predictive
from bayesfda.process import Process
from bayesfda.regression import Regression, regress
from bayesfda.regression.regressors import Regressors
from bayesfda.subjects import Subjects
from bayesfda.visits import Visits

NOISE_NAMES = {"normal": "normal", "student-t": "Student-t"}


class Match(NamedTuple):
    curves: ClosedForm
    #: Whether both routes target one distribution, so that only Monte Carlo error parts them.
    exact: bool
    #: How many leading components have scores that both routes define alike.
    identified: int
    #: What turns each of the closed form's scores the way of the sampled one.
    signs: Floats
    linear_predictor: Callable[[Visits], Predictive] | None
    outcome: Callable[[Visits], Predictive] | None
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class _Known(Population):
    """A plug-in population that may keep the fit's Student-t noise."""

    noise_df: float | None = None

    def subjects(self, visits: Visits) -> Subjects:
        return Subjects(self.process.positive, visits, None, self.noise_df)


def match(source: Fit | Regression | Population, posterior: Posterior) -> Match:
    if not isinstance(posterior, Posterior) or not isinstance(
        source, Fit | Regression | Population
    ):
        raise TypeError(
            f"A {type(source).__name__} cannot be compared with a {type(posterior).__name__}. "
            "Call compare(fit, posterior) with the results of bf.fit or bf.regress, and bf.sample."
        )
    model = source if isinstance(source, Regression) else None
    curves = source.fit if isinstance(source, Regression) else source
    if not (curves.visits or posterior.visits).same_as(posterior.visits):
        raise ValueError(
            "The closed form and the posterior come from different data. Compare a posterior with "
            "the fit that it was sampled from."
        )
    if model is not None:
        if posterior.regression is None:
            raise ValueError(
                "The posterior has no outcome. Sample the regression, or compare regression.fit."
            )
        if model.family != posterior.regression.family or not np.array_equal(
            model.observed, posterior.regression.observed, equal_nan=True
        ):
            raise ValueError(
                "The regression and the posterior come from different data: their outcomes differ."
            )
    if posterior.population == "fixed":
        return _fixed(curves, model, posterior)
    if not isinstance(curves, Fit):
        raise ValueError(
            "A plug-in population is taken as known, and this posterior's was learned. Compare "
            "the fit itself, or sample with population='fixed'."
        )
    return _learned(curves, model, posterior)


def _fixed(source: Fit | Population, model: Regression | None, posterior: Posterior) -> Match:
    process, notes = source.process.positive, []
    found = source.noise_df if isinstance(source, Fit) else None
    df = found if posterior.noise == "student-t" else None
    if posterior.n_components is not None:
        process = process.leading(posterior.n_components)
        notes.append(f"Both routes are limited to n_components={posterior.n_components}.")
    if df is not None:
        notes.append("Both have Student-t noise, under which the closed form is an approximation.")
    elif posterior.noise == "student-t":
        notes.append("The draws have Student-t noise and the closed form normal noise.")
    elif found is not None:
        notes.append(
            "Both have normal noise, as the plug-in does. The fit's own noise is Student-t."
        )
    known = _Known(process, posterior.visits, source.columns, df)

    def predict(visits: Visits, noise: float = 0.0) -> Predictive:
        assert model is not None
        # The covariates' shifts of the curve lie along all components, also those without variance.
        count, whole = len(process.eigenvalues), model.fit.process
        regressors = Regressors(Subjects(whole, visits), model.covariates)
        effects, slope = np.split(model.coefficients, [regressors.n_terms])
        scores, covariance = known.subjects(visits).curves(slice(None))
        mean = regressors.design @ effects + regressors.shift(slice(None), slope)
        sd = np.sqrt(covariance @ slope[:count] @ slope[:count] + noise)
        return Gaussian.from_factor(
            {"subject": visits.ids}, mean + scores @ slope[:count], sd[:, None]
        )

    noise = 0.0 if model is None else model.noise_variance
    return Match(
        known,
        posterior.noise == "normal",
        process.n_components,
        _signs(process, posterior),
        predict if model else None,
        (lambda visits: predict(visits, noise)) if model and model.family == "normal" else None,
        tuple(notes),
    )


def _learned(fit: Fit, model: Regression | None, posterior: Posterior) -> Match:
    own = "normal" if fit.noise_df is None else "student-t"
    drawn, notes = NOISE_NAMES[posterior.noise], []
    if own == posterior.noise:
        notes.append(f"Both have {drawn} noise.")
    elif fit.method == "likelihood":
        notes.append(
            f"The fit's noise is {NOISE_NAMES[own]} and the draws' is {drawn}, so the closed form "
            f"was fitted again with {drawn} noise. To check the fit itself, sample with "
            f"noise='{own}'."
        )
        again = fit.refit(noise=posterior.noise)
        count = min(fit.n_components, again.process.rank)
        fit = replace(
            again, estimate=replace(again.estimate, process=again.process.reporting(count))
        )
        if model is not None:
            model = regress(
                fit,
                model.observed,
                covariates=model.covariates.formula,
                family=model.family,
                method=model.method,
            )
    else:
        notes.append("The draws have Student-t noise, which a kernel fit cannot have.")
    if posterior.n_components is not None:
        notes.append(
            f"The draws are limited to n_components={posterior.n_components} and the closed form "
            "is not, so a gap may be that of the models."
        )
    return Match(
        fit,
        False,
        spectrum(fit).supported,
        _signs(fit.process, posterior),
        model.linear_predictor if model else None,
        model.outcome if model and model.family == "normal" else None,
        tuple(notes),
    )


def _signs(process: Process, posterior: Posterior) -> Floats:
    count = min(process.n_components, len(posterior.components))
    time, weights = process.basis.quadrature()
    own, sampled = (
        side.basis.evaluate(side.eigenfunctions[:, :count], time)
        for side in (process, posterior.fit.process)
    )
    return np.where(weights @ (own * sampled) < 0, -1.0, 1.0)
