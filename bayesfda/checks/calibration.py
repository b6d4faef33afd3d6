"""Whether a fit's forecasts are calibrated on the user's own data.

Each fold of subjects is held out, the fit is repeated on the rest, and each held-out visit is
forecast from its subject's earlier visits. Later visits are never used: where dropout depends on
values, that a later visit exists says something that a forecast could not have known.
"""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtrit

from bayesfda.fitting import ConvergenceWarning, Fit
from bayesfda.numerics.arrays import Floats, Ints, ranges
from bayesfda.options import check_count
from bayesfda.prediction import at_rows
from bayesfda.process import MARGIN
from bayesfda.progress import replicate
from bayesfda.reading import Schedule
from bayesfda.views import Shown, View
from bayesfda.visits import Visits

LEVELS = (0.5, 0.8, 0.9, 0.95)
#: The most visits of one subject, and about the most in all, that are forecast.
PER_SUBJECT = 20
IN_ALL = 50_000
#: The chance that a calibrated fit is called off at any level.
_FALSE_ALARM = 0.01
#: Intervals whose width is right to within this factor pass, however large the study.
_SLACK = 1.1


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Shown):
    """Held-out forecasts of single measurements, and how well they did."""

    #: A row a forecast: ``subject``, ``time``, ``value``, ``history`` (the number of earlier
    #: visits), and the forecast's ``mean``, ``sd`` and ``pit``.
    forecasts: pd.DataFrame
    folds: int
    #: How many visits were not forecast, by reason.
    left_out: Mapping[str, int]
    unconverged: int = 0

    @property
    def pit(self) -> pd.Series:
        """Each forecast's probability of a value below the one seen: uniform if calibrated."""
        return self.forecasts["pit"]

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean((self.forecasts["value"] - self.forecasts["mean"]) ** 2)))

    @property
    def crps(self) -> float:
        """The mean continuous ranked probability score, in the unit of the values."""
        value, mean, sd = self.forecasts[["value", "mean", "sd"]].to_numpy().T
        z = (value - mean) / sd
        score = z * (2 * ndtr(z) - 1) + np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2) - np.pi**-0.5
        return float(np.mean(sd * score))

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row a level: ``coverage``, its 95% limits, the mean ``width`` and a ``verdict``."""
        levels = np.array(LEVELS)
        inside = np.abs(self.pit.to_numpy()[:, None] - 0.5) <= levels / 2
        owner = pd.factorize(self.forecasts["subject"])[0]
        lower, upper = _limits(inside, owner, 0.05)
        least, most = _limits(inside, owner, _FALSE_ALARM / len(levels))
        coverage, half = inside.mean(axis=0), ndtri((1 + levels) / 2)
        narrow = (most < levels) & (coverage < 2 * ndtr(half / _SLACK) - 1)
        wide = (least > levels) & (coverage > 2 * ndtr(half * _SLACK) - 1)
        columns = {
            "coverage": coverage,
            "lower": lower,
            "upper": upper,
            "width": 2 * half * self.forecasts["sd"].mean(),
            "verdict": np.select([narrow, wide], ["too narrow", "too wide"], "calibrated"),
        }
        return pd.DataFrame(columns, pd.Index(levels, name="level"))

    @property
    def verdict(self) -> str:
        """``"calibrated"``, ``"too narrow"``, ``"too wide"``, or ``"mixed"`` if both are found."""
        faults = set(self.table["verdict"]) - {"calibrated"}
        return "mixed" if len(faults) > 1 else next(iter(faults), "calibrated")

    @property
    def calibrated(self) -> bool:
        return self.verdict == "calibrated"

    def view(self) -> View:
        sentences = [
            f"{len(self.forecasts):,} measurements of {self.forecasts['subject'].nunique():,} "
            "subjects were each forecast from the subject's earlier visits, by a fit to other "
            f"subjects ({self.folds} folds).",
            f"CRPS {self.crps:.4g} and RMSE {self.rmse:.4g}, in the unit of the values.",
            *(f"Not forecast: {count:,} visit(s) {why}." for why, count in self.left_out.items()),
        ]
        if self.unconverged:
            sentences.append(f"{self.unconverged} of the folds' fits did not converge.")
        return View(
            "Calibration on held-out subjects", [*sentences, self._conclusion()], self.table
        )

    def _conclusion(self) -> str:
        last = self.table.iloc[-1]
        held = f"{LEVELS[-1]:.0%} intervals held {last['coverage']:.1%} of the measurements"
        if self.calibrated:
            limits = f"{last['lower']:.1%} to {last['upper']:.1%}"
            return f"The forecasts look calibrated: {held} ({limits}, allowing for chance)."
        faults = " and ".join(
            f"{fault} at {', '.join(f'{level:.0%}' for level in rows.index)}"
            for fault, rows in self.table.groupby("verdict")
            if fault != "calibrated"
        )
        return f"The forecasts are not calibrated: intervals are {faults}; {held}."


def _limits(inside: np.ndarray, owner: Ints, risk: float) -> tuple[Floats, Floats]:
    """Wilson's limits, with the sample size that the spread between subjects implies."""
    count, share, subjects = len(inside), inside.mean(axis=0), owner.max() + 1
    excess = np.stack([np.bincount(owner, column) for column in (inside - share).T])
    between = np.sum(excess**2, axis=1) * subjects / max(subjects - 1, 1)
    effective = count / np.maximum(between / np.maximum(count * share * (1 - share), 1e-12), 1)
    pull = stdtrit(max(subjects - 1, 1), 1 - risk / 2) ** 2 / effective
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull)


