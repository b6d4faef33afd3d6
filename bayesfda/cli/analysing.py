"""``analyze`` and ``demo``: from visits to a folder of results."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import bayesfda as bf
from bayesfda.cli.messages import complain, say
from bayesfda.cli.predicting import predictions
from bayesfda.cli.request import Request
from bayesfda.cli.tables import write_table
from bayesfda.fitting import Fit
from bayesfda.progress import working
from bayesfda.regression import Regression
from bayesfda.reporting.analysis import Analysis, gather
from bayesfda.reporting.findings import findings_of
from bayesfda.reporting.page import render
from bayesfda.storage import replacing
from bayesfda.visits import Visits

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
    if outcome is not None:
        outcome = str(visits.trait(outcome).name)  # a wrong name is refused before any work
    names = _ALWAYS + _WITH_OUTCOME * (outcome is not None) + (_POSTERIOR,) * request.save_posterior
    for name in names:
        request.protect(request.out / name, source)
    with working("Fitting"):
        fit, model = bf.fit(visits, seed=request.seed, **fitting), None
        if outcome is not None:
            model = _regress(fit, outcome, family)
    request.out.mkdir(parents=True, exist_ok=True)

    # No file takes its place until all are written, so the folder never mixes two runs.
    with ExitStack() as stack:
        drafts = {name: stack.enter_context(replacing(request.out / name)) for name in names}
        analysis = gather([fit, model], calibrated=request.check)
        if request.sample:
            from bayesfda.cli.sampling import sampled  # PyMC takes seconds to import

            analysis = sampled(analysis, request)
        _write(drafts, analysis, request, title)

    for finding in findings_of(analysis):
        say(f"{finding.topic}{' (take care)' * finding.caution}: {finding.text}")
    say(f"Wrote {', '.join(names)} to {request.out}. Start with {request.out / 'report.html'}.")
    others = sorted({*_WITH_OUTCOME, _POSTERIOR} - set(names))
    if stale := [name for name in others if (request.out / name).exists()]:
        complain("warning", f"Left from an earlier run in {request.out}: {', '.join(stale)}.")


def _regress(fit: Fit, name: str, family: str | None) -> Regression:
    """A column of two words, as of 0 and 1, is a binary outcome."""
    outcome = fit.visits.trait(name)
    levels = sorted(outcome.dropna().unique())
    if len(levels) == 2 and isinstance(levels[1], str):
        outcome = outcome.map({levels[0]: 0.0, levels[1]: 1.0}).rename(f"{name} = {levels[1]}")
    family = family or ("binary" if outcome.dropna().isin([0, 1]).all() else "normal")
    return bf.regress(fit, outcome, covariates=fit.settings.covariates, family=family)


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
