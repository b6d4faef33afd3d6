"""The pieces from which the learned models are built. Call them inside a ``pm.Model``."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesfda import limits
from bayesfda.bayes import panel
from bayesfda.bayes.guide import Guide, slope_shape
from bayesfda.bayes.operation import Compiled
from bayesfda.bayes.priors import Pair, bending, frequencies
from bayesfda.bayes.transforms import StandardLog, whitened_normal
from bayesfda.numerics.arrays import Floats

ROBUST_VISITS = 200
_NO_NOISE = 1e-12


class Noise(NamedTuple):
    scale: Any
    #: The tail's variance over the square of the scale. None if the model has no tail.
    tail: Any = None
    #: The degrees of freedom, above two, of Student-t noise. None for normal noise.
    df: Any = None


class Outcome(NamedTuple):
    #: The effects, then the slope on each mode.
    coefficients: Any
    #: None for a binary outcome.
    noise_sd: Any = None


def log_normal(name: str, prior: Pair, shift: Any = 0.0, **options: Any) -> Any:
    """Its numbers are data, so that other priors reuse the compiled model."""
    median, sd = pm.Data(f"{name}_log_median", np.log(prior[0])), pm.Data(f"{name}_sd", prior[1])
    return pm.LogNormal(name, median + shift, sd, **options)


def mean_curve(guide: Guide) -> Any:
    """(term, mode): a smoothing spline for the mean and for each covariate's effect."""
    bend = log_normal("mean_bend", guide.priors.mean_bend, dims="term")
    sd = _sds("mean", bend[:, None], bending(guide.n_modes), guide.priors.mean_trend)
    return whitened_normal("mean_modes", sd, guide.mean, ("term", "mode"))


def covariance(guide: Guide, noise: Noise) -> Any:
    """(mode, mode): smooth loadings and, unless their number was given, a tail beside them."""
    priors = guide.priors
    spread, knee, decay = (log_normal(x, getattr(priors, x)) for x in ("spread", "knee", "decay"))
    frequency = pm.Data("log_frequency", np.log(frequencies(guide.n_modes)))
    smooth = from_loadings(guide, spread**2 / (1 + pt.exp(decay * (frequency - pt.log(knee)))))
    return smooth if noise.tail is None else smooth + tail(guide, noise)


def from_loadings(guide: Guide, spectrum: Any) -> Any:
    """(mode, mode): of low rank, with an expected variance on each mode of ``spectrum``."""
    sd = pt.sqrt(spectrum / pm.Data("n_loadings", float(guide.n_loadings)))
    loadings = whitened_normal("loadings", sd, guide.loadings, ("loading", "mode"))
    orient(guide, loadings)
    return loadings.T @ loadings


def tail(guide: Guide, noise: Noise) -> Any:
    """(mode, mode): a stationary process that stands for the components past the loadings.

    Its spectrum is flat over the frequencies that the loadings can cover, so it is never a rival
    for a component that the data show.
    """
    waves, frequency = pm.Data("waves", guide.waves[0]), pm.Data("wave_frequency", guide.waves[1])
    decay = log_normal("tail_decay", guide.priors.tail_decay)
    return (waves * (noise.tail * noise.scale**2 / (1 + pt.exp(decay * frequency)))) @ waves.T


def orient(guide: Guide, loadings: Any) -> None:
    """Of the rotations of the loadings, prefer those that line up with the fit's eigenfunctions.

    Write the loadings' coordinates on those as ``triangle @ rotation``. If the prior treats all
    rotations alike, ``rotation`` is uniform and independent of the covariance, so weighting it
    leaves the covariance's posterior exactly as it was.
    """
    axes, firmness = guide.orientation
    along = pm.Data("axes", np.ascontiguousarray(axes.T)) @ loadings.T
    pm.Potential(
        "orientation", Compiled("alignment", 1).value(along, pm.Data("firmness", firmness))
    )


def normal_noise(guide: Guide) -> Noise:
    """Visits that are far apart cannot tell the tail from noise, so the two are sized together."""
    priors = guide.priors
    if guide.n_components is not None:
        return Noise(log_normal("noise_scale", priors.noise, initval=guide.noise_scale))
    tail = log_normal("tail", priors.tail)
    # NUTS moves the sum that the data see. Its prior is stretched alike, which leaves the scale's.
    stretch = pt.log1p(pm.Data("tail_as_noise", guide.tail_as_noise) * tail) / 2
    seen = log_normal("apparent_noise", priors.noise, shift=stretch, initval=guide.noise_scale)
    return Noise(seen / pt.exp(stretch), tail)


def student_noise(guide: Guide) -> Noise:
    return normal_noise(guide)._replace(df=2 + log_normal("extra_df", guide.priors.extra_df))


def outcome_coefficients(guide: Guide) -> Any:
    """The intercept and the covariates' effects, then a smoothing spline for the slope."""
    priors, terms = guide.priors, len(guide.regression.terms)
    shape = np.r_[np.zeros(terms), slope_shape(guide.n_modes)]
    sd = _sds("slope", log_normal("slope_size", priors.slope_size), shape, priors.outcome_effect)
    return whitened_normal("coefficients", sd, guide.coefficients, ("coefficient",))


def outcome_model(guide: Guide) -> Outcome:
    coefficients = outcome_coefficients(guide)
    if guide.regression.family == "binary":
        return Outcome(coefficients)
    return Outcome(coefficients, log_normal("outcome_scale", guide.priors.outcome_noise))


