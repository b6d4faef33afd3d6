"""What a fit found, in words and in one table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesfda.estimators.estimate import Estimate, Settings
from bayesfda.estimators.support import THIN, Support, copies, support_of
from bayesfda.views import Shown, View
from bayesfda.visits import Visits


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Shown):
    method: str
    n_subjects: int
    n_visits: int
    left_out: dict[str, int]
    bandwidth: tuple[float, float] | None
    noise_variance: float
    noise_df: float | None
    converged: bool
    support: Support
    #: A row a reported component: ``eigenvalue``, ``share`` and ``cumulative`` share of variance.
    components: pd.DataFrame
    sentences: tuple[str, ...]

    def view(self) -> View:
        return View(f"Fit by the {self.method} method", self.sentences, self.components)


def summarise(visits: Visits, settings: Settings, estimate: Estimate) -> Summary:
    process, support = estimate.process, support_of(visits)
    eigenvalues = process.eigenvalues[: process.n_components]
    share = eigenvalues / process.eigenvalues.sum()
    components = pd.DataFrame(
        {"eigenvalue": eigenvalues, "share": share, "cumulative": share.cumsum()},
        index=pd.RangeIndex(1, len(share) + 1, name="component"),
    )
    sentences = (
        *_about_data(visits, estimate),
        *_about_estimate(settings, estimate),
        *_about_support(support, visits.columns.time_label),
    )
    return Summary(
        settings.method,
        visits.n_subjects,
        visits.n_visits,
        dict(visits.left_out),
        estimate.bandwidth,
        process.noise_variance,
        estimate.noise_df,
        estimate.converged,
        support,
        components,
        sentences,
    )


def _about_data(visits: Visits, estimate: Estimate) -> list[str]:
    counts, names, basis = visits.counts, visits.columns, estimate.process.basis
    dropped = "; ".join(f"{rows:,} with {why}" for why, rows in visits.left_out.items() if rows)
    sentences = [
        f"{visits.n_visits:,} measurements of {names.value} from {visits.n_subjects:,} subjects "
        f"({counts.min():,} to {counts.max():,} each, median {np.median(counts):g}), at "
        f"{names.time_label} {basis.start:.6g} to {basis.end:.6g}.",
        f"Rows left out: {dropped}." if dropped else "No row was left out.",
    ]
    if twice := copies(visits).sum():
        sentences.append(
            f"{twice:,} row(s) repeat another exactly. Each counts as one more measurement of its "
            "subject, though not toward the default method's population. Remove any copies."
        )
    if empty := np.sum(counts == 0):
        sentences.append(
            f"{empty:,} subject(s) have no measurement and get the population's distribution."
        )
    return sentences


def _about_estimate(settings: Settings, estimate: Estimate) -> list[str]:
    process = estimate.process
    shape = "normal"
    if estimate.noise_df is not None:
        shape = f"heavy-tailed (Student-t, {estimate.noise_df:.1f} degrees of freedom)"
    sentences = [f"The noise is taken as {shape}, with variance {process.noise_variance:.4g}."]
    if estimate.bandwidth is not None:
        source = "given" if settings.bandwidth is not None else "by cross-validation over subjects"
        mean, covariance = estimate.bandwidth
        sentences.append(
            f"Bandwidths ({settings.kernel} kernel, {source}): {mean:.4g} for the mean, "
            f"{covariance:.4g} for the covariance."
        )
    if process.covariates.names:
        sentences.append(f"The mean is adjusted for: {', '.join(process.covariates.names)}.")
    if not estimate.converged:
        sentences.append("The fit did not converge, so its intervals may be off.")
    return sentences


def _about_support(support: Support, time: str) -> list[str]:
    sentences = []
    if support.unspanned_share > 0:
        first, second = support.nearest_unspanned
        sentences.append(
            f"No subject spans {support.unspanned_share:.0%} of the pairs of times, among them "
            f"{time} {first:.4g} with {second:.4g} and all pairs more than "
            f"{support.longest_span:.4g} apart. Their covariance is extrapolated."
        )
    if support.thin:
        stretches = ", ".join(f"{start:.4g} to {end:.4g}" for start, end in support.thin)
        sentences.append(
            f"Fewer than {THIN} subjects are seen at {time} {stretches}, so the estimate rests on "
            "very few there."
        )
    return sentences
