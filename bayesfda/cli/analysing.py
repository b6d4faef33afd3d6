"""``analyze`` and ``demo``: from visits to a folder of results."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import bayesfda as bf
from bayesfda.cli.messages import complain, say
from bayesfda.cli.predicting import predictions
from bayesfda.cli.request import Request
from bayesfda.cli.tables import write_table
from bayesfda.progress import working
from bayesfda.reporting.analysis import Analysis, gather, with_posterior
from bayesfda.reporting.findings import findings_of
from bayesfda.reporting.page import render
from bayesfda.storage import replacing
from bayesfda.visits import Visits

#: The most subjects and visits that are sampled whole, and those of the part taken past that.
SAMPLED_WHOLE = (1_000, 20_000)
SAMPLED_PART = (300, 5_000)
#: Student-t noise adds an unknown for each visit: the most in all, and of one subject.
SAMPLED_ROBUSTLY = (5_000, 200)
_ALWAYS = ("report.html", "fit.nc", "population.nc", "scores.csv", "trajectories.csv")
_WITH_OUTCOME = ("regression.nc", "outcomes.csv")
_POSTERIOR = "posterior.nc"


def run_demo(request: Request) -> None:
    names = {"id": "patient", "time": "years", "value": "log bilirubin"}
    visits = bf.read(bf.datasets.pbc().rename(columns=names), **names)
    title = "Bilirubin in the Mayo PBC study (Murtaugh et al., 1994)"
    run_analysis(visits, request, {}, title=title)


def run_analysis(
    visits: Visits,
    request: Request,
    fitting: dict[str, Any],
    *,
    outcome: str | None = None,
    family: str | None = None,
    source: Path | None = None,
    title: str | None = None,
) -> None:
    if outcome is None and family is not None:
        raise ValueError("--family describes an outcome. Add --outcome COLUMN.")
    if outcome is not None and family is None:
        family = "binary" if visits.trait(outcome).dropna().isin([0, 1]).all() else "normal"
    names = _ALWAYS + _WITH_OUTCOME * (outcome is not None) + (_POSTERIOR,) * request.save_posterior
    for name in names:
        request.protect(request.out / name, source)
    with working("Fitting"):
        fit, model = bf.fit(visits, seed=request.seed, **fitting), None
        if outcome is not None:
            model = bf.regress(fit, outcome, covariates=fit.settings.covariates, family=str(family))
    request.out.mkdir(parents=True, exist_ok=True)

    # No file takes its place until all are written, so the folder never mixes two runs.
    with ExitStack() as stack:
        drafts = {name: stack.enter_context(replacing(request.out / name)) for name in names}
        analysis = gather([fit, model], calibrated=request.check)
        if request.sample:
            analysis = _sampled(analysis, request)
        _write(drafts, analysis, request, title)

    for finding in findings_of(analysis):
        say(f"{finding.topic}{' (take care)' * finding.caution}: {finding.text}")
    say(f"Wrote {', '.join(names)} to {request.out}. Start with {request.out / 'report.html'}.")
    others = sorted({*_WITH_OUTCOME, _POSTERIOR} - set(names))
    if stale := [name for name in others if (request.out / name).exists()]:
        complain("warning", f"Left from an earlier run in {request.out}: {', '.join(stale)}.")


def _sampled(analysis: Analysis, request: Request) -> Analysis:
    fit, visits = analysis.fit, analysis.fit.visits
    sample = partial(bf.sample, draws=request.draws, chains=request.chains, seed=request.seed)
    if visits.n_subjects <= SAMPLED_WHOLE[0] and visits.n_visits <= SAMPLED_WHOLE[1]:
        # Like is compared with like: the fit has the noise that it found, its plug-in is normal.
        heavy = fit.noise_df is not None and request.population == "learned"
        heavy &= (
            visits.n_visits <= SAMPLED_ROBUSTLY[0]
            and int(visits.counts.max()) <= SAMPLED_ROBUSTLY[1]
        )
        posterior = sample(
            analysis.regression or fit,
            population=request.population,
            noise="student-t" if heavy else "normal",
        )
        return with_posterior(analysis, posterior)
    order = visits.shuffled[: SAMPLED_PART[0]]
    order = order[visits.counts[order] <= SAMPLED_PART[1]]
    order = order[np.cumsum(visits.counts[order]) <= SAMPLED_PART[1]]
    if not visits.counts[order].any():
        note = "It was not run: every subject has too many visits to hold their draws."
        return replace(analysis, sampling_note=note)
    note = (
        f"The study is too large to sample whole, so {len(order):,} of its {visits.n_subjects:,} "
        "subjects were taken at random."
    )
    part = replace(fit, visits=visits.take(np.sort(order)))
    return replace(with_posterior(analysis, sample(part, population="fixed")), sampling_note=note)


def _write(
    drafts: dict[str, Path], analysis: Analysis, request: Request, title: str | None
) -> None:
    fit, model = analysis.fit, analysis.regression
    drafts["report.html"].write_text(render(analysis, title), encoding="utf-8")
    tables = {
        "scores.csv": (fit, "scores"),
        "trajectories.csv": (fit, "trajectories"),
        "outcomes.csv": (model, "outcome"),
    }
    results = {
        "fit.nc": fit,
        "population.nc": fit.population,
        "regression.nc": model,
        _POSTERIOR: analysis.posterior,
    }
    for name, draft in drafts.items():
        if name in tables:
            parts = predictions(*tables[name], fit.visits, request.points)
            write_table(draft, parts, fit.columns, request.prob)
        elif name in results:
            if results[name] is None:
                raise ValueError(f"There are no draws to save. {analysis.sampling_note}")
            bf.save(results[name], draft)
