"""A methods paragraph that could go into a paper."""

import platform
from importlib.metadata import version

import bayesfda
from bayesfda.fitting import Fit
from bayesfda.regression import Regression
from bayesfda.reporting.analysis import Analysis
from bayesfda.reporting.words import counted


def methods_of(analysis: Analysis) -> str:
    fit, checked, posterior = analysis.fit, analysis.calibration, analysis.posterior
    sentences = [
        f"Each subject's {fit.columns.value} was modelled as a smooth curve, drawn from a Gaussian "
        "process and measured with independent noise (functional principal component analysis).",
        _estimator(fit),
        f"We report {counted(fit.n_components, 'component')}, {_rule(fit.settings.n_components)}; "
        "subjects' curves use all components.",
        "Visit times and dropout were assumed to depend only on what had been observed."
        if fit.bandwidth is None
        else "Visit times and dropout were assumed not to depend on the values.",
    ]
    if fit.settings.covariates:
        sentences.append(f"The mean had time-varying effects of {fit.settings.covariates}.")
    if analysis.regression is not None:
        sentences.append(_regression(analysis.regression))
    if not isinstance(checked, str):
        sentences.append(
            f"Calibration was assessed by {checked.folds}-fold cross-validation over subjects, "
            "forecasting each held-out measurement from the subject's earlier ones."
        )
    packages = ["numpy", "scipy", "numba"]
    if posterior is not None:
        held = "held at its estimate" if posterior.population == "fixed" else "sampled too"
        sentences.append(
            f"The closed form was compared with {counted(posterior.chains, 'chain')} of "
            f"{posterior.draws:,} NUTS draws (seed {posterior.seed}, "
            f"{posterior.noise.replace('student', 'Student')} noise), with the population {held}."
        )
        packages += ["pymc", "nutpie", "arviz"]
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    sentences.append(
        f"We used bayesfda {bayesfda.__version__} with seed {fit.settings.seed}, on Python "
        f"{platform.python_version()} with {versions}."
    )
    return " ".join(sentences)


def _estimator(fit: Fit) -> str:
    if fit.bandwidth is None:
        noise = "normal"
        if fit.noise_df is not None:
            noise = f"Student-t ({fit.noise_df:.1f} degrees of freedom)"
        return (
            "Mean and covariance were penalised splines, fitted by marginal likelihood with "
            f"{noise} noise and smoothness chosen from the data. Intervals include the "
            "uncertainty of these estimates, by the delta method."
        )
    source = "set by hand" if fit.settings.bandwidth else "chosen by cross-validation over subjects"
    return (
        f"Mean and covariance were estimated by {fit.method} smoothing with the "
        f"{fit.settings.kernel.capitalize()} kernel and bandwidths of {fit.bandwidth[0]:.4g} and "
        f"{fit.bandwidth[1]:.4g}, {source}. Intervals include the uncertainty of these estimates, "
        "by a bootstrap over subjects."
    )


def _rule(rule: int | float | str) -> str:
    if isinstance(rule, str):
        return f"chosen by {rule.upper()}"
    return "as set beforehand" if rule >= 1 else f"enough for {100 * rule:g}% of the variance"


def _regression(model: Regression) -> str:
    link = "logistic" if model.family == "binary" else "linear"
    how = "regularised likelihood"
    if model.method != "likelihood":
        how = (
            f"the smoothed cross-covariance ({counted(model.n_components or 0, 'component')}, "
            f"bandwidth {model.bandwidth:.4g})"
        )
    terms = f" and on {model.covariates.formula}" if model.covariates.names else ""
    return (
        f"The outcome {model.observed.name} was regressed on the whole curve{terms} in a "
        f"functional {link} model, estimated by {how}."
    )
