"""What an outcome is regressed on: covariates, and curves that are known only in distribution."""

from functools import cached_property

import numpy as np

from bayesfda.covariates import Covariates
from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.subjects import Moments, Subjects


class Regressors:
    """The linear predictor is ``[1, covariates, scores] @ coefficients``.

    The scores are those of a subject's curve less the average subject's, on every component. They
    come from the visits alone, so no outcome can enter them.
    """

    def __init__(self, subjects: Subjects, covariates: Covariates) -> None:
        self.subjects, self.process = subjects, subjects.process
        self.design = covariates.design(subjects.visits)

    @property
    def n_terms(self) -> int:
        """The number of coefficients that come before the slope's."""
        return self.design.shape[1]

    def moments(self, part: Ints | slice) -> Moments:
        """The mean of all the regressors, and the covariance of the scores among them."""
        scores, covariance = self.subjects.curves(part)
        if self.process.covariates.names:
            scores = scores + self.subjects.design[part, 1:] @ self._shifts
        return Moments(np.hstack([self.design[part], scores]), covariance)

    def shift(self, part: Ints | slice, slope: Floats) -> Floats:
        """What the fit's covariates add to each linear predictor, by way of the curve."""
        return self.subjects.design[part, 1:] @ (self._shifts @ slope)

    @cached_property
    def _shifts(self) -> Floats:
        """(covariate of the fit, component): how each moves the scores."""
        process = self.process
        return process.mean[:, 1:].T @ process.basis.gram @ process.eigenfunctions
