"""The errors of the local-constant method against the theory paper's Theorems 2, 3 and 4.

python benchmarks/spectrum_rates.py [--runs 20] [--seed 0]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from spectrum_truth import cosines, figure, save, signed

import bayesfda as bf
from bayesfda.inference.regimes import regimes
from bayesfda.progress import replicate

TIMES = np.linspace(0, 1, 101)
SHAPES = 6
FACTORS = 2 ** np.arange(-1.5, 2, 0.5)
SUBJECTS = np.array([250, 1000, 4000, 16000])


def errors(decay: float, subjects: int, visits: int, widths: list[float], seed: int) -> np.ndarray:
    """For each bandwidth: the shapes' squared L2 errors, then the sup errors of the first shape
    and of the covariance."""
    truth = cosines(decay, trend=0)
    study = bf.simulate(truth, subjects=subjects, visits=visits, seed=seed).visits
    true, rows = truth.eigenfunctions(TIMES).to_numpy()[:SHAPES], []
    for width in widths:
        fit = bf.fit(study, method="local-constant", bandwidth=(width, width))
        process = fit.process
        shapes = process.basis.evaluate(process.eigenfunctions[:, :SHAPES], TIMES).T
        miss = signed(shapes, true) - true
        surface = fit.smoothed_covariance(TIMES) - truth.covariance(TIMES)
        rows.append([*np.trapezoid(miss**2, TIMES), abs(miss[0]).max(), float(abs(surface).max())])
    return np.array(rows)


def guide(subjects: int, visits: int) -> pd.DataFrame:
    """The regimes and bandwidths that the true process gives."""
    process = cosines().process.reporting(SHAPES)
    return regimes(process, process.eigenvalues[:SHAPES], (subjects, visits), SHAPES)


def fully_seen(subjects: int) -> np.ndarray:
    """The squared errors left when whole curves are seen without noise."""
    values = cosines().eigenvalues.to_numpy()
    gaps = values[:, None] - values + np.diag(np.full(len(values), np.inf))
    return np.sum(np.outer(values, values) / gaps**2, axis=1)[:SHAPES] / subjects


def slope(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])


class Runs:
    """Averages of :func:`errors`, each over studies of its own."""

    def __init__(self, runs: int, seed: int) -> None:
        self.runs, self.next = runs, seed * 1000 * runs

    def seeds(self) -> range:
        self.next += self.runs
        return range(self.next - self.runs, self.next)

    def mean(self, decay: float, subjects: int, visits: int, widths: list[float]) -> np.ndarray:
        work = partial(errors, decay, int(subjects), int(visits), widths)
        return np.mean(replicate(work, self.seeds(), description=f"{subjects} x {visits}"), axis=0)

    def aimed(self, subjects: int, visits: int, count: int) -> np.ndarray:
        """Each shape's squared error at the bandwidth aimed at it."""
        widths = guide(subjects, visits)["bandwidth"].tolist()[:count]
        return np.diag(self.mean(2, subjects, visits, widths))


def in_mean_square(runs: Runs) -> None:
    by_n, by_visits, by_index = axes = figure(3)
    for visits, rate in ((4, "-0.8 to -1"), (40, "-1")):
        found = np.array([runs.aimed(n, visits, 1)[0] for n in SUBJECTS])
        print(f"slope in n, {visits} visits: {slope(SUBJECTS, found):.2f} (theory {rate})")
        by_n.loglog(SUBJECTS, found, "o-", label=f"{visits} visits")
    by_n.loglog(SUBJECTS, fully_seen(1)[0] / SUBJECTS, "k:", label="whole curves")
    by_n.set(xlabel="subjects", ylabel="squared L2 error", title="First eigenfunction")

    counts = 2 ** np.arange(1, 9)
    found = np.array([runs.aimed(1000, visits, 3) for visits in counts])
    for j, dense in enumerate(guide(1000, 2)["visits_for_dense"][:3]):
        (line,) = by_visits.loglog(counts, found[:, j], "o-", label=f"j = {j + 1}")
        by_visits.axvline(dense, color=line.get_color(), linestyle="--")
        by_visits.axhline(fully_seen(1000)[j], color=line.get_color(), linestyle=":")
        before, after = (slope(counts[x], found[x, j]) for x in (counts <= dense, counts > dense))
        print(f"slope in N, j = {j + 1}: {before:.2f} to {dense:g} visits, then {after:.2f}")
    by_visits.set(xlabel="visits a subject", title="Dashed: predicted transition")

    index = np.arange(1, SHAPES + 1)
    for visits, rate in ((4, "up to 6"), (100, "2 and up")):
        found = runs.aimed(8000, visits, SHAPES)
        print(f"slope in j, {visits} visits: {slope(index, found):.2f} (theory {rate})")
        by_index.loglog(index, found, "o-", label=f"{visits} visits")
    print(f"slope in j, whole curves: {slope(index, fully_seen(1)):.2f}")
    by_index.loglog(index, fully_seen(8000), "k:", label="whole curves")
    by_index.set(xlabel="component j", title="8,000 subjects")
    by_index.set_xticks(index, index)
    for axis in axes:
        axis.legend()
    save(axes, "spectrum-mean-square")


