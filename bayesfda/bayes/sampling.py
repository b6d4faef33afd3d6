"""Sampling a fit or a regression."""

import warnings

import numpy as np
import pymc as pm
import xarray as xr

from bayesfda.bayes import cost, traces
from bayesfda.bayes.chains import run_chains
from bayesfda.bayes.models import build_model, check_options
from bayesfda.bayes.populations import fit_of, known_process
from bayesfda.bayes.posterior import Posterior
from bayesfda.bayes.priors import Priors
from bayesfda.fitting import ConvergenceWarning, Fit
from bayesfda.numerics.threads import serial_blas
from bayesfda.options import check_count, check_probability
from bayesfda.regression import Regression

_FEWEST_DRAWS = 10


def sample(
    fit: Fit | Regression,
    *,
    population: str = "learned",
    noise: str = "normal",
    draws: int = 1000,
    tune: int = 400,
    chains: int = 4,
    seed: int | None = None,
    priors: Priors | None = None,
    n_components: int | None = None,
    model: pm.Model | None = None,
    target_accept: float = 0.85,
    cores: int | None = None,
) -> Posterior:
    """Draw from the posterior with NUTS. Chains that cannot be trusted raise a warning.

    Args:
        fit: A fit, or a regression for the joint model of curves and outcome.
        population: ``"learned"`` samples the mean, the covariance and the noise too. ``"fixed"``
            holds them, and a regression's coefficients, at the estimates.
        noise: ``"normal"``, or ``"student-t"`` for outliers.
        draws, tune: Kept and warm-up draws in each chain.
        chains: How many.
        seed: Of the random numbers. By default a fresh one, which the result records.
        priors: Of a learned population.
        n_components: Limits the model to exactly this many. By default it has the whole
            covariance, whatever number the fit reports.
        model: A changed model of this fit, which then decides population, noise and priors.
        target_accept: Closer to one takes smaller steps, which cures most divergences.
        cores: How many chains run at once. By default one a core.
    """
    check_options(fit, population, noise, priors, n_components)
    check_count("draws", draws, _FEWEST_DRAWS)
    check_count("tune", tune, _FEWEST_DRAWS)
    check_count("chains", chains)
    check_count("cores", 1 if cores is None else cores)
    check_probability("target_accept", target_accept)
    seed = seed_of(seed)
    curves = fit_of(fit)
    if model is not None:
        population, noise = kind_of(model, fit, priors, n_components)
    cost.check_memory(curves, population, n_components, draws * chains)
    if model is None:
        if population == "learned":
            cost.check_time(curves, noise, chains * (tune + draws))
        model = build_model(
            fit, population=population, noise=noise, priors=priors, n_components=n_components
        )
        priors = None if population == "fixed" else priors or Priors()

    found, statistics = run_chains(
        model,
        draws=int(draws),
        tune=int(tune),
        chains=int(chains),
        cores=cores,
        seed=seed % 2**64,
        target_accept=target_accept,
    )
    with serial_blas():
        if population == "fixed":
            groups = traces.fixed_groups(curves, model, found, n_components)
        else:
            groups = traces.learned_groups(curves, found, n_components)
    del found
    idata = xr.DataTree.from_dict(groups | {"sample_stats": statistics})
    posterior = Posterior(fit, idata, population, noise, seed, n_components, priors)
    posterior = traces.completed(posterior)
    if problems := posterior.diagnostics.problems:
        warnings.warn(" ".join(problems), ConvergenceWarning, stacklevel=2)
    return posterior


def seed_of(seed: int | None) -> int:
    """The user's seed, checked, or a fresh one."""
    if seed is None:
        return int(np.random.default_rng().integers(2**32))
    check_count("seed", seed, least=0)
    return int(seed)


def kind_of(
    model: pm.Model, source: Fit | Regression, priors: Priors | None, n_components: int | None
) -> tuple[str, str]:
    """The population and the noise of a user's model, once it is found to suit the fit."""
    if not isinstance(model, pm.Model):
        raise ValueError(f"model is a {type(model).__name__}. Pass a pm.Model, as in models/.")
    if priors is not None:
        raise ValueError("A model holds its own priors. Pass priors to build_model instead.")
    fit, names = fit_of(source), model.named_vars
    if "observed_value" in names and not np.array_equal(
        model["observed_value"].get_value(), fit.visits.value
    ):
        raise ValueError("The model was built from other data than this fit's. Build it again.")
    if "mode_covariance" in names:
        if ("mode_slope" in names) != isinstance(source, Regression):
            raise ValueError("A model has an outcome exactly if it is sampled with its regression.")
        limited = "tail" not in names and len(model.coords.get("loading") or ()) == n_components
        if n_components is not None and not limited:
            raise ValueError(
                f"The model is not limited to n_components={n_components}. Build it with that too."
            )
        return "learned", "student-t" if "noise_df" in names else "normal"
    process = known_process(fit, n_components)
    shape = fit.visits.n_subjects, len(process.eigenvalues)
    sized = names.get("turns", names.get("scores"))
    if sized is None or tuple(sized.shape.eval(mode="FAST_COMPILE"))[:2] != shape:
        raise ValueError(
            "The model must either call bayesfda.bayes.parts.observe, or have 'scores' of shape "
            f"{shape}: each subject on every component of the fit, or on n_components of them."
        )
    return "fixed", "student-t" if "df" in names and fit.noise_df else "normal"
