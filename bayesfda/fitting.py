"""Fitting a study: from visits to a population, with the uncertainty of having estimated it."""

import warnings
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import xarray as xr
from numpy.typing import ArrayLike

from bayesfda.covariates import Covariates
from bayesfda.estimators import kernel as kernel_methods
from bayesfda.estimators import likelihood
from bayesfda.estimators.components import check_rule, choose_components
from bayesfda.estimators.estimate import Estimate, Settings
from bayesfda.estimators.support import check_fittable
from bayesfda.numerics.threads import serial_blas
from bayesfda.options import check_choice, check_count
from bayesfda.population import Population
from bayesfda.prediction import ClosedForm
from bayesfda.predictive import Gaussian, Predictive
from bayesfda.process import Uncertainty
from bayesfda.reading import Data, read_like
from bayesfda.subjects import Subjects
from bayesfda.summary import Summary, summarise
from bayesfda.visits import Columns, Visits

METHODS = ("likelihood", "local-linear", "local-constant")
NOISES = ("auto", "normal", "student-t")


class ConvergenceWarning(UserWarning):
    """An estimator or a sampler stopped short of its answer."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit(ClosedForm):
    """An estimated population. Its distributions include the uncertainty of the estimate."""

    visits: Visits
    settings: Settings
    estimate: Estimate
    n_jobs: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "process", self.estimate.process)
        object.__setattr__(self, "columns", self.visits.columns)

    @property
    def method(self) -> str:
        return self.settings.method

    @property
    def bandwidth(self) -> tuple[float, float] | None:
        return self.estimate.bandwidth

    @property
    def noise_df(self) -> float | None:
        return self.estimate.noise_df

    @property
    def converged(self) -> bool:
        return self.estimate.converged

    @cached_property
    def population(self) -> Population:
        """The plug-in version: the estimates taken as the truth, with Gaussian noise."""
        return Population(self.process, self.visits, self.columns)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return self.estimate.uncertainty or kernel_methods.bootstrap(
            self.visits, self.settings, self.estimate, n_jobs=self.n_jobs
        )

    def subjects(self, visits: Visits) -> Subjects:
        return Subjects(self.process, visits, self.uncertainty, self.noise_df)

    def mean_distribution(self, times: ArrayLike | None = None) -> Predictive:
        """(time): the mean curve with its uncertainty, for intervals and bands."""
        return self._mean_part(0, times)

    def effect(self, name: str, times: ArrayLike | None = None) -> Predictive:
        """(time): the shift of the mean curve for one unit of a covariate in :attr:`effects`."""
        check_choice("name", name, self.effects)
        return self._mean_part(1 + self.effects.index(name), times)

    @property
    def effects(self) -> tuple[str, ...]:
        return self.process.covariates.names

    def _mean_part(self, column: int, times: ArrayLike | None) -> Predictive:
        process = self.process
        time = process.times(times)
        functions = process.basis.evaluate(process.eigenfunctions, time)
        return Gaussian.from_factor(
            {"time": time},
            process.basis.evaluate(process.mean, time)[:, column],
            functions @ self.uncertainty.mean[:, column].T,
        )

    def smoothed_covariance(self, times: ArrayLike | None = None) -> xr.DataArray:
        """(time, time_2): a kernel fit's surface, before its negative eigenvalues are dropped."""
        time = self.process.times(times)
        values = kernel_methods.smoothed_covariance(self.visits, self.settings, self.estimate, time)
        return self.covariance(time).copy(data=values)

    def refit(self, data: Data | None = None, **changes: Any) -> "Fit":
        """A fit with this one's settings, to other data or with some options changed."""
        return fit(self.read(data), **(asdict(self.settings) | changes))

    def summary(self) -> Summary:
        return summarise(self.visits, self.settings, self.estimate)

    def __repr__(self) -> str:
        return (
            f"<Fit by {self.method}: {self.visits.n_subjects:,} subjects, "
            f"{self.visits.n_visits:,} visits, {self.n_components} components>"
        )

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def fit(
    data: Data,
    *,
    method: str = "likelihood",
    n_components: int | float | str = 0.99,
    covariates: str | None = None,
    noise: str = "auto",
    bandwidth: tuple[float, float] | None = None,
    kernel: str = "epanechnikov",
    seed: int = 0,
    n_jobs: int | None = None,
) -> Fit:
    """Estimate the mean, the covariance and the noise variance of a study.

    Args:
        data: Visits, or a table or file with the columns ``id``, ``time`` and ``value``.
        method: ``"likelihood"`` (penalised splines), ``"local-linear"`` or ``"local-constant"``.
        n_components: How many components are reported: a number, the share of variance that they
            must explain, ``"aic"`` or ``"bic"``. Curves and forecasts always use all of them.
        covariates: A formula of subject-level columns that shift the mean, as ``"sex + age"``.
        noise: ``"normal"``, ``"student-t"``, or ``"auto"`` to let the data decide. The kernel
            methods take the noise as normal.
        bandwidth: Of the mean and of the covariance, in the unit of time, for the kernel methods.
            By default both come from cross-validation over subjects.
        kernel: ``"epanechnikov"`` or ``"gaussian"``, for the kernel methods.
        seed: Of the kernel methods' bootstrap. The likelihood method draws nothing.
        n_jobs: joblib workers for that bootstrap.
    """
    check_choice("method", method, METHODS)
    check_choice("noise", noise, NOISES if method == "likelihood" else NOISES[:2])
    check_choice("kernel", kernel, kernel_methods.KERNELS)
    check_count("seed", seed, least=0)
    check_rule(n_components)
    if method == "likelihood" and (bandwidth is not None or kernel != Settings.kernel):
        raise ValueError(
            "bandwidth and kernel belong to the kernel methods. Add method='local-linear', or "
            "leave them out: the likelihood method chooses its own smoothness."
        )
    settings = Settings(method, n_components, covariates, noise, bandwidth, kernel, seed)
    visits = read_like(data, Columns())
    check_fittable(visits)
    estimator = likelihood if method == "likelihood" else kernel_methods
    with serial_blas():
        estimate = estimator.estimate(visits, settings, Covariates.learn(covariates, visits))
        process = choose_components(estimate.process, visits, n_components)
    if not estimate.converged:
        message = "The fit did not converge, so its intervals may be off. Try bf.check(fit)."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Fit(visits, settings, replace(estimate, process=process), n_jobs=n_jobs)
