"""A study laid out for the compiled likelihood, in as few rows as give the same value."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from bayesfda.bayes.lanes import LANES
from bayesfda.numerics.arrays import Floats, Ints, ranges

#: Places in the vector of noise variances. The first must hold one: it is that of padding rows.
PADDING, OUTCOME, VISITS = 0, 1, 2


class Rows(NamedTuple):
    """Measurements, sorted by subject."""

    counts: Ints  # (subject,)
    design: Floats  # (subject, term)
    weights: Floats  # (subject,): for how many subjects each one stands
    functions: Floats  # (row, function)
    values: Floats
    places: Ints  # of each row's noise variance

    @property
    def starts(self) -> Ints:
        return np.cumsum(self.counts) - self.counts


class Panel(NamedTuple):
    """Subjects side by side in groups of ``LANES``, each padded to its longest subject."""

    starts: Ints  # of each group's rows
    functions: Floats  # (row, function, lane)
    values: Floats  # (row, lane)
    places: Ints  # (row, lane)
    design: Floats  # (group, term, lane)
    weights: Floats  # (group, lane)


def condense(rows: Rows) -> tuple[Rows, float]:
    """At most one row a function for each subject, and the sum of squares that this leaves out.

    Noise of one variance looks the same from any rotation of a subject's visits.
    """
    size, starts = rows.functions.shape[1], rows.starts
    table, left = np.column_stack([rows.functions, rows.values]), 0.0
    for start, count in np.c_[starts, rows.counts][rows.counts > size]:
        triangle = np.linalg.qr(table[start : start + count], mode="r")
        table[start : start + size] = triangle[:size]
        left += triangle[size, size] ** 2
    counts = np.minimum(rows.counts, size)
    kept = ranges(starts, counts)
    functions, values, places = table[kept, :size], table[kept, size], rows.places[kept]
    return Rows(counts, rows.design, rows.weights, functions, values, places), left


def with_outcome(rows: Rows, design: Floats, outcome: Floats) -> Rows:
    """An ``outcome``, NaN where missing, as a last row that measures one more function."""
    seen, size = ~np.isnan(outcome), rows.functions.shape[1]
    ends = np.cumsum(rows.counts)[seen]
    return Rows(
        rows.counts + seen,
        np.hstack([rows.design, design]),
        rows.weights,
        np.insert(np.pad(rows.functions, [(0, 0), (0, 1)]), ends, np.eye(size + 1)[size], axis=0),
        np.insert(rows.values, ends, outcome[seen]),
        np.insert(rows.places, ends, OUTCOME),
    )


def pool(rows: Rows) -> Rows:
    """Subjects with the same visit times, replaced by fewer that have the same sums of products.

    They share a covariance, so their normal likelihood looks the same from any rotation of them.
    """
    alike, starts = defaultdict(list), rows.starts
    for subject, (start, end) in enumerate(zip(starts, starts + rows.counts, strict=True)):
        alike[rows.functions[start:end].tobytes(), rows.places[start:end].tobytes()].append(subject)
    design, weights, values = rows.design.copy(), rows.weights.copy(), rows.values.copy()
    for subjects in alike.values():
        count = rows.counts[subjects[0]]
        few = subjects[: count + design.shape[1]]
        if len(few) < len(subjects):
            own = starts[subjects][:, None] + np.arange(count)
            triangle = np.linalg.qr(np.hstack([values[own], design[subjects]]), mode="r")
            values[own[: len(few)]], design[few] = triangle[:, :count], triangle[:, count:]
            weights[subjects], weights[few] = 0, len(subjects) / len(few)
    kept = weights > 0
    at = np.repeat(kept, rows.counts)
    by_subject = rows.counts[kept], design[kept], weights[kept]
    return Rows(*by_subject, rows.functions[at], values[at], rows.places[at])


def heights_of(counts: Ints) -> Ints:
    """The rows of each group of a panel, tallest first."""
    return np.maximum(np.sort(counts)[::-1][::LANES], 1)


def arrange(rows: Rows) -> Panel:
    """An outcome goes in the last row of its group, after any padding."""
    group, lane = np.divmod(np.argsort(np.argsort(-rows.counts, kind="stable")), LANES)
    heights = heights_of(rows.counts)
    starts = np.concatenate([[0], np.cumsum(heights)])
    panel = Panel(
        starts,
        np.zeros((starts[-1], rows.functions.shape[1], LANES)),
        np.zeros((starts[-1], LANES)),
        np.full((starts[-1], LANES), PADDING),
        np.zeros((len(heights), rows.design.shape[1], LANES)),
        np.ones((len(heights), LANES)),
    )
    last, beside = np.repeat(starts[group + 1] - 1, rows.counts), np.repeat(lane, rows.counts)
    row = np.where(rows.places == OUTCOME, last, ranges(starts[group], rows.counts))
    panel.functions[row, :, beside] = rows.functions
    panel.values[row, beside], panel.places[row, beside] = rows.values, rows.places
    panel.design[group, :, lane], panel.weights[group, lane] = rows.design, rows.weights
    return panel
