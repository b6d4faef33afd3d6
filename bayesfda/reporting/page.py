"""From an analysis to HTML."""

import base64
import io
import warnings
from os import PathLike
from typing import Any

import matplotlib.style
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from bayesfda.plot.style import SIZE
from bayesfda.progress import track
from bayesfda.reporting.analysis import Analysis, gather
from bayesfda.reporting.findings import findings_of
from bayesfda.reporting.methods import methods_of
from bayesfda.reporting.sections import Picture, sections_of
from bayesfda.reporting.words import counted
from bayesfda.storage import replacing

_TABLE_ROWS = 45
# Text stays text, so the browser finds a font for any script. The salt keeps the file repeatable.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "bayesfda"}
_RASTER_DPI = 150


def report(
    path: str | PathLike[str],
    fit: Any,
    *results: Any,
    posterior: Any = None,
    calibrate: bool = True,
    title: str | None = None,
) -> None:
    """Write one HTML file that opens offline: findings, figures, tables and methods.

    It shows some subjects' ids and measurements.

    Args:
        path: Of the file.
        fit: From :func:`bayesfda.fit`.
        results: Any of a posterior and a regression of that fit; and its spectrum and its
            calibration, if you have them already.
        posterior: The same as giving it among ``results``.
        calibrate: Whether to cross-validate the fit, which repeats it five times.
        title: By default it names the columns.
    """
    if not isinstance(path, str | PathLike):
        raise TypeError("The path comes first: call report('report.html', fit).")
    with replacing(path) as draft:
        analysis = gather([fit, posterior, *results], calibrated=calibrate)
        draft.write_text(render(analysis, title), encoding="utf-8")


def render(analysis: Analysis, title: str | None = None) -> str:
    fit, sections = analysis.fit, list(sections_of(analysis))
    pictures = [picture for section in sections for picture in section.pictures]
    images = {picture: _image(picture) for picture in track(pictures, "Drawing", len(pictures))}
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"table": _table, "counted": counted}
    return environment.get_template("report.html").render(
        title=title or f"Curves of {fit.columns.value} over {fit.columns.time_label}",
        findings=findings_of(analysis),
        sections=sections,
        images=images,
        left_out=fit.visits.left_out,
        methods=methods_of(analysis),
    )


def _image(picture: Picture) -> str:
    """An SVG as a data address. Inside ``img`` it can run nothing."""
    drawn = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(SIZE, layout="constrained")
        picture.draw(ax=figure.add_subplot())
        figure.savefig(drawn, format="svg", dpi=_RASTER_DPI, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawn.getvalue()).decode()


def _table(table: pd.DataFrame) -> dict[str, Any]:
    """Plain cells, which the template escapes."""
    head = table.head(_TABLE_ROWS).reset_index()
    return {
        "names": ["" if name == "index" else str(name).replace("_", " ") for name in head.columns],
        "rows": [list(map(_cell, row)) for row in head.astype(object).to_numpy().tolist()],
        "more": len(table) - len(head),
    }


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return (
            "" if value != value else f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
        )
    return str(value)
