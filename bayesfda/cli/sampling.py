"""What ``analyze`` samples, so that a study of any size is done in minutes."""

from dataclasses import replace
from functools import partial

import numpy as np

import bayesfda as bf
from bayesfda.bayes.cost import minutes
from bayesfda.bayes.parts import ROBUST_VISITS
from bayesfda.cli.request import Request
from bayesfda.fitting import Fit
from bayesfda.reporting.analysis import Analysis, with_posterior

#: The most subjects and visits that are sampled whole, and those of the part taken past that.
WHOLE = (1_000, 20_000)
PART = (300, 3_000)
#: A learned population may take this much CPU time, at the default length of the chains.
_MINUTES, _TRANSITIONS = 5, 4 * 1400


def sampled(analysis: Analysis, request: Request) -> Analysis:
    fit, visits = analysis.fit, analysis.fit.visits
    sample = partial(bf.sample, draws=request.draws, chains=request.chains, seed=request.seed)
    if visits.n_subjects <= WHOLE[0] and visits.n_visits <= WHOLE[1]:
        noise = "normal" if request.population == "fixed" else _affordable_noise(fit)
        if noise is not None:
            source = analysis.regression or fit
            posterior = sample(source, population=request.population, noise=noise)
            return with_posterior(analysis, posterior)
    order = visits.shuffled[: PART[0]]
    order = order[visits.counts[order] <= PART[1]]
    order = order[np.cumsum(visits.counts[order]) <= PART[1]]
    if not visits.counts[order].any():
        note = "Not run: every subject has too many visits to hold their draws."
        return replace(analysis, sampling_note=note)
    note = (
        f"Sampling the whole study would take long, so {len(order):,} of its "
        f"{visits.n_subjects:,} subjects were taken at random."
    )
    part = replace(fit, visits=visits.take(np.sort(order)))
    return replace(with_posterior(analysis, sample(part, population="fixed")), sampling_note=note)


def _affordable_noise(fit: Fit) -> str | None:
    """The fit's own kind of noise if a learned population can have it, so that like meets like."""
    heavy = fit.noise_df is not None and fit.visits.counts.max() <= ROBUST_VISITS
    kinds = ("student-t", "normal") if heavy else ("normal",)
    return next((noise for noise in kinds if minutes(fit, noise, _TRANSITIONS) <= _MINUTES), None)
