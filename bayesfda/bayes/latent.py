"""Every subject's scores as latent Gaussians, under a population that is taken as known."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesfda.numerics.arrays import Floats, Ints, ranges
from bayesfda.process import Process
from bayesfda.subjects import block_of
from bayesfda.visits import Visits


def widths_of(process: Process, visits: Visits) -> Ints:
    """How many of each subject's directions its visits or its reported scores can see."""
    return np.minimum(visits.counts + process.n_components, len(process.eigenvalues))


def latent_curves(process: Process, visits: Visits) -> tuple[Any, Floats]:
    """Add ``weights`` and ``scores``. Returns curves and values at the visits, less the mean.

    A subject's scores are ``sqrt(eigenvalues) * (turn @ weights)`` with standard normal weights.
    The turn depends on the visit times alone. It makes the weights nearly independent, and leaves
    last those that enter neither the likelihood nor a reported score, which NUTS can skip.
    """
    block = block_of(process, visits, process.covariates.design(visits), slice(None))
    sds, count = np.sqrt(process.eigenvalues), process.n_components
    turns = np.empty((visits.n_subjects, len(sds), len(sds)))
    seen = block.functions * sds
    for subject, turn in enumerate(turns):
        own = seen[block.starts[subject] : block.starts[subject + 1]]
        turn[:] = np.linalg.svd(np.linalg.qr(own, mode="r"))[2].T if len(own) else np.eye(len(sds))
        if len(own) < len(sds):
            turn[:, len(own) :] @= np.linalg.svd(turn[:count, len(own) :])[2].T
        own @= turn
    widths = widths_of(process, visits)
    first = np.cumsum(widths) - widths
    pm.Data("turns", turns)
    weights = pm.Normal("weights", dims="direction")

    reported = (turns[:, :count] * sds[:count, None]).reshape(-1, len(sds))
    scores = _product(
        "scores", reported, np.repeat(widths, count), np.repeat(first, count), weights
    )
    pm.Deterministic("scores", scores.reshape((-1, count)), dims=("subject", "component"))
    lengths = np.minimum(visits.counts, len(sds))[block.owner]
    return _product("curves", seen, lengths, first[block.owner], weights), block.residual


def _product(name: str, rows: Floats, lengths: Ints, first: Ints, weights: Any) -> Any:
    """``rows[j, :lengths[j]] @ weights[first[j]:]`` for each row."""
    entries = pm.Data(f"{name}_entries", rows[np.arange(rows.shape[1]) < lengths[:, None]])
    columns = pm.Data(f"{name}_columns", ranges(first, lengths))
    places = pm.Data(f"{name}_rows", np.repeat(np.arange(len(rows)), lengths))
    return pt.zeros(pm.Data(f"{name}_count", np.int64(len(rows))))[places].inc(
        entries * weights[columns]
    )
