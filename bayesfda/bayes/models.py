"""The PyMC model of a fit or a regression."""

import numpy as np
import pymc as pm

from bayesfda import limits
from bayesfda.bayes import parts
from bayesfda.bayes.guide import Guide
from bayesfda.bayes.latent import latent_curves, widths_of
from bayesfda.bayes.populations import fit_of, known_process
from bayesfda.bayes.priors import Priors
from bayesfda.fitting import Fit
from bayesfda.numerics.threads import serial_blas
from bayesfda.options import check_choice, check_count
from bayesfda.regression import Regression

POPULATIONS = ("learned", "fixed")
NOISES = ("normal", "student-t")
MOST_SUBJECTS, MOST_VISITS = 20_000, 1_000_000


def build_model(
    fit: Fit | Regression,
    *,
    population: str = "learned",
    noise: str = "normal",
    priors: Priors | None = None,
    n_components: int | None = None,
) -> pm.Model:
    """The model that :func:`bayesfda.sample` samples, with the same options.

    Change it, or a copy of a script in ``models/``, and pass it back as ``model=``.
    """
    check_options(fit, population, noise, priors, n_components)
    with serial_blas():
        if population == "fixed":
            return _fixed(fit_of(fit), noise, n_components)
        return _learned(Guide(fit, noise, priors or Priors(), n_components))


def check_options(
    source: Fit | Regression,
    population: str,
    noise: str,
    priors: Priors | None,
    n_components: int | None,
) -> None:
    fit = fit_of(source)
    check_choice("population", population, POPULATIONS)
    check_choice("noise", noise, NOISES)
    if n_components is not None:
        check_count("n_components", n_components)
    if not isinstance(priors, Priors | None):
        raise ValueError(f"priors is a {type(priors).__name__}. Pass a bf.Priors(...).")
    if population == "fixed" and priors is not None:
        raise ValueError("A fixed population has no priors. Use population='learned'.")
    if population == "fixed" and noise == "student-t" and fit.noise_df is None:
        raise ValueError(
            "A fixed population takes its noise from the fit, whose noise is normal. Fit with "
            "noise='student-t', or use population='learned'."
        )
    fix = (
        "Use the fit's closed form, or sample a fit to some of the subjects and pass the others "
        "to the posterior as new data."
    )
    limits.check_size("The number of subjects to sample", fit.visits.n_subjects, MOST_SUBJECTS, fix)
    limits.check_size("The number of visits to sample", fit.visits.n_visits, MOST_VISITS, fix)


def _learned(guide: Guide) -> pm.Model:
    with pm.Model(coords=guide.coords) as model:
        mean = parts.mean_curve(guide)
        noise = (parts.normal_noise if guide.noise == "normal" else parts.student_noise)(guide)
        covariance = parts.covariance(guide, noise)
        outcome = parts.outcome_model(guide) if isinstance(guide.source, Regression) else None
        parts.observe(guide, mean, covariance, noise, outcome)
    return model


def _fixed(fit: Fit, noise: str, n_components: int | None) -> pm.Model:
    process, visits = known_process(fit, n_components), fit.visits
    coords = {
        "subject": visits.ids,
        "component": range(1, process.n_components + 1),
        "direction": range(widths_of(process, visits).sum()),
        "visit": range(visits.n_visits),
    }
    with pm.Model(coords=coords) as model:
        pm.Data("observed_value", visits.value, dims="visit")
        curves, residual = latent_curves(process, visits)
        # The likelihood is of the value less its mean, which keeps a far origin out of the sums.
        options = {"observed": pm.Data("residual", residual, dims="visit"), "dims": "visit"}
        sd = pm.Data("noise_sd", np.sqrt(process.noise_variance))
        if noise == "normal":
            pm.Normal("deviation", curves, sd, **options)
        else:
            df = pm.Data("df", np.float64(fit.noise_df))
            pm.StudentT("deviation", nu=df, mu=curves, sigma=sd * (1 - 2 / df) ** 0.5, **options)
    return model
