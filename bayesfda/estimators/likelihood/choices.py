"""The choices around the search: the shape of the noise, the size of the basis, and a pilot."""

import numpy as np

from bayesfda.estimators.likelihood.basis import LARGEST, MIDDLE, first_size, splines_for
from bayesfda.estimators.likelihood.search import (
    HeavyTailsFound,
    State,
    Study,
    search,
)
from bayesfda.estimators.support import repeats
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.conditioning import weigh
from bayesfda.numerics.threads import blocks
from bayesfda.subjects import block_of

_PILOT = 3000  # subjects in the fit that starts a much larger one
_MOST_TIED, _MOST_MISSED = 0.25, 0.11
_NOTICEABLE = 0.02  # of the residuals' sum of squares


def best_state(study: Study, noise: str) -> State:
    # Where many values repeat exactly, Student-t noise would shrink onto them.
    if noise != "auto" or repeats(study.visits, study.visits.value).mean() > _MOST_TIED:
        return _fit(study, heavy=noise == "student-t", watch_tails=False)
    try:
        return _fit(study, heavy=False, watch_tails=True)
    except HeavyTailsFound:
        state = _fit(study, heavy=True, watch_tails=False)
    if state.missed > _MOST_MISSED:
        return _fit(study, heavy=False, watch_tails=False)
    return state


def _fit(study: Study, *, heavy: bool, watch_tails: bool) -> State:
    visits, design = study
    if np.count_nonzero(visits.counts) > 3 * _PILOT:
        chosen = np.sort(visits.shuffled[:_PILOT])
        pilot = Study(visits.take(chosen), design[chosen])
        state = _fit(pilot, heavy=heavy, watch_tails=watch_tails)
        return search(study, state, watch_tails=watch_tails)
    size = first_size(visits)
    state = search(study, State.first(study, size, heavy), watch_tails=watch_tails)
    needed = _size_needed(study, state)
    if needed == size:
        return state
    return search(study, State.first(study, needed, heavy), watch_tails=watch_tails)


def _size_needed(study: Study, state: State) -> int:
    """More splines if the residuals follow a pattern in time that the present ones cannot."""
    size, residual = state.covariance.modes.size, _residuals(study, state)
    # Outliers are no pattern.
    residual = np.clip(residual, *np.quantile(residual, [0.01, 0.99]))
    total = residual @ residual

    def explained(finer: int) -> float:
        """The share of the residuals that ``finer`` splines fit, past what chance would give."""
        matrix = splines_for(study.visits, finer).matrix(study.visits.time)
        gram, moment = matrix.T @ matrix, residual @ matrix
        gram += 1e-9 * np.trace(gram) * np.eye(finer)
        chance = (finer + 3 * np.sqrt(2 * finer)) / len(residual)
        return float(moment @ np.linalg.solve(gram, moment) / total - chance)

    if total == 0 or (most := explained(LARGEST)) < _NOTICEABLE:
        return size
    return MIDDLE if size < MIDDLE - 4 and explained(MIDDLE) > 0.9 * most else LARGEST


def _residuals(study: Study, state: State) -> Floats:
    """Each value less its subject's fitted curve."""
    process, parts = state.process()[0], []
    for part in blocks(study.visits.n_subjects):
        block = block_of(process, *study, part)
        arrays = block.starts, block.functions, block.residual, process.eigenvalues
        scores = weigh(*arrays, process.noise_variance).mean(process.eigenvalues)
        parts.append(block.residual - np.einsum("jk,jk->j", block.functions, scores[block.owner]))
    return np.concatenate(parts)
