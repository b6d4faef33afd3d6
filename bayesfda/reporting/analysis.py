"""Everything that a report is about, each part computed once."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import bayesfda
from bayesfda.checks.calibration import Calibration, calibrate
from bayesfda.fitting import Fit
from bayesfda.inference import Spectrum, spectrum
from bayesfda.regression import Regression

if TYPE_CHECKING:
    from bayesfda.bayes.posterior import Posterior
    from bayesfda.checks.comparison import Comparison
    from bayesfda.checks.replicates import PosteriorCheck

# Told apart by name, so that a report without a posterior does not import PyMC.
_KINDS = ("Fit", "Regression", "Posterior", "Calibration", "Spectrum")


class Sampling(NamedTuple):
    posterior: "Posterior"
    comparison: "Comparison"
    checks: "PosteriorCheck"


@dataclass(frozen=True)
class Analysis:
    fit: Fit
    spectrum: Spectrum
    #: Or the reason why there is none.
    calibration: Calibration | str
    regression: Regression | None = None
    sampled: Sampling | None = None
    #: Why there is no posterior, or what it covers, where that needs saying.
    sampling_note: str | None = None

    @property
    def posterior(self) -> "Posterior | None":
        return self.sampled.posterior if self.sampled else None


def gather(results: Iterable[Any], *, calibrated: bool = True) -> Analysis:
    """The given results, with the checks that they call for."""
    given: dict[str, Any] = {}
    for result in (result for result in results if result is not None):
        kind = type(result).__name__
        if kind not in _KINDS or kind in given:
            raise TypeError(
                f"A report cannot take {'a second' if kind in given else 'a'} {kind}. Call "
                f"report(path, fit, ...) with at most one of each: {', '.join(_KINDS)}."
            )
        given[kind] = result
    posterior = given.get("Posterior")
    regression = given.get("Regression") or (posterior and posterior.regression)
    fits = [given.get("Fit"), *(part.fit for part in (regression, posterior) if part)]
    if not (fits := [fit for fit in fits if fit]):
        raise TypeError("A report needs a fit. Call report(path, fit, ...).")
    fit = fits[0]
    if not all(fit.visits.same_as(other.visits) for other in fits[1:]):
        raise ValueError("These results come from different data. Report each study by itself.")
    analysis = Analysis(
        fit,
        given.get("Spectrum") or spectrum(fit),
        given.get("Calibration") or (_calibration(fit) if calibrated else "the check was skipped"),
        regression,
    )
    return analysis if posterior is None else with_posterior(analysis, posterior)


def with_posterior(analysis: Analysis, posterior: "Posterior") -> Analysis:
    comparison = bayesfda.compare(posterior.source, posterior)
    return replace(analysis, sampled=Sampling(posterior, comparison, bayesfda.check(posterior)))


def _calibration(fit: Fit) -> Calibration | str:
    try:
        return calibrate(fit, seed=fit.settings.seed, n_jobs=fit.n_jobs)
    except ValueError as error:
        return f"the study is too small to hold subjects out ({error})"
