"""The commands and their options. The library is imported only once one of them runs."""

import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import bayesfda
from bayesfda.cli.messages import complain, say
from bayesfda.cli.request import Request

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _option(words: str, metavar: str | None = None) -> Any:
    return typer.Option(help=words, metavar=metavar)


File = Annotated[Path, typer.Argument(help="CSV, TSV, Excel or Parquet.", metavar="FILE")]
Folder = Annotated[Path, _option("The folder for the results.", "DIR")]
Sample = Annotated[bool, _option("Check the closed form against PyMC's draws.")]
Population = Annotated[str, _option("What the sampler takes it as: learned or fixed.", "NAME")]
Draws = Annotated[int, _option("Draws a chain.", "N")]
Chains = Annotated[int, _option("Chains to run.", "N")]
Seed = Annotated[int, _option("Of the sampler, the folds and the bootstrap.", "N")]
Prob = Annotated[float, _option("Of the intervals in the CSV files.", "P")]
Points = Annotated[int, _option("Times at which each curve is written.", "N")]
Sheet = Annotated[str | None, _option("The sheet of a workbook.", "NAME")]
Decimal = Annotated[str | None, _option("'.' or ',', if the file leaves it open.", "MARK")]
DateFormat = Annotated[str | None, _option("Such as %d/%m/%Y, if it is left open.", "FORMAT")]
Encoding = Annotated[str | None, _option("Of a text file that is not UTF-8.", "NAME")]


def _show_version(asked: bool) -> None:
    if asked:
        say(f"bayesfda {bayesfda.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Predictive distributions for sparse longitudinal data."""


@app.command()
def demo(
    out: Folder = Path("demo"),
    sample: Sample = True,
    population: Population = Request.population,
    draws: Draws = Request.draws,
    chains: Chains = Request.chains,
    seed: Seed = Request.seed,
) -> None:
    """Analyse the Mayo Clinic's PBC study, which ships with bayesfda."""
    from bayesfda.cli.analysing import run_demo

    run_demo(Request(out, sample, population, draws, chains, seed))


@app.command()
def analyze(
    file: File,
    out: Folder,
    id: Annotated[str, _option("The column that names the subject.", "COLUMN")] = "id",
    time: Annotated[str, _option("The column of times or dates.", "COLUMN")] = "time",
    value: Annotated[str, _option("The column of measurements.", "COLUMN")] = "value",
    origin: Annotated[str | None, _option("For dates: first, a column or a date.", "START")] = None,
    unit: Annotated[str, _option("For dates: seconds, ..., days, ..., years.", "NAME")] = "days",
    wide: Annotated[bool, typer.Option("--wide", help="Each time has its own column.")] = False,
    wide_prefix: Annotated[str | None, _option("How those columns' names start.", "TEXT")] = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    encoding: Encoding = None,
    method: Annotated[
        str, _option("likelihood, local-linear or local-constant.", "NAME")
    ] = "likelihood",
    n_components: Annotated[
        str, _option("To report: a count, a share of the variance, aic or bic.", "RULE")
    ] = "0.99",
    noise: Annotated[str, _option("auto, normal or student-t.", "NAME")] = "auto",
    covariates: Annotated[
        str | None, _option("Columns that shift the mean and the outcome: 'sex + age'.", "FORMULA")
    ] = None,
    outcome: Annotated[
        str | None, _option("A column with one value a subject, to predict.", "COLUMN")
    ] = None,
    family: Annotated[
        str | None,
        _option("normal or binary. By default binary for 0 and 1, or two words.", "NAME"),
    ] = None,
    check: Annotated[bool, _option("Check calibration on held-out subjects.")] = True,
    sample: Sample = True,
    population: Population = Request.population,
    draws: Draws = Request.draws,
    chains: Chains = Request.chains,
    seed: Seed = Request.seed,
    save_posterior: Annotated[
        bool, typer.Option("--save-posterior", help="Keep the draws, in posterior.nc.")
    ] = False,
    prob: Prob = Request.prob,
    points: Points = Request.points,
) -> None:
    """Fit a study, check the fit, and write a report and tables."""
    from bayesfda.cli.analysing import run_analysis

    request = Request(
        out, sample, population, draws, chains, seed, check, save_posterior, prob, points
    )
    reading = _given(id=id, time=time, value=value, origin=origin, unit=unit, sheet=sheet)
    reading |= _given(decimal=decimal, date_format=date_format, encoding=encoding)
    fitting = _given(method=method, noise=noise, covariates=covariates)
    run_analysis(
        bayesfda.read(file, wide=wide_prefix or wide, **reading),
        request,
        fitting | {"n_components": _number_or_word(n_components)},
        outcome=outcome,
        family=family,
        source=file,
    )


@app.command()
def predict(
    saved: Annotated[Path, typer.Argument(help="A saved result, such as fit.nc.", metavar="SAVED")],
    file: File,
    out: Annotated[Path, _option("The file to write.", "CSV")],
    what: Annotated[
        str | None,
        _option(
            "trajectories, rates, scores, outcome or linear-predictor. By default the outcome "
            "for a regression, and else trajectories.",
            "NAME",
        ),
    ] = None,
    at: Annotated[
        Path | None, _option("Forecast a measurement at each id and time in this file.", "FILE")
    ] = None,
    prob: Prob = Request.prob,
    points: Points = Request.points,
    sheet: Sheet = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    encoding: Encoding = None,
) -> None:
    """Predict for the subjects in FILE, which has the fit's columns."""
    from bayesfda.cli.predicting import run_prediction

    reading = _given(decimal=decimal, date_format=date_format, encoding=encoding)
    run_prediction(saved, file, Request(out, prob=prob, points=points), what, at, sheet, reading)


def _given(**options: Any) -> dict[str, Any]:
    return {name: option for name, option in options.items() if option is not None}


def _number_or_word(text: str) -> int | float | str:
    if text.isdecimal():
        return int(text)
    return float(text) if text.replace(".", "", 1).isdecimal() else text


def main(arguments: list[str] | None = None) -> int:
    """Run a command. The status is 1 after an error, 2 for bad usage, 130 if interrupted."""
    arguments = sys.argv[1:] if arguments is None else arguments
    # A scheduler's stop unwinds as Ctrl-C does, so that no half-written file stays behind.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain("warning", message)
            return app(arguments or ["--help"], "bayesfda", standalone_mode=False) or 0
    except typer.TyperException as error:
        complain("error", f"{error.format_message()} See --help.")
        return error.exit_code
    except (ValueError, OSError) as error:
        complain("error", error)
    except MemoryError:
        complain("error", "The memory ran out. Try --no-sample, --no-check or fewer subjects.")
    finally:
        signal.signal(signal.SIGTERM, earlier)
    return 1
