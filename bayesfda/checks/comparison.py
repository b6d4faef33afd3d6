"""Whether a posterior's draws and the closed form say the same about each subject."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesfda.bayes.posterior import Posterior
from bayesfda.bayes.subject_draws import Sampled
from bayesfda.checks.gaps import gaps_of, pooled_gap
from bayesfda.checks.matching import Match, match
from bayesfda.fitting import Fit
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.threads import blocks
from bayesfda.population import Population
from bayesfda.prediction import ClosedForm
from bayesfda.predictive import Predictive
from bayesfda.progress import track
from bayesfda.regression import Regression
from bayesfda.views import Shown, View
from bayesfda.visits import Visits

#: The most that the chance of a false alarm can be, where both routes target one distribution.
FALSE_ALARM = 0.01
#: Elsewhere, a cell is apart if its means differ by this many sds, or its sds by this factor, and
#: by two Monte Carlo errors more. Either gap takes a 95% interval's coverage down to about 90%.
MEAN_GAP, SD_FACTOR = 0.5, 1.25
#: The share of a quantity's cells that may be apart.
SHARE_APART = 0.1
#: Curves are compared in the middle of this many equal stretches of the range.
TIMES = 6
_BLOCK_CELLS = 2_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Shown):
    """Made by :func:`compare`. The tables' columns are described in docs/checks.md."""

    #: A row a cell, of ``"scores"`` and ``"trajectories"``, and for a regression of
    #: ``"linear_predictor"`` and a normal ``"outcome"``.
    tables: Mapping[str, pd.DataFrame]
    #: Of each, the gap in spread over all its cells, in Monte Carlo errors, and its p-value.
    pooled: Mapping[str, tuple[float, float]]
    #: ``"fixed"`` or ``"learned"``: which of the two comparisons this is.
    population: str
    #: Whether both routes target one distribution.
    exact: bool
    #: The closed form that the draws were set against.
    closed_form: ClosedForm
    notes: tuple[str, ...]
    #: What is wrong with the chains, if anything is.
    problems: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each subject and component."""
        return self.tables["scores"]

    @property
    def agrees(self) -> bool:
        return bool(self.summary["agrees"].all())

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row a quantity, from the cells that are judged."""
        rows = {}
        for name, table in self.tables.items():
            if (cells := table[table["judged"]]).empty:
                continue
            shift = (cells["sampled_mean"] - cells["closed_mean"]) / cells["closed_sd"]
            row = {
                "cells": len(cells),
                "mean_shift": np.sqrt(np.mean(shift**2)),
                "sd_ratio": np.exp(np.log(cells["sampled_sd"] / cells["closed_sd"]).mean()),
                "apart": int(cells["apart"].sum()),
            }
            if self.exact:
                gap, chance = self.pooled[name]
                largest = cells[["mean_gap", "sd_gap"]].abs().to_numpy().max()
                row |= {"largest_gap": largest, "pooled_gap": gap}
                agrees = not row["apart"] and chance >= FALSE_ALARM / 2 / len(self.tables)
            else:
                agrees = row["apart"] <= SHARE_APART * len(cells)
            rows[name] = row | {"agrees": bool(agrees)}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("quantity")

    @property
    def conclusion(self) -> str:
        """The verdict in words."""
        known = self.population == "fixed"
        start = "With the population " + ("taken as known" if known else "learned")
        off = self.summary[~self.summary["agrees"]]
        if self.exact and self.agrees:
            return f"{start}, sampler and closed form agree within Monte Carlo error."
        if self.agrees:
            return f"{start}, sampler and closed form agree for practical purposes."
        if self.exact:
            return (
                f"{start}, sampler and closed form disagree on {', '.join(map(_words, off.index))}"
                ". They should target one distribution, so the chains are bad or the models differ."
            )
        shares = " and ".join(
            f"{row.apart / row.cells:.0%} of the {_words(row.Index)}" for row in off.itertuples()
        )
        return (
            f"{start}, sampler and closed form differ on {shares}. The closed form is only rough "
            "for this study: where they differ, prefer converged draws."
        )

    def view(self) -> View:
        if self.exact:
            rule = (
                "Gaps are in Monte Carlo errors, and are judged so that a false alarm among all "
                f"{self.summary['cells'].sum():,} cells has a chance of {FALSE_ALARM:.0%} at most."
            )
        else:
            rule = (
                f"A cell is apart if its means differ by {MEAN_GAP} sd or its sds by a factor of "
                f"{SD_FACTOR}, beyond Monte Carlo error. Up to {SHARE_APART:.0%} may be."
            )
        sentences = [
            self.conclusion,
            *self.notes,
            *self.problems,
            rule,
            "This checks the computation. For calibration, see the check on held-out subjects.",
        ]
        return View("Closed form against draws", sentences, self.summary)


