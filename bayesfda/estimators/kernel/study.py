"""A study as the smoothers take it: without units, and with a weight for each subject."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from bayesfda.covariates import Covariates
from bayesfda.estimators.estimate import Settings
from bayesfda.estimators.kernel.binning import Bins, cells_for
from bayesfda.estimators.kernel.smoothers import Smoother
from bayesfda.numerics.arrays import Floats, Ints, ranges
from bayesfda.visits import Visits

type Widths = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Scaled:
    """Times as shares of the range, and values and covariates with unit variance."""

    smoother: Smoother
    starts: Ints
    share: Floats
    value: Floats
    design: Floats
    visit_weight: Floats
    pair_weight: Floats
    centre: float
    scale: float
    design_scale: Floats

    @classmethod
    def of(
        cls, visits: Visits, settings: Settings, covariates: Covariates, span: tuple[float, float]
    ) -> Self:
        degree = int(settings.method == "local-linear")
        centre, scale = float(visits.value.mean()), float(visits.value.std())
        design = covariates.design(visits)
        design_scale = np.sqrt(np.mean(design**2, axis=0))
        return cls(
            Smoother(settings.kernel, degree),
            visits.starts,
            (visits.time - span[0]) / (span[1] - span[0]),
            (visits.value - centre) / scale,
            design / design_scale,
            *subject_weights(visits.counts, settings.method),
            centre,
            scale,
            design_scale,
        )

    def take(self, subjects: Ints) -> Self:
        counts = np.diff(self.starts)[subjects]
        rows = ranges(self.starts[subjects], counts)
        return replace(
            self,
            starts=np.concatenate([[0], np.cumsum(counts)]),
            share=self.share[rows],
            value=self.value[rows],
            design=self.design[subjects],
            visit_weight=self.visit_weight[subjects],
            pair_weight=self.pair_weight[subjects],
        )

    def bins(self, widths: Widths) -> Bins:
        return Bins.of(self.starts, self.share, cells_for(min(widths) * self.smoother.reach))

    def smooth(
        self,
        bins: Bins,
        widths: Widths,
        mean_at: Floats,
        covariance_at: Floats,
        copies: Floats | float = 1.0,
    ) -> tuple[Floats, Floats]:
        """The mean (time, column) and the covariance (time, time), in the unit of the values.

        Each subject counts ``copies`` times.
        """
        sums = bins.visit_sums(self.value, self.design, self.visit_weight * copies)
        knots = _knots(bins.nodes, mean_at, widths[0] * self.smoother.reach)
        curve = CubicSpline(knots, self.smoother.curves(sums, bins.nodes, knots)(widths[0])[0])
        mean, on_nodes = curve(mean_at), curve(bins.nodes)
        pairs = bins.pair_sums(self.value, self.design, on_nodes, self.pair_weight * copies)
        surface = self.smoother.surfaces(pairs, bins.nodes, covariance_at)(widths[1])[0]
        mean = mean * self.scale / self.design_scale
        mean[:, 0] += self.centre
        return mean, surface * self.scale**2


def _knots(nodes: Floats, at: Floats, reach: float) -> Floats:
    """Where the mean is fitted. As in fdapace, that is at the visits, with a spline between.

    A gap of half a window or more is too wide for a spline, and is fitted directly.
    """
    gaps = np.diff(nodes, prepend=-np.inf, append=np.inf)
    knots = np.union1d(nodes, at[gaps[np.searchsorted(nodes, at)] > 0.4999 * reach])
    return knots[np.diff(knots, prepend=-np.inf) > 1e-5]


def noise_weights(counts: Ints) -> Floats:
    """Capped, so that the misfit of one very dense subject does not pass for everyone's noise."""
    return subject_weights(counts, "local-linear")[0]


def subject_weights(counts: Ints, method: str) -> tuple[Floats, Floats]:
    """The weight of each visit and of each pair of a subject: about one for a typical subject.

    The local-constant method weighs subjects equally. The local-linear one weighs visits equally,
    up to a cap: one subject with 10,000 visits would otherwise own nearly every pair.
    """
    own = counts.astype(float)
    if method == "local-linear":
        counted = np.minimum(own, max(16, 3 * np.quantile(own[own > 1], 0.75, method="lower")))
        visits, pairs = counted, counted * (counted - 1)
    else:
        visits, pairs = (own > 0) * own[own > 0].mean(), (own > 1) * 1.0
        pairs *= np.median((own * (own - 1))[own > 1])
    return visits / np.maximum(own, 1), pairs / np.maximum(own * (own - 1), 1)
