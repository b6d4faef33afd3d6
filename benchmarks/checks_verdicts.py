"""How often the comparison and the posterior checks raise an alarm, rightly and wrongly.

python benchmarks/checks_verdicts.py fixed|learned|ranks [--runs 20] [--jobs 2]
"""

import argparse
import warnings
from dataclasses import replace
from itertools import product

import arviz as az
import pandas as pd
from processes import draw

import bayesfda as bf
from bayesfda.progress import replicate

NOISE_FACTORS = (1.0, 1.05, 1.1, 1.5)
CHAINS = {"2 x 200 draws": (2, 200), "4 x 1000 draws": (4, 1000)}
GROWTH = {"population": "growth", "subjects": 150, "visits": (3, 9)}
#: A case of ``processes``, changes to it, and options of the sampler.
LEARNED = {
    "right model": ("lines", GROWTH, {}),
    "right model, dropout": ("dropout", {"subjects": 150}, {}),
    "right model, Student-t": ("lines", GROWTH | {"noise_df": 3}, {"noise": "student-t"}),
    "heavy tails taken as normal": ("lines", GROWTH | {"noise_df": 3}, {}),
    "one component of three": ("lines", GROWTH, {"n_components": 1}),
    "two components of three": ("lines", GROWTH, {"n_components": 2}),
}


def sample(fit, seed, chains=2, draws=300, **options):
    with warnings.catch_warnings(action="ignore", category=bf.ConvergenceWarning):
        return bf.sample(fit, chains=chains, draws=draws, seed=seed, cores=1, **options)


def fixed(task):
    """Disagreement when the closed form's noise variance is the sampler's times a factor."""
    name, seed = task
    fit = bf.fit(bf.simulate("growth", subjects=50, visits=(1, 8), seed=seed).visits)
    posterior, row = sample(fit, seed, *CHAINS[name], population="fixed"), {"case": name}
    for factor in NOISE_FACTORS:
        process = replace(fit.process, noise_variance=factor * fit.noise_variance)
        row[factor] = not bf.compare(replace(fit.population, process=process), posterior).agrees
    return row


def learned(task):
    name, seed = task
    case, changes, options = LEARNED[name]
    fit = bf.fit(draw(case, seed, **changes).visits)
    posterior = sample(fit, seed, **options)
    checked = bf.check(posterior)
    row = {"case": name, "any": not checked.passes, **~checked.table["passes"]}
    return row | {"differs": not bf.compare(fit, posterior).agrees}


def ranks(task):
    """The loss of log density against the best number of components, where the truth has three."""
    name, seed = task
    fit = bf.fit(bf.simulate(seed=seed, **GROWTH).visits)
    table = az.compare({k: bf.check(sample(fit, seed, n_components=k)).loo for k in (1, 2, 3, 4)})
    losses = table["elpd_diff"].abs().sort_index()
    return {"case": name, **losses, "three or more win": table.index[0] >= 3}


def main():
    parts = {"fixed": (fixed, CHAINS), "learned": (learned, LEARNED), "ranks": (ranks, ["growth"])}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=None)
    options = parser.parse_args()
    work, cases = parts[options.part]
    tasks = list(product(cases, range(options.runs)))
    rows = replicate(work, tasks, description="Simulating", n_jobs=options.jobs)
    print(pd.DataFrame(rows).groupby("case", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
