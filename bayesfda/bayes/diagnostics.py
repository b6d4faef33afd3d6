"""Whether the chains can be trusted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bayesfda.numerics.arrays import Floats
from bayesfda.views import Shown, View

R_HAT = 1.01
LEAST_ESS = 400
_MOST_CELLS = 400
_LEARNED = (
    "mean",
    "variance",
    "noise_variance",
    "noise_df",
    "effects",
    "slope",
    "outcome_noise_variance",
    "eigenvalues",
)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Shown):
    #: A row a quantity: its largest ``r_hat`` and its least ``ess_bulk`` and ``ess_tail``.
    table: pd.DataFrame
    divergences: int
    draws: int

    @property
    def problems(self) -> tuple[str, ...]:
        found, table = [], self.table
        if self.divergences:
            found.append(
                f"{self.divergences:,} of {self.draws:,} transitions diverged, which can bias the "
                "draws. Sample again with target_accept=0.95."
            )
        if table.r_hat.isna().any():
            found.append("R-hat could not be computed. It needs two chains that move.")
        elif table.r_hat.max() >= R_HAT:
            found.append(
                f"R-hat is {table.r_hat.max():.3f} for {table.r_hat.idxmax()}, where it should be "
                f"below {R_HAT}: the chains disagree. Sample again with more draws and tune."
            )
        ess = table.ess_bulk.fillna(0)
        if ess.min() < LEAST_ESS:
            found.append(
                f"The effective sample size is {ess.min():.0f} for {ess.idxmin()}, where it should "
                f"be {LEAST_ESS} or more. Sample again with more draws."
            )
        return tuple(found)

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def sentences(self) -> tuple[str, ...]:
        return self.problems or (
            f"The chains converged: no divergence in {self.draws:,} draws, R-hat at most "
            f"{self.table.r_hat.max():.3f} and an effective sample size of at least "
            f"{self.table.ess_bulk.min():,.0f}.",
        )

    def view(self) -> View:
        return View("Sampler diagnostics", self.sentences, self.table)


def mixing(draws: Floats) -> tuple[Floats, Floats]:
    """ArviZ's rank R-hat and bulk effective sample size of (cell, chain, draw)."""
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):
        return array_stats.rhat(draws), array_stats.ess(draws, method="bulk")


def diagnose(idata: xr.DataTree, population: str) -> Diagnostics:
    """Of the population if it is learned. If not, of up to 400 evenly spread scores."""
    from arviz_stats.base import array_stats

    posterior = idata["posterior"]
    rows: dict[str, list] = {}
    for name in ("scores",) if population == "fixed" else _LEARNED:
        if name in posterior.data_vars:
            draws = posterior[name].to_numpy()
            draws = draws.reshape(*draws.shape[:2], -1)
            chosen = np.linspace(0, draws.shape[2] - 1, min(draws.shape[2], _MOST_CELLS))
            draws = np.moveaxis(draws[:, :, chosen.astype(int)], 2, 0).astype(float)
            # A model may hold a quantity constant, which then has no chain to judge.
            if name != "scores" and not np.ptp(draws, axis=(1, 2)).any() and rows:
                continue
            r_hat, bulk = mixing(draws)
            with np.errstate(all="ignore"):
                tail = array_stats.ess(draws, method="tail", prob=(0.025, 0.975))
            rows[name] = [r_hat.max(), bulk.min(), tail.min()]
    table = pd.DataFrame(rows, index=["r_hat", "ess_bulk", "ess_tail"]).T.rename_axis("quantity")
    diverging = idata["sample_stats"]["diverging"]
    return Diagnostics(table, int(diverging.sum()), diverging.size)
