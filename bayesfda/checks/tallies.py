"""Statistics of a study, beside their distribution over replicates of it.

Each is a sum over visits, so subjects are added one at a time. The replicates' distributions are
known, so none has to be drawn. A statistic is averaged over the posterior, which can only make it
less extreme than a replicate's: the p-values err on the quiet side.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import chdtrc, ndtr, ndtri

from bayesfda.checks.one_step import Steps
from bayesfda.numerics.arrays import Floats
from bayesfda.visits import Visits

#: The smallest gap that counts, in each statistic's own unit.
SIZES = {
    "values": 0.02,
    "mean": 0.15,
    "variance": 0.15,
    "correlation": 0.1,
    "loo-pit": 0.03,
    "tails": 0.01,
}
_LEVELS = np.array([0.025, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.975])
_RARITIES = np.array([1e-5, 1e-4, 1e-3])
_LAG_LEVELS = (0.05, 0.15, 0.3, 0.5, 0.75)
_WINDOWS = 8
_LEAST_IN_WINDOW = 25


class Tallies:
    def __init__(self, visits: Visits) -> None:
        self.visits = visits
        # Half way between two values, so that rounded values are not tied with a threshold.
        distinct = np.unique(visits.value)
        above = np.searchsorted(distinct, np.quantile(visits.value, _LEVELS), side="right")
        above = np.unique(np.clip(above, 1, len(distinct) - 1))
        self.thresholds = (distinct[above - 1] + distinct[above]) / 2
        windows = int(np.clip(visits.n_visits // _LEAST_IN_WINDOW, 1, _WINDOWS))
        self.time_edges = _edges(visits.time, np.arange(1, windows) / windows)
        owner, time = visits.owner, visits.time
        lags = [(time[k:] - time[:-k])[owner[k:] == owner[:-k]] for k in _offsets(visits.counts)]
        self.lag_edges = _edges(np.concatenate(lags), _LAG_LEVELS)

        self.below = np.zeros((3, len(self.thresholds)))  # seen, expected, variance
        self.by_time = np.zeros((4, len(self.time_edges) + 1))  # count, time, error, square
        self.by_lag = np.zeros((3, len(self.lag_edges) + 1))  # count, lag, product
        # Visits inside intervals, beyond their share: left out, its square by subject, forecast.
        self.inside = np.zeros((3, len(_LEVELS)))
        self.rare = np.zeros((2, len(_RARITIES)))  # subjects seen and expected with such a visit
        self.misfits: list[tuple[int, float, float]] = []

    def add(self, subject: int, steps: Steps) -> None:
        time, value, error, sd, pit = steps
        for k, threshold in enumerate(self.thresholds):
            chance = ndtr(error + (threshold - value[:, None]) / sd)
            parts = value < threshold, chance.mean(axis=1), (chance * (1 - chance)).mean(axis=1)
            self.below[:, k] += np.sum(parts, axis=1)
        _add(self.by_time, self.time_edges, time, error.mean(axis=1), (error**2).mean(axis=1))
        for k in _offsets(len(time)):
            products = np.mean(error[k:] * error[:-k], axis=1)
            _add(self.by_lag, self.lag_edges, time[k:] - time[:-k], products)
        needed = 2 * np.abs(pit - 0.5)
        excess = np.sum(needed[:, None] <= _LEVELS, axis=0) - len(pit) * _LEVELS
        ahead = np.sum(np.abs(error)[:, :, None] <= ndtri((1 + _LEVELS) / 2), axis=(0, 1))
        self.inside += excess, excess**2, ahead / error.shape[1] - len(pit) * _LEVELS
        self.rare += 1 - needed.max() < _RARITIES, 1 - (1 - _RARITIES) ** len(pit)
        squares = np.sum(error**2, axis=0)
        chance = chdtrc(len(time), squares).mean()
        self.misfits.append((subject, np.sqrt(squares.mean() / len(time)), chance))

    def statistics(self, risk: float) -> pd.DataFrame:
        """``risk`` is the most that the chance of a false alarm can be in each check."""
        frames = [_rows(*check) for check in self._checks()]
        table = pd.concat([*frames, self._loo_pit(), self._tails()], ignore_index=True)
        checks = table["check"]
        large = (table["observed"] - table["expected"]).abs() > checks.map(SIZES)
        sure = table["p_value"] < risk / checks.map(checks.value_counts())
        return table.assign(fails=large & sure)

    def subjects(self, risk: float) -> pd.DataFrame:
        """The worst first."""
        places, sizes, chances = map(np.array, zip(*self.misfits, strict=True))
        columns = {"visits": self.visits.counts[places], "error": sizes, "p_value": chances}
        table = pd.DataFrame(columns, self.visits.ids[places].rename("subject"))
        table["fails"] = table["p_value"] < risk / len(table)
        return table.sort_values(["p_value", "error"], ascending=[True, False])

    def _checks(self) -> Iterator[tuple[str, Floats, Floats, Any]]:
        total = self.visits.n_visits
        seen, expected, variance = self.below / total
        # A count is whole, so it cannot be nearer than a half to every expectation.
        sd = np.sqrt(variance / total + (0.5 / total) ** 2)
        yield "values", self.thresholds, seen, stats.norm(expected, sd)

        count, (time, error, square) = _averages(self.by_time)
        yield "mean", time, error, stats.norm(0, count**-0.5)
        yield "variance", time, np.sqrt(square), stats.chi(count, scale=count**-0.5)

        count, (lag, product) = _averages(self.by_lag)
        mean_square = self.by_time[3].sum() / total
        yield "correlation", lag, product / mean_square, stats.norm(0, count**-0.5)

    def _loo_pit(self) -> pd.DataFrame:
        """Dropout moves LOO-PIT even if the model is right, as a later visit's existence is itself
        a clue. So a gap counts only as far as the forecasts, which are immune, show it too.
        """
        total, (excess, squares, ahead) = self.visits.n_visits, self.inside
        binomial = total * _LEVELS * (1 - _LEVELS)
        # A subject's LOO-PIT values depend on each other, so their spread is taken over subjects.
        sd = np.sqrt(np.maximum(squares - excess**2 / len(self.misfits), binomial))
        rows = _rows("loo-pit", _LEVELS, _LEVELS + excess / total, stats.norm(_LEVELS, sd / total))
        confirmed = ndtr(-np.sign(excess) * ahead / np.sqrt(binomial))
        return rows.assign(p_value=np.maximum(rows["p_value"], confirmed))

    def _tails(self) -> pd.DataFrame:
        """The share of subjects with a rare visit. Dependence can only lower it, so only an excess
        counts.
        """
        count, (seen, expected) = len(self.misfits), self.rare
        replicates = stats.binom(count, expected / count)
        rows = _rows("tails", _RARITIES, seen, replicates).assign(expected=expected)
        rows[["observed", "expected", "lower", "upper"]] /= count
        return rows.assign(p_value=replicates.sf(seen - 1))


def _offsets(counts: Any) -> list[int]:
    """How many visits apart the pairs are: all near ones, and ever fewer far ones."""
    most = int(np.max(counts))
    return sorted({int(1.5**power) for power in range(40) if 1.5**power < most})


def _edges(values: Floats, levels: Any) -> Floats:
    return np.unique(np.quantile(values, levels, method="lower"))


def _add(sums: Floats, edges: Floats, at: Floats, *terms: Floats) -> None:
    window = np.searchsorted(edges, at)
    for row, term in zip(sums, (None, at, *terms), strict=True):
        row += np.bincount(window, term, len(row))


def _averages(sums: Floats) -> tuple[Floats, Floats]:
    used = sums[:, sums[0] > 0]
    return used[0], used[1:] / used[0]


def _rows(check: str, at: Floats, observed: Floats, replicates: Any) -> pd.DataFrame:
    columns = {
        "check": check,
        "at": at,
        "observed": observed,
        "expected": replicates.median(),
        "lower": replicates.ppf(0.025),
        "upper": replicates.ppf(0.975),
        "p_value": 2 * np.minimum(replicates.cdf(observed), replicates.sf(observed)),
    }
    return pd.DataFrame(columns)
