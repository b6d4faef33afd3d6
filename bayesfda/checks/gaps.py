"""How far draws lie from a closed form, cell by cell, in units of Monte Carlo error."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import stdtr

from bayesfda.distances import wasserstein
from bayesfda.numerics.arrays import Floats
from bayesfda.predictive import Draws, Gaussian

# A Monte Carlo error is itself estimated, from a sum over some lags of the autocorrelation. That
# costs about this many effective draws for each degree of freedom.
_DRAWS_A_DEGREE = 20


class Gaps(NamedTuple):
    table: pd.DataFrame
    #: (chain, draw): the sum over the cells of the squared standardised draws, less one each. Its
    #: expectation is zero, and it shows an error of spread that is too small to see in one cell.
    excess: Floats


def gaps_of(mean: Floats, sd: Floats, draws: Floats) -> Gaps:
    """Of draws (cell, chain, draw) from Gaussians with this mean and sd."""
    # In standard units, ArviZ's absolute thresholds hold at any scale of the values.
    standard = (draws - mean[:, None, None]) / sd[:, None, None]
    flat, cells = standard.reshape(len(mean), -1), {"cell": range(len(mean))}
    shift, ratio = flat.mean(axis=1), flat.std(axis=1, ddof=1)
    with np.errstate(all="ignore"):
        ess = array_stats.ess(standard, method="mean")
        mean_error, sd_error = ratio / np.sqrt(ess), array_stats.mcse(standard, method="sd")
        # The logarithm of an sd is nearer to normal than the sd is.
        mean_gap, sd_gap = shift / mean_error, np.log(ratio) * ratio / sd_error
        r_hat = array_stats.rhat(standard, method="split")
        least = np.minimum(ess, (ratio / sd_error) ** 2 / 2)
    unit = Gaussian.from_factor(cells, np.zeros(len(mean)), np.ones((len(mean), 1)))
    table = pd.DataFrame(
        {
            "closed_mean": mean,
            "sampled_mean": mean + sd * shift,
            "mean_mcse": sd * mean_error,
            "mean_gap": mean_gap,
            "closed_sd": sd,
            "sampled_sd": sd * ratio,
            "sd_mcse": sd * sd_error,
            "sd_gap": sd_gap,
            "wasserstein": sd * wasserstein(unit, Draws.from_array(cells, flat.T)).to_numpy(),
            "r_hat": r_hat,
            "ess": ess,
            "p_value": np.minimum(2 * _chance(np.maximum(abs(mean_gap), abs(sd_gap)), least), 1),
        }
    )
    return Gaps(table, np.sum(standard**2 - 1, axis=0))


def pooled_gap(excess: Floats) -> tuple[float, float]:
    """The summed excess in Monte Carlo errors, and its p-value.

    The error is that of the sum's own chain, so it allows for any dependence between the cells.
    """
    with np.errstate(all="ignore"):
        ess = array_stats.ess(excess, method="mean")
        gap = excess.mean() / excess.std(ddof=1) * np.sqrt(ess)
    return float(gap), float(_chance(gap, ess))


def _chance(gap: Floats, ess: Floats) -> Floats:
    """Of a gap as large either way. It is zero for a chain that never moved."""
    return np.nan_to_num(2 * stdtr(np.maximum(ess / _DRAWS_A_DEGREE, 2), -np.abs(gap)))
