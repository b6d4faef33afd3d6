"""The report's figures and tables, in their order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from bayesfda import plot
from bayesfda.fitting import Fit
from bayesfda.plot.choosing import typical
from bayesfda.reporting.analysis import Analysis, Sampling
from bayesfda.reporting.words import counted
from bayesfda.views import View

_SUBJECTS = 6
_MODES = 3
_CHECKS = {
    "values": "Whether values fall below each level as often as in replicates of the study.",
    "mean": "Whether measurements lie above or below their forecasts at some times.",
    "variance": "Whether measurements spread around their forecasts as the model expects.",
    "correlation": "Whether a subject's errors are related, as they are if a component is missing.",
    "loo-pit": "Whether each measurement is well predicted from all the others.",
    "tails": "Whether outliers are more common than the model expects.",
}


class Picture(NamedTuple):
    draw: Callable[..., Any]  # takes ax=
    caption: str


class Section(NamedTuple):
    title: str
    views: Sequence[View] = ()
    pictures: Sequence[Picture] = ()


def sections_of(analysis: Analysis) -> Iterator[Section]:
    yield from (_data(analysis), _population(analysis), _components(analysis), _subjects(analysis))
    if not isinstance(checked := analysis.calibration, str):
        caption = "Below the diagonal, intervals are too narrow; above it, too wide."
        picture = Picture(partial(plot.calibration, checked), caption)
        yield Section("Calibration", [checked.view()], [picture])
    if (model := analysis.regression) is not None:
        pictures = [
            Picture(partial(plot.slope, model), "The weight of each time in the prediction."),
            Picture(
                partial(plot.outcome, model),
                "Predictions for subjects from low to high, beside their observed outcomes.",
            ),
        ]
        yield Section("Outcome", [model.view()], pictures)
    if analysis.sampled is not None:
        yield from _sampling(analysis.sampled)


def _sampling(sampled: Sampling) -> Iterator[Section]:
    posterior, compared, checks = sampled
    pictures = [
        Picture(
            partial(plot.comparison, compared, moment=moment),
            f"The {moment} of each subject's scores, by both routes.",
        )
        for moment in ("mean", "sd")
    ]
    # Each result repeats what is wrong with the chains, and here the posterior says it once.
    views = [replace(compared, problems=()).view(), posterior.view()]
    yield Section("Sampler against closed form", views, pictures)
    pictures = [
        Picture(partial(plot.replicates, checks, check), caption)
        for check, caption in _CHECKS.items()
    ]
    yield Section("Model checks", [replace(checks, problems=()).view()], pictures)


def _data(analysis: Analysis) -> Section:
    fit = analysis.fit
    pictures = [
        Picture(partial(plot.curves, fit), "The measurements, joined within each subject."),
        Picture(
            partial(plot.design, fit), "Pairs of visit times. White pairs occur in no subject."
        ),
    ]
    return Section("Data", [fit.summary().view()._replace(table=None)], pictures)


def _population(analysis: Analysis) -> Section:
    fit = analysis.fit
    pictures = [
        Picture(
            partial(plot.mean, fit),
            "The mean curve. The interval is for one time, and the band for all times at once.",
        ),
        Picture(partial(plot.covariance, fit), "The covariance of the curves, without the noise."),
        *(
            Picture(
                partial(plot.effect, fit, name), f"The shift of the mean for one unit of {name}."
            )
            for name in fit.effects
        ),
    ]
    return Section("Mean and covariance", pictures=pictures)


def _components(analysis: Analysis) -> Section:
    fit, found = analysis.fit, analysis.spectrum
    pictures = [
        Picture(partial(plot.scree, found), "The variance along each component."),
        Picture(partial(plot.eigenfunctions, fit, found), "The shapes of the first components."),
        *(
            Picture(partial(plot.modes, fit, k), f"What component {k} does to the mean curve.")
            for k in fit.components[: min(found.supported, _MODES)].tolist()
        ),
    ]
    return Section("Components", [found.view()], pictures)


def _subjects(analysis: Analysis) -> Section:
    fit, posterior = analysis.fit, analysis.posterior
    visits = fit.visits if posterior is None else posterior.fit.visits
    shown = visits.take(typical(visits, _SUBJECTS))
    closed = analysis.sampled.comparison.closed_form if analysis.sampled else fit
    how = "" if isinstance(closed, Fit) else ", with the population taken as known"
    pictures = [
        Picture(
            partial(plot.trajectories, closed, posterior, subjects=[subject]),
            f"Subject {subject}: {counted(count, 'visit')}, and the curve without its noise{how}.",
        )
        for subject, count in zip(shown.ids, shown.counts, strict=True)
    ]
    subject, times = shown.ids[-1], shown.time[shown.starts[-2] :]
    fan = partial(plot.forecast, fit, subject=[subject], after=times[(len(times) - 1) // 2])
    caption = f"Subject {subject}, forecast from its early visits. It was not held out of the fit."
    pictures.append(Picture(fan, caption))
    if fit.n_components > 1:
        caption = "Where the same subjects' first two scores lie."
        pictures.append(Picture(partial(plot.scores, fit, subjects=shown.ids), caption))
    return Section("Some subjects", pictures=pictures)
