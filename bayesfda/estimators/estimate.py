"""What an estimator is asked, and what it hands back."""

from dataclasses import dataclass

from bayesfda.process import Process, Uncertainty


@dataclass(frozen=True)
class Settings:
    """The options of :func:`bayesfda.fit`, as given, so that it can be repeated on other data."""

    method: str = "likelihood"
    n_components: int | float | str = 0.99
    covariates: str | None = None
    noise: str = "auto"
    bandwidth: tuple[float, float] | None = None
    kernel: str = "epanechnikov"
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Estimate:
    process: Process
    #: ``None`` for the kernel methods, whose bootstrap runs when it is first needed.
    uncertainty: Uncertainty | None = None
    #: Of mean and covariance, in the user's unit of time; kernel methods only.
    bandwidth: tuple[float, float] | None = None
    #: Degrees of freedom, where the noise was found to be Student-t.
    noise_df: float | None = None
    converged: bool = True
