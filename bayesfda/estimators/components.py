"""How many components a fit reports."""

from numbers import Integral

import numpy as np

from bayesfda.numerics.threads import blocks, in_threads
from bayesfda.options import check_choice, check_count, check_probability
from bayesfda.process import Process
from bayesfda.subjects import Subjects
from bayesfda.visits import Visits

_MOST_BY_CRITERION = 20


def check_rule(rule: int | float | str) -> None:
    if isinstance(rule, str):
        check_choice("n_components", rule, ("aic", "bic"))
    elif isinstance(rule, Integral):
        check_count("n_components", rule)
    else:
        check_probability("The share of variance n_components", rule)


def choose_components(process: Process, visits: Visits, rule: int | float | str) -> Process:
    if isinstance(rule, str):
        cost = 2 if rule == "aic" else np.log(np.count_nonzero(visits.counts))
        counts = range(1, min(process.rank, _MOST_BY_CRITERION) + 1)
        criterion = [_deviance(process.leading(k), visits) + cost * _parameters(k) for k in counts]
        return process.reporting(counts[int(np.argmin(criterion))])
    if isinstance(rule, Integral):
        return process.reporting(int(rule))
    explained = np.cumsum(process.eigenvalues) / process.eigenvalues.sum()
    return process.reporting(min(int(np.searchsorted(explained, rule)) + 1, process.rank))


def _parameters(count: int) -> int:
    """Smooth loadings with ``count + 2`` coefficients each, less their rotations."""
    return count * (count + 2) - count * (count - 1) // 2


def _deviance(process: Process, visits: Visits) -> float:
    """Minus twice the marginal Gaussian log likelihood."""
    subjects = Subjects(process, visits)

    def of_block(part: slice) -> float:
        return float(subjects.evidence(part).log_likelihood(visits.counts[part]).sum())

    return -2 * sum(in_threads(of_block, blocks(visits.n_subjects)))