def _words(quantity: object) -> str:
    return {"linear_predictor": "linear predictors", "outcome": "outcomes"}.get(
        str(quantity), str(quantity)
    )


class _Pair(NamedTuple):
    closed: Callable[[Visits], Predictive]
    sampled: Predictive
    #: A factor for each of a subject's cells.
    signs: Floats


def compare(fit: Fit | Regression | Population, posterior: Posterior) -> Comparison:
    """Set a posterior's scores, curves and outcomes against the closed form that matches it.

    Draws with a fixed population meet ``fit.population``, and any gap beyond Monte Carlo error is
    a fault. Draws with a learned one meet ``fit``, with the same kind of noise; that closed form
    is an approximation, so only gaps of a practical size count.
    """
    matched = match(fit, posterior)
    tables, pooled = {}, {}
    for name, pair in _pairs(matched, posterior):
        tables[name], pooled[name] = _measure(name, pair, posterior)
    cells = sum(map(len, tables.values()))
    for table in tables.values():
        table["judged"] = True
        table["apart"] = (
            table["p_value"] < FALSE_ALARM / 2 / cells if matched.exact else _far(table)
        )
    notes = list(matched.notes)
    if matched.identified < len(matched.signs):
        tables["scores"]["judged"] = tables["scores"]["component"] <= matched.identified
        notes.append(
            f"Scores from component {matched.identified + 1} on are not judged, as the study "
            "cannot pin those components down."
        )
    return Comparison(
        tables,
        pooled,
        posterior.population,
        matched.exact,
        matched.curves,
        tuple(notes),
        posterior.diagnostics.problems,
    )


def _pairs(matched: Match, posterior: Posterior) -> Iterator[tuple[str, _Pair]]:
    curves, shared = matched.curves, {"component": slice(len(matched.signs))}
    start, end = posterior.fit.time_range
    times = start + (end - start) * (np.arange(TIMES) + 0.5) / TIMES
    scores = posterior.scores().isel(shared)
    yield "scores", _Pair(lambda part: curves.scores(part).isel(shared), scores, matched.signs)
    closed = partial(curves.trajectories, times=times)
    yield "trajectories", _Pair(closed, posterior.trajectories(times=times), np.ones(TIMES))
    for name in ("linear_predictor", "outcome"):
        if (predict := getattr(matched, name)) is not None:
            yield name, _Pair(predict, getattr(posterior, name)(), np.ones(1))


def _measure(
    name: str, pair: _Pair, posterior: Posterior
) -> tuple[pd.DataFrame, tuple[float, float]]:
    visits, shape = posterior.visits, (posterior.chains, posterior.draws)
    size = min(max(_BLOCK_CELLS // (len(pair.signs) * shape[0] * shape[1]), 1), 100)
    parts, frames, excess = blocks(visits.n_subjects, size), [], np.zeros(shape)
    for part in track(parts, f"Comparing {_words(name)}", len(parts)):
        closed, sampled = pair.closed(visits.take(part)).to_frame(), pair.sampled.isel(subject=part)
        assert isinstance(sampled, Sampled)
        draws = np.empty((len(closed), *shape))
        for places, values in sampled.blocks():
            draws[places] = values.reshape(-1, *shape)
        mean = closed["mean"].to_numpy() * np.resize(pair.signs, len(closed))
        found = gaps_of(mean, closed["sd"].to_numpy(), draws)
        frames.append(closed.drop(columns=["mean", "sd", "lower", "upper"]).join(found.table))
        excess += found.excess
    return pd.concat(frames, ignore_index=True), pooled_gap(excess)


def _far(table: pd.DataFrame) -> pd.Series:
    sd = table["sampled_sd"]
    shift = (table["sampled_mean"] - table["closed_mean"]).abs() - 2 * table["mean_mcse"]
    factor = np.abs(np.log(sd / table["closed_sd"])) - 2 * table["sd_mcse"] / sd
    return ~((shift <= MEAN_GAP * sd) & (factor <= np.log(SD_FACTOR)))
