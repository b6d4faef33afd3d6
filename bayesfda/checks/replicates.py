"""Whether a posterior's model describes its data: predictive and leave-one-out checks."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from bayesfda.bayes.posterior import Posterior
from bayesfda.bayes.subject_draws import SubjectDraws
from bayesfda.checks.one_step import Stepper
from bayesfda.checks.tallies import Tallies
from bayesfda.numerics.threads import in_threads
from bayesfda.options import check_count
from bayesfda.progress import track
from bayesfda.views import Shown, View
from bayesfda.visits import Columns

#: The most that the chance of any alarm can be when the model is right.
FALSE_ALARM = 0.05
#: The fewest draws that Pareto smoothing can work with, and the most that the checks use.
FEWEST_DRAWS, MOST_DRAWS = 40, 256
TITLES = {
    "values": "distribution of values",
    "mean": "mean over time",
    "variance": "variance over time",
    "correlation": "correlation by lag",
    "loo-pit": "LOO-PIT",
    "tails": "number of outliers",
    "subjects": "subjects' fit",
}
_NAMED_SUBJECTS = 5


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorCheck(Shown):
    """Made by ``bf.check(posterior)``. The statistics are described in docs/checks.md."""

    #: A row for each ``check`` and place ``at`` which it looks: the ``observed`` statistic, the
    #: replicates' ``expected``, ``lower`` and ``upper`` (95%), a ``p_value``, and if it ``fails``.
    statistics: pd.DataFrame
    #: A row a subject, the worst first: its ``visits``, the root mean square of its standardised
    #: ``error``, a ``p_value``, and whether it ``fails``.
    subjects: pd.DataFrame
    #: ArviZ's LOO by whole subject, for ``az.compare``. None under a fixed population.
    loo: Any
    columns: Columns
    noise: str
    n_components: int | None
    #: What is wrong with the chains, if anything is.
    problems: tuple[str, ...]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row a check: whether it ``passes``, and its ``finding`` in words."""
        rows = {}
        for check, found in self.statistics.groupby("check", sort=False):
            failed = found[found["fails"]]
            if failed.empty:
                rows[check] = True, f"The {TITLES[str(check)]} is as the model expects."
            else:
                worst = failed.loc[(failed["observed"] - failed["expected"]).abs().idxmax()]
                rows[check] = False, self._fault(worst)
        rows["subjects"] = not self.subjects["fails"].any(), self._misfits()
        table = pd.DataFrame.from_dict(rows, orient="index", columns=["passes", "finding"])
        return table.rename_axis("check")

    @property
    def passes(self) -> bool:
        return bool(self.table["passes"].all())

    @property
    def conclusion(self) -> str:
        """The verdict in words, with what to try."""
        failed = self.table.index[~self.table["passes"]].tolist()
        if not failed:
            return f"The model passes all {len(self.table)} posterior predictive checks."
        text = (
            f"The model fails {len(failed)} of {len(self.table)} posterior predictive checks: "
            f"{', '.join(TITLES[check] for check in failed)}."
        )
        if "correlation" in failed and self.n_components is not None:
            return f"{text} Try n_components={self.n_components + 1} or more."
        if "tails" in failed and self.noise == "normal":
            return f"{text} Student-t noise may suit these data better."
        if {"values", "variance"} & set(failed):
            return f"{text} Another scale for the values may suit the model better."
        return text

    def view(self) -> View:
        sentences = [*self.table["finding"], self._about_loo(), *self.problems, self.conclusion]
        return View("Posterior predictive checks", sentences)

    def _fault(self, row: pd.Series) -> str:
        at, seen, expected = row[["at", "observed", "expected"]]
        when = f"Near {self.columns.time_label} {at:.4g}, measurements"
        match row["check"]:
            case "values":
                return (
                    f"{seen:.1%} of the values are below {at:.4g}, where the model expects "
                    f"{expected:.1%}."
                )
            case "tails":
                return (
                    f"{seen:.1%} of the subjects have a measurement as far off as one in "
                    f"{1 / at:,.0f} should be, where the model expects {expected:.2%}."
                )
            case "mean":
                side = "above" if seen > 0 else "below"
                return f"{when} lie {abs(seen):.2f} sd {side} what the model expects."
            case "variance":
                return f"{when} spread {seen:.2f} times as widely as the model expects."
            case "correlation":
                return (
                    f"A subject's errors at a lag of about {at:.3g} have a correlation of "
                    f"{seen:.2f}, where the model expects none."
                )
        return (
            f"Left out one at a time, {seen:.1%} of the measurements fall inside their "
            f"{100 * at:g}% intervals (LOO-PIT)."
        )

    def _misfits(self) -> str:
        ids = self.subjects.index[self.subjects["fails"]]
        if ids.empty:
            return "No subject fits worse than chance allows."
        named = ", ".join(map(str, ids[:_NAMED_SUBJECTS]))
        more = " and others" * (len(ids) > _NAMED_SUBJECTS)
        return f"{len(ids):,} of {len(self.subjects):,} subjects fit badly: {named}{more}."

    def _about_loo(self) -> str:
        if self.loo is None:
            return "LOO by subject needs a learned population: a fixed one has seen every subject."
        text = (
            f"Left out whole, the subjects have a log density of {self.loo.elpd:,.1f} (standard "
            f"error {self.loo.se:,.1f}); higher is better between models of the same data."
        )
        if doubtful := int((self.loo.pareto_k > self.loo.good_k).sum()):
            text += (
                f" For {doubtful:,} of them it is unreliable, as they sway the population "
                f"(Pareto k above {self.loo.good_k:.2f})."
            )
        return text