def _sds(name: str, size: Any, shape: Floats, otherwise: float) -> Any:
    """``size * shape``, and ``otherwise`` where the shape is zero."""
    return size * pm.Data(f"{name}_shape", shape) + pm.Data(
        f"{name}_rest", (shape == 0) * otherwise
    )


def observe(
    guide: Guide, mean: Any, covariance: Any, noise: Noise, outcome: Outcome | None = None
) -> None:
    """Add the data's likelihood with the scores integrated out, and what a posterior is made of.

    The arguments are in the guide's standard units. The recorded variables are in the user's.
    """
    pm.Data("observed_value", guide.fit.visits.value, dims="visit")
    _record(guide, mean, covariance, noise)
    rows, variances, left_out = (_normal if noise.df is None else _student)(guide.rows, noise)
    binary, outcome_variance = outcome is not None and outcome.noise_sd is None, _NO_NOISE
    if outcome is not None:
        mean, covariance = _extend(guide, mean, covariance, outcome)
        rows = panel.with_outcome(rows, guide.outcome_design[0], guide.outcome[0])
        outcome_variance = _NO_NOISE if binary else outcome.noise_sd**2
    arranged = panel.arrange(rows if binary else panel.pool(rows))._asdict()
    data = [pm.Data(f"panel_{name}", part) for name, part in arranged.items()]
    data.append(pm.Data("binary", np.array([binary], int)))
    variances = pt.concatenate([pt.stack([np.float64(1), outcome_variance]), variances])
    total = Compiled("likelihood", 3).value(mean, covariance, variances, *data)
    pm.Potential("likelihood", total + left_out)


def _normal(rows: panel.Rows, noise: Noise) -> tuple[panel.Rows, Any, Any]:
    """Fewer rows, their noise variance, and the log likelihood of the rest."""
    few, squares = panel.condense(rows)
    count = pm.Data("condensed_visits", float(len(rows.values) - len(few.values)))
    misfit = pm.Data("condensed_squares", float(squares)) / noise.scale**2
    return few, pt.atleast_1d(noise.scale**2), -misfit / 2 - count * pt.log(noise.scale)


def _student(rows: panel.Rows, noise: Noise) -> tuple[panel.Rows, Any, Any]:
    """Normal noise whose precision is gamma at each visit, so that the scores still integrate."""
    limits.check_size(
        "With Student-t noise, the most visits of one subject",
        int(rows.counts.max()),
        ROBUST_VISITS,
        "Use noise='normal', or the closed form from bf.fit(visits, noise='student-t').",
    )
    half = noise.df / 2
    precision = pm.Gamma("precision", half, half, dims="visit", default_transform=StandardLog())
    places = rows.places + np.arange(len(rows.places))
    return rows._replace(places=places), noise.scale**2 / precision, 0.0


def _record(guide: Guide, mean: Any, covariance: Any, noise: Noise) -> None:
    scale, (basis, modes) = pm.Data("value_scale", guide.scale), guide.modes
    origin = np.zeros((len(guide.design[1]), basis.size))
    origin[0] = np.linalg.solve(modes, np.full(basis.size, guide.centre))
    units = pm.Data("mean_units", np.outer(guide.scale / guide.design[1], np.ones(basis.size)))
    level = mean * units + pm.Data("mean_origin", origin)
    pm.Deterministic("mode_mean", level, dims=("term", "mode"))
    pm.Deterministic("mode_covariance", covariance * scale**2, dims=("mode", "mode_2"))
    variance = (noise.scale * scale) ** 2
    if noise.df is not None:
        variance *= noise.df / (noise.df - 2)
        pm.Deterministic("noise_df", pt.as_tensor(noise.df, dtype="float64").copy())
    pm.Deterministic("noise_variance", variance)


def _extend(guide: Guide, mean: Any, covariance: Any, outcome: Outcome) -> tuple[Any, Any]:
    """Mean and covariance with the linear predictor as one more function."""
    (_, centre, scale), sizes, size = guide.outcome, guide.outcome_design[1], guide.n_modes
    split = pm.Data("n_effects", np.int64(len(sizes)))
    effects = outcome.coefficients[:split]
    slope = outcome.coefficients[split:] / pm.Data("subjects_sd", guide.subjects_sd)
    origin = pm.Data("effects_origin", centre * (np.arange(len(sizes)) == 0))
    in_units = effects * pm.Data("effects_units", scale / sizes) + origin
    pm.Deterministic("effects", in_units, dims="outcome_term")
    pm.Deterministic("mode_slope", slope * pm.Data("slope_unit", scale / guide.scale), dims="mode")
    if outcome.noise_sd is not None:
        variance = (outcome.noise_sd * pm.Data("outcome_unit", scale)) ** 2
        pm.Deterministic("outcome_noise_variance", variance)

    last = pm.Data("outcome_function", np.eye(size + 1)[size])
    lift = pm.Data("lift", np.eye(size, size + 1)) + slope[:, None] * last
    # The slope acts on a curve less the average subject's, which is the mean's first row.
    shifts = np.ones((len(guide.design[1]), size + 1))
    shifts[0, size] = 0
    means = [(mean @ lift) * pm.Data("outcome_shifts", shifts), effects[:, None] * last]
    return pt.concatenate(means), lift.T @ covariance @ lift