class _Fold(NamedTuple):
    forecasts: pd.DataFrame | None
    left_out: Counter[str]
    converged: bool = True


def calibrate(fit: Fit, *, folds: int = 5, seed: int = 0, n_jobs: int | None = None) -> Calibration:
    """Cross-validate a fit's forecasts over subjects.

    Args:
        fit: Its settings are used for every fold, and all that it tuned is tuned again.
        folds: How many. A study with fewer subjects holds out one at a time.
        seed: Of the split into folds.
        n_jobs: joblib workers for the folds.
    """
    check_count("folds", folds, least=2)
    check_count("seed", seed, least=0)
    visits = fit.visits
    seen = visits.shuffled[: np.count_nonzero(visits.counts)]
    order, folds = np.random.default_rng(seed).permutation(seen), min(int(folds), len(seen))
    work = partial(_hold_out, fit, IN_ALL / folds)
    parts = [order[fold::folds] for fold in range(folds)]
    done = replicate(work, parts, description="Cross-validating", n_jobs=n_jobs)
    left_out = dict(sum((fold.left_out for fold in done), Counter()))
    frames = [fold.forecasts for fold in done if fold.forecasts is not None]
    if not frames:
        raise ValueError(
            f"No visit could be forecast: all are {' or '.join(left_out)}. "
            "Use more folds, so that each fit keeps more subjects, or add subjects."
        )
    forecasts = pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)
    return Calibration(forecasts, folds, left_out, sum(not fold.converged for fold in done))


def _hold_out(fit: Fit, budget: float, held: Ints) -> _Fold:
    visits, left_out = fit.visits, Counter[str]()
    needed = _needed(fit, held)
    left_out["of subjects with a covariate value that no other fold has"] = int(
        visits.counts[held[needed]].sum()
    )
    held = held[~needed]
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            refit = fit.refit(visits.take(_others(visits, held)))
    except ValueError as error:
        cause = str(error).split(". ")[0]
        left_out[f"in a fold that could not be fitted ({cause})"] = int(visits.counts[held].sum())
        return _Fold(None, left_out)

    cost = np.minimum(visits.counts[held], PER_SUBJECT)
    within = np.cumsum(cost) - cost < budget
    left_out["of subjects beyond the sample that is checked"] = int(
        visits.counts[held[~within]].sum()
    )
    held = held[within]
    own, (start, end) = visits.take(held), refit.time_range
    slack = MARGIN * (end - start)
    inside = (own.time >= start - slack) & (own.time <= end + slack)
    left_out["at times outside the range of the other folds"] = int(np.sum(~inside))
    own = own.where(inside)
    left_out[f"beyond the {PER_SUBJECT} a subject that are checked"] = int(
        np.maximum(own.counts - PER_SUBJECT, 0).sum()
    )
    return _Fold(_forecast(refit, own, held) if own.n_visits else None, left_out, refit.converged)


def _others(visits: Visits, held: Ints) -> Ints:
    return np.delete(np.arange(visits.n_subjects), held)


def _needed(fit: Fit, held: Ints) -> np.ndarray:
    """The held-out subjects without whom a covariate's effect could not be estimated."""
    covariates, needed = fit.process.covariates, np.zeros(len(held), bool)
    others = _others(fit.visits, held)
    others = others[fit.visits.counts[others] > 0]
    for name in covariates.variables:
        column = fit.visits.trait(name)
        known = column.iloc[others].unique()
        if name in covariates.levels or len(known) < 2:
            needed |= ~column.iloc[held].isin(known).to_numpy()
    return needed


def _forecast(fit: Fit, visits: Visits, positions: Ints) -> pd.DataFrame:
    """Indexed by the subjects' ``positions`` in the whole study, which sort as their ids do."""
    asked = np.minimum(visits.counts, PER_SUBJECT)
    owner = np.repeat(np.arange(visits.n_subjects), asked)
    spread = (ranges(np.zeros_like(asked), asked) + 0.5) * visits.counts[owner] / asked[owner]
    rows = visits.starts[owner] + spread.astype(int)
    time, value = visits.time[rows], visits.value[rows]
    # Each forecast gets a copy of its subject that ends before its time. Visits at that same time
    # are left out too: they are sorted by value, so their order would give the value away.
    copies = visits.take(owner)
    history = copies.where(copies.time < time[copies.owner])
    forecast = at_rows(fit.subjects(history), Schedule(history, np.arange(len(rows)), time))
    columns = {
        "subject": history.ids,
        "time": time,
        "value": value,
        "history": history.counts,
        "mean": forecast.mean.to_numpy(),
        "sd": forecast.sd.to_numpy(),
        "pit": forecast.cdf(value).to_numpy(),
    }
    return pd.DataFrame(columns, positions[owner])