def in_sup_norm(runs: Runs) -> None:
    """On eigenvalues j^-4, as the theorems need a covariance with two derivatives."""
    sizes = SUBJECTS / np.log(SUBJECTS)
    sparse = [
        runs.mean(4, n, 3, [0.4 * (9 * size) ** (-1 / 6), 0.5 * (3 * size) ** (-1 / 5)])
        for n, size in zip(SUBJECTS, sizes, strict=True)
    ]
    dense = [
        runs.mean(4, n, round(8 * size**0.25), [0.25 * size**-0.25])
        for n, size in zip(SUBJECTS, sizes, strict=True)
    ]
    panels = {
        "Covariance": [(np.array(sparse)[:, 0, -1], -1 / 3), (np.array(dense)[:, 0, -1], -1 / 2)],
        "First eigenfunction": [
            (np.array(sparse)[:, 1, -2], -2 / 5),
            (np.array(dense)[:, 0, -2], -1 / 2),
        ],
    }
    for axis, (title, lines) in zip(axes := figure(2), panels.items(), strict=True):
        for design, (found, rate) in zip(("sparse", "dense"), lines, strict=True):
            print(f"sup error, {title}, {design}: {slope(sizes, found):.2f} (theory {rate:.2f})")
            (line,) = axis.loglog(sizes, found, "o-", label=design)
            axis.loglog(sizes, found[0] * (sizes / sizes[0]) ** rate, ":", color=line.get_color())
        axis.set(xlabel="n / log n", ylabel="largest error", title=f"{title} (dotted: theory)")
        axis.legend()
    save(axes, "spectrum-sup-norm")


def around_the_aim(name: str, seed: int) -> np.ndarray:
    """(factor, component): squared errors of local-linear shapes near their aimed bandwidths."""
    study = bf.simulate(name, subjects=1000, visits=8, seed=seed)
    pilot = bf.fit(study.visits, method="local-linear", n_components=3)
    times = np.linspace(*pilot.time_range, 101)
    true, found = study.population.eigenfunctions(times).to_numpy()[:3], np.empty((len(FACTORS), 3))
    for j, aim in enumerate(bf.spectrum(pilot).table["bandwidth"]):
        for row, factor in enumerate(FACTORS):
            fit = pilot.refit(bandwidth=(pilot.bandwidth[0], aim * factor), n_components=0.99)
            shapes = fit.process.basis.evaluate(fit.process.eigenfunctions[:, :3], times).T
            found[row, j] = np.trapezoid((signed(shapes, true) - true)[j] ** 2, times)
    return found


def of_bandwidths(runs: Runs) -> None:
    """Not on cosines, whose shapes smoothing does not bend."""
    for name in ("paper", "growth"):
        found = replicate(partial(around_the_aim, name), runs.seeds(), description=name)
        error = np.sqrt(np.mean(found, axis=0))
        excess = (error[FACTORS == 1][0] / error.min(axis=0)).round(2)
        print(f"error at the aimed bandwidth over the least, {name}, j = 1 to 3: {excess}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    shared = Runs(options.runs, options.seed)
    in_mean_square(shared)
    in_sup_norm(shared)
    of_bandwidths(shared)
