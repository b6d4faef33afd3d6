"""The theory paper's rates, with their constants read from a fitted process.

The paper writes ``N / j^a`` for how densely component ``j`` is seen, where ``lambda_j ~ j^-a``.
Theorem 5 gives its constant: for Gaussian scores, an eigenvalue's relative variance is about
``2 / n * (1 + 1 / density)^2``, with ``density = N lambda_j / E(|X phi_j|^2 + sigma^2)``.
"""

import numpy as np

from bayesfda.numerics.arrays import Floats
from bayesfda.process import Process
from bayesfda.visits import Visits

#: Subjects, and visits a subject.
type Size = tuple[int, float]
#: Some columns of a table with a row a component.
type Columns = dict[str, np.ndarray]

# At this density an eigenvalue's standard error is a third above that of fully seen curves.
_DENSE = 3.0
# The Epanechnikov kernel's integrated square over its variance squared.
_KERNEL = 0.6 / 0.2**2


def clutter_of(process: Process) -> Floats:
    """``E(|X phi_j|^2 + sigma^2)``: the variance of each reported score's guess from one visit."""
    time, weights = process.basis.quadrature()
    squares = process.basis.evaluate(process.eigenfunctions, time) ** 2
    variance = squares @ process.eigenvalues + process.noise_variance
    return process.basis.length * (weights * variance) @ squares[:, : process.n_components]


def regimes(process: Process, eigenvalues: Floats, size: Size, trusted: int) -> Columns:
    """Corollaries 1 and 4 with ``c = 2``. The first ``trusted`` shapes set the roughness."""
    subjects, each = size
    index = np.arange(1, len(eigenvalues) + 1)
    transition = clutter_of(process) / eigenvalues
    dense = transition * np.maximum(_DENSE, subjects**0.25 / index)
    # Minimises Theorem 2's j^a (1 + j^a / N) / (n N h) + h^4 j^6, each term with its constant.
    variance = _KERNEL * transition * (1 + transition / each) / (subjects * each)
    bias = _frequency(process, max(trusted, 1)) ** 4 * index**6.0
    return {
        "regime": np.select([each < transition, each < dense], ["sparse", "transition"], "dense"),
        "visits_for_dense": np.ceil(dense),
        "bandwidth": process.basis.length * np.minimum((variance / bias) ** 0.2, 1),
    }


def size_of(visits: Visits) -> Size:
    """The subjects that have visits, and their typical number: a mean without the top 1%."""
    counts = visits.counts[visits.counts > 0]
    return len(counts), float(np.minimum(counts, np.quantile(counts, 0.99, method="lower")).mean())


def decay_exponent(eigenvalues: Floats, errors: Floats) -> tuple[float, float]:
    """``a`` of ``lambda_j ~ j^-a`` and its standard error; ``errors`` is (direction, component).

    It is fitted to the leading eigenvalues that are two standard errors above zero, and is not a
    number if there is only one.
    """
    clear = np.cumprod(eigenvalues > 2 * np.linalg.norm(errors, axis=0)).sum()
    if clear < 2:
        return np.nan, np.nan
    position = np.log(np.arange(1, clear + 1))
    slope = (position - position.mean()) / (clear * position.var())
    relative = errors[:, :clear] / eigenvalues[:clear]
    return float(-slope @ np.log(eigenvalues[:clear])), float(np.linalg.norm(relative @ slope))


def _frequency(process: Process, count: int) -> float:
    """``omega`` of ``|phi_j'| = omega j`` on [0, 1], from the leading shapes. Cosines have pi."""
    time, weights = process.basis.quadrature()
    slopes = process.basis.evaluate(process.eigenfunctions[:, :count], time, 1)
    roughness = process.basis.length**2 * np.sum(weights @ slopes**2)
    return max(float(np.sqrt(roughness / np.sum(np.arange(1, count + 1) ** 2))), np.pi / 2)