def check_posterior(posterior: Posterior, *, seed: int = 0) -> PosteriorCheck:
    """Set the study against replicates from the posterior, and leave out visits and subjects.

    Args:
        posterior: From :func:`bayesfda.sample`.
        seed: Of the precisions under Student-t noise, and of the order of visits at one time.
    """
    check_count("seed", seed, least=0)
    visits, populations = posterior.visits, posterior.populations
    if populations.count < FEWEST_DRAWS:
        raise ValueError(
            f"The checks need {FEWEST_DRAWS} draws, and this posterior has {populations.count}. "
            "Sample again with more."
        )
    constant = posterior.population == "fixed" and posterior.noise == "normal"
    design = posterior.fit.process.covariates.design(visits)
    thinned = populations.thinned(1 if constant else MOST_DRAWS)
    stepper, tallies = Stepper(SubjectDraws(thinned, visits, design, seed)), Tallies(visits)
    seen = np.flatnonzero(visits.counts).tolist()
    steps = track(in_threads(stepper, seen), "Checking subjects", len(seen))
    for subject, found in zip(seen, steps, strict=True):
        tallies.add(subject, found)

    risk = FALSE_ALARM / len(TITLES)
    return PosteriorCheck(
        tallies.statistics(risk),
        tallies.subjects(risk),
        None if posterior.population == "fixed" else _loo(posterior),
        visits.columns,
        posterior.noise,
        posterior.n_components,
        posterior.diagnostics.problems,
    )


def _loo(posterior: Posterior) -> Any:
    # A subject without a visit has the same density under every draw, and nothing to leave out.
    density = posterior.idata["log_likelihood"].to_dataset()
    density = density.isel(subject=posterior.visits.counts > 0)
    # Left to itself, ArviZ would average the efficiency of every score, which takes far longer.
    total = density["value"].sum("subject").to_numpy()
    efficiency = min(float(array_stats.ess(total, method="mean", relative=True)), 1.0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Estimated shape parameter of Pareto")
        tree = xr.DataTree.from_dict({"log_likelihood": density})
        return arviz_stats.loo(tree, pointwise=True, reff=efficiency)
