"""What an analysis found, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesfda.fitting import Fit
from bayesfda.numerics.arrays import Floats
from bayesfda.predictive import Predictive
from bayesfda.regression import Regression
from bayesfda.reporting.analysis import Analysis
from bayesfda.reporting.words import counted, rounded

_DESCRIBED = 3
#: An eigenfunction's sign counts only where it reaches this share of its largest size.
_CLEAR = 0.15
#: The share of pairs of times that may lie outside every subject's follow-up without a caution.
_UNSPANNED = 0.2


class Finding(NamedTuple):
    topic: str
    text: str
    caution: bool = False


def findings_of(analysis: Analysis) -> list[Finding]:
    fit = analysis.fit
    found = [_data(fit), _average(fit), _variation(analysis), _trust(analysis)]
    if not fit.converged:
        found.insert(0, Finding("Fit", "It did not converge, so its intervals may be off.", True))
    if (support := fit.summary().support).unspanned_share > _UNSPANNED:
        text = (
            f"No subject is followed over more than {_when(fit, support.longest_span)} "
            f"({fit.columns.time_label}), and none spans {support.unspanned_share:.0%} of the "
            "pairs of times. Far from its visits, a subject's curve rests on the model alone."
        )
        found.append(Finding("Follow-up", text, True))
    if fit.effects:
        found.append(_effects(fit))
    found.append(_calibration(analysis))
    if analysis.regression is not None:
        found.append(_outcome(analysis.regression))
    return [*found, *_sampling(analysis)]


def _when(fit: Fit, time: float) -> str:
    text = rounded(time, fit.process.basis.length)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def _data(fit: Fit) -> Finding:
    visits, names = fit.visits, fit.columns
    start, end = (_when(fit, time) for time in fit.time_range)
    text = (
        f"{visits.n_visits:,} measurements of {names.value} from {visits.n_subjects:,} subjects, "
        f"at {names.time_label} {start} to {end}."
    )
    if dropped := sum(visits.left_out.values()):
        text += f" Left out: {counted(dropped, 'row')}."
    return Finding("Data", text)


def _average(fit: Fit) -> Finding:
    curve = fit.mean()
    values, time, scale = curve.to_numpy(), curve["time"].to_numpy(), float(fit.visits.value.std())
    label, ends = fit.columns.time_label, [rounded(values[end], scale) for end in (0, -1)]
    text = f"The mean of {fit.columns.value} goes from {ends[0]} to {ends[1]}"
    for word, at in (("peak", values.argmax()), ("low", values.argmin())):
        if np.abs(values[at] - values[[0, -1]]).min() > 0.1 * np.ptp(values):
            text += f", with a {word} of {rounded(values[at], scale)}"
            text += f" near {label} {_when(fit, time[at])}"
    summary = fit.summary()
    if summary.support.thin:
        stretches = (f"{_when(fit, a)} to {_when(fit, b)}" for a, b in summary.support.thin)
        text += f". Very few subjects are seen at {label} {', '.join(stretches)}"
    return Finding("Average", f"{text}.")


def _variation(analysis: Analysis) -> Finding:
    fit, found = analysis.fit, analysis.spectrum
    between = np.sqrt(fit.process.eigenvalues.sum() / fit.process.basis.length)
    noise = np.sqrt(fit.noise_variance)
    sentences = [
        f"Subjects' curves lie about {rounded(between, between)} from the mean, and single "
        f"measurements {rounded(noise, noise)} from their curve (standard deviations)."
    ]
    shapes = found.eigenfunctions().mean
    for component, row in found.table.head(min(found.supported, _DESCRIBED)).iterrows():
        shape = _shape(fit, shapes.sel(component=component).to_numpy(), shapes["time"].to_numpy())
        share = "over 99%" if row["share"] > 0.99 else f"{row['share']:.0%}"
        sentences.append(f"Component {component} ({share} of the variance) is {shape}.")
    return Finding("What varies", " ".join(sentences))


def _shape(fit: Fit, function: Floats, time: Floats) -> str:
    size, label = np.abs(function), fit.columns.time_label
    clear = np.flatnonzero(size > _CLEAR * size.max())
    changes = np.flatnonzero(np.diff(np.sign(function[clear])))
    crossings = [
        _when(fit, time[a + size[a : b + 1].argmin()])
        for a, b in zip(clear[changes], clear[changes + 1], strict=True)
    ]
    if not crossings:
        if size.min() > 0.6 * size.max():
            return "overall level"
        return f"overall level, most of all near {label} {_when(fit, time[size.argmax()])}"
    if len(crossings) == 1:
        return f"a trend: before against after {label} {crossings[0]}"
    if len(crossings) == 2:
        return f"a bend: {label} {crossings[0]} to {crossings[1]} against both ends"
    return f"a wave that changes sign {len(crossings)} times"


def _trust(analysis: Analysis) -> Finding:
    found = analysis.spectrum
    text = f"Of {counted(len(found.table), 'reported component')}, {found.supported} can be trusted"
    if found.supported < len(found.table):
        text += (
            f". From component {found.supported + 1} on, this study cannot tell the shapes apart "
            "or pin them down. Subjects' curves still use them all"
        )
    return Finding("Components", f"{text}.", found.supported == 0)


def _effects(fit: Fit) -> Finding:
    shifting = [name for name in fit.effects if _leaves_zero(fit.effect(name))]
    others = [name for name in fit.effects if name not in shifting]
    sentences = [f"The mean shifts with {', '.join(shifting)}."] if shifting else []
    if others:
        sentences.append(f"No shift is clear for {', '.join(others)}: the 95% band holds zero.")
    return Finding("Covariates", " ".join(sentences))


def _leaves_zero(curve: Predictive) -> bool:
    lower, upper = curve.band()
    return bool(((lower > 0) | (upper < 0)).any())


def _calibration(analysis: Analysis) -> Finding:
    checked = analysis.calibration
    if isinstance(checked, str):
        return Finding("Calibration", f"Not checked on held-out subjects: {checked}.", True)
    text = f"Checked on held-out subjects. {checked.view().sentences[-1]}"
    return Finding("Calibration", text, not checked.calibrated)


def _outcome(model: Regression) -> Finding:
    seen = model.observed.notna().to_numpy()
    observed, predicted = model.observed.to_numpy()[seen], model.outcome().mean.to_numpy()[seen]
    explained = max(1 - np.mean((observed - predicted) ** 2) / observed.var(), 0)
    given = "visits and covariates" if model.covariates.names else "visits"
    text = (
        f"Subjects' {given} account for {explained:.0%} of the variance of {model.observed.name}, "
        f"among the {seen.sum():,} subjects that the regression was fitted to."
    )
    if not _leaves_zero(model.slope()):
        text += " No single time stands out: the slope's 95% band holds zero throughout."
    if not model.converged:
        text += " The regression did not converge, so its intervals may be off."
    return Finding("Outcome", text, not model.converged)


def _sampling(analysis: Analysis) -> Iterator[Finding]:
    sampled, note = analysis.sampled, analysis.sampling_note
    if sampled is None:
        yield Finding(
            "Sampler", note or "Not run, so the closed form was not compared with PyMC's draws."
        )
        return
    posterior, compared, checks = sampled
    sentences = note, compared.conclusion, "This checks the computation, not the calibration."
    yield Finding("Sampler", " ".join(filter(None, sentences)), not compared.agrees)
    if not posterior.diagnostics.ok:
        yield Finding("Chains", " ".join(posterior.diagnostics.sentences), True)
    text = checks.conclusion
    if analysis.fit.noise_df is not None and posterior.noise == "normal":
        text = f"These are of the sampled model, whose noise is normal unlike the fit's. {text}"
    yield Finding("Model checks", text, not checks.passes)
