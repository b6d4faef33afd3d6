"""Checks of a fit or a posterior against its data, and of one against the other."""

from typing import TYPE_CHECKING, Any, overload

from bayesfda.fitting import Fit

if TYPE_CHECKING:
    from bayesfda.bayes.posterior import Posterior
    from bayesfda.checks.calibration import Calibration
    from bayesfda.checks.replicates import PosteriorCheck


@overload
def check(result: Fit, **options: Any) -> "Calibration": ...
@overload
def check(result: "Posterior", **options: Any) -> "PosteriorCheck": ...
def check(result: "Fit | Posterior", **options: Any) -> "Calibration | PosteriorCheck":
    """Whether the model describes its data.

    A fit's forecasts are cross-validated, with the options ``folds``, ``seed`` and ``n_jobs``. A
    posterior gets predictive and leave-one-out checks, with the option ``seed``.
    """
    if isinstance(result, Fit):
        from bayesfda.checks.calibration import calibrate

        return calibrate(result, **options)

    from bayesfda.bayes.posterior import Posterior
    from bayesfda.checks.replicates import check_posterior

    if not isinstance(result, Posterior):
        raise ValueError(
            f"A {type(result).__name__} cannot be checked. Pass the result of bf.fit or bf.sample."
        )
    return check_posterior(result, **options)
