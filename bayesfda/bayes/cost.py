"""What sampling will take, known before any of it is spent."""

import numpy as np

from bayesfda import limits
from bayesfda.bayes.guide import Guide
from bayesfda.bayes.lanes import LANES
from bayesfda.bayes.latent import widths_of
from bayesfda.bayes.panel import condense, heights_of, pool
from bayesfda.bayes.populations import known_process
from bayesfda.fitting import Fit

MOST_MINUTES = 60
_PRODUCTS_A_SECOND = 8e9
_STEPS = {"normal": 25, "student-t": 50}
_POPULATION_NUMBERS = 2000


def minutes(fit: Fit, noise: str, transitions: int) -> float:
    """Roughly the CPU time of ``chains x (tune + draws)`` transitions of a learned population."""
    guide, counts = Guide(fit, noise), fit.visits.counts
    if noise == "normal":
        counts = pool(condense(guide.rows)[0]).counts
    rows, size = heights_of(counts).astype(float), guide.n_modes
    products = LANES * np.sum(1.5 * rows * size * (size + rows) + rows**3 / 2)
    return float(products / _PRODUCTS_A_SECOND * _STEPS[noise] * transitions / 60)


def check_time(fit: Fit, noise: str, transitions: int) -> None:
    quicker = "Use noise='normal', or " if noise != "normal" else "Use "
    limits.check_size(
        "The time to sample, in minutes of one core,",
        round(minutes(fit, noise, transitions)),
        MOST_MINUTES,
        f"{quicker}fewer draws or chains, or the fit's closed form. To run it all the same, pass "
        "model=bf.build_model(...).",
    )


def check_memory(fit: Fit, population: str, n_components: int | None, draws: int) -> None:
    visits = fit.visits
    held = visits.n_subjects * fit.n_components
    if population == "fixed":
        held += int(widths_of(known_process(fit, n_components), visits).sum())
    else:
        held += visits.n_subjects + _POPULATION_NUMBERS
    limits.check_size(
        f"Holding {draws:,} draws of {visits.n_subjects:,} subjects, in numbers,",
        held * draws,
        limits.CELLS,
        f"Keep draws x chains below {limits.CELLS // held:,}, use the fit's closed form, or sample "
        "a fit to some of the subjects and pass the others to the posterior as new data.",
    )
