"""Which subjects a plot shows."""

from typing import Any

import numpy as np
import pandas as pd

from bayesfda.numerics.arrays import Ints
from bayesfda.reading import match_ids
from bayesfda.visits import Visits


def spread(order: Ints, count: int) -> Ints:
    """At most ``count`` entries, from the middles of equal stretches of ``order``."""
    count = min(count, len(order))
    return order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]


def typical(visits: Visits, count: int) -> Ints:
    """The positions of subjects that span the study's numbers of visits, fewest first."""
    if not visits.n_subjects:
        raise ValueError("The data hold no subject to plot.")
    order = np.argsort(visits.counts, kind="stable")
    return spread(order[visits.counts[order] > 0] if visits.n_visits else order, count)


def chosen(visits: Visits, subjects: Any, default: int) -> Visits:
    """The subjects with these ids, or some typical ones."""
    if subjects is None:
        return visits.take(np.sort(typical(visits, default)))
    return visits.take(np.unique(positions(visits.ids, subjects)))


def positions(ids: pd.Index, subjects: Any) -> Ints:
    asked = pd.Index(subjects if pd.api.types.is_list_like(subjects) else [subjects])
    if not len(asked):
        raise ValueError("The list of subjects is empty. Name at least one.")
    places = match_ids(ids, asked)
    for unknown in asked[places < 0][:1].tolist():
        raise ValueError(f"There is no subject {unknown!r}. The ids begin {ids[:3].tolist()}.")
    return places
