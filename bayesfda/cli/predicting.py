"""``predict``: from a saved result and new visits to a table."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import bayesfda as bf
from bayesfda.cli.messages import say
from bayesfda.cli.request import Request
from bayesfda.cli.tables import by_subject, write_table
from bayesfda.prediction import ClosedForm
from bayesfda.predictive import Predictive
from bayesfda.reading import read_like
from bayesfda.storage import replacing
from bayesfda.visits import Visits

_OF_CURVES = ("trajectories", "rates", "scores")
_OF_OUTCOMES = ("outcome", "linear-predictor")


def run_prediction(
    saved: Path,
    file: Path,
    request: Request,
    what: str | None,
    at: Path | None,
    sheet: str | None,
    reading: dict[str, Any],
) -> None:
    if what is not None and at is not None:
        raise ValueError("--at asks for forecasts of measurements. Leave out --what.")
    result = bf.load(saved)
    request.protect(request.out, saved, file, at)
    regressed = hasattr(getattr(result, "source", result), "outcome")
    what = what or ("outcome" if regressed else "trajectories")
    if what not in (valid := _OF_CURVES + _OF_OUTCOMES * regressed):
        raise ValueError(f"--what {what} does not suit {saved.name}. Use: {', '.join(valid)}.")
    columns = replace(_closed_form(result).columns, **reading)
    visits = read_like(file, columns, sheet=sheet)
    if at is not None:
        what, parts = "forecasts", iter([_of_curves(result).forecast(visits, at=at)])
    elif visits.n_subjects:
        parts = predictions(result, what, visits, request.points)
    else:
        raise ValueError(f"{file.name} holds no subject. Add rows, or name subjects with --at.")
    request.out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(request.out) as draft:
        write_table(draft, parts, columns, request.prob)
    dropped = "".join(f" Rows with {why}: {n:,}." for why, n in visits.left_out.items())
    say(f"Subjects: {visits.n_subjects:,}. Visits used: {visits.n_visits:,}.{dropped}")
    say(f"Wrote {what} to {request.out}.")


def predictions(result: Any, what: str, visits: Visits, points: int) -> Iterator[Predictive]:
    """``what`` for each subject, a block of them at a time."""
    fitted = _closed_form(result)
    predict: Callable[[Visits], Predictive]
    if what in _OF_OUTCOMES:
        predict, width = getattr(result, what.replace("-", "_")), 1
    elif what == "scores":
        predict, width = _of_curves(result).scores, fitted.n_components
    else:
        times, derivative = np.linspace(*fitted.time_range, points), int(what == "rates")
        curves = _of_curves(result).trajectories
        predict, width = partial(curves, times=times, derivative=derivative), points
    return by_subject(predict, visits, width, what)


def _closed_form(result: Any) -> ClosedForm:
    """The fit or the population under any saved result."""
    if isinstance(result, ClosedForm):
        return result
    return result.fit if hasattr(result, "fit") else result.population


def _of_curves(result: Any) -> Any:
    return result if hasattr(result, "trajectories") else _closed_form(result)
