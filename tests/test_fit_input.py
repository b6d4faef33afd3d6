"""Options, studies that cannot be fitted, and what the summary says of a design."""

import numpy as np
import pytest

import bayesfda as bf

TABLE = bf.simulate("growth", subjects=200, visits=5, seed=0).table


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "pace"}, "local-linear"),
        ({"noise": "cauchy"}, "student-t"),
        ({"n_components": "cv"}, "bic"),
        ({"n_components": 0}, "n_components"),
        ({"n_components": 1.5}, "share of variance"),
        ({"n_components": 99}, "Ask for fewer"),
        ({"bandwidth": (1, 1)}, "belong to the kernel methods"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        bf.fit(TABLE, **options)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE[TABLE.id < 3], "Only 3 subject"),
        (TABLE.assign(value=2.0), "'value' is constant"),
        (TABLE.assign(time=2.0), "'time' is constant"),
        (TABLE.assign(id=TABLE.index), "pair of visits"),
    ],
)
def test_a_study_that_cannot_be_fitted_is_refused(table, message):
    with pytest.raises(ValueError, match=message):
        bf.fit(table)


def test_the_summary_counts_what_was_left_out():
    summary = bf.fit(TABLE.assign(value=TABLE.value.mask(TABLE.index < 7))).summary()
    assert summary.left_out == {"a missing value": 7}
    assert "1 subject(s) have no measurement" in str(summary)
    assert "No subject spans" not in str(summary)


def test_the_gaps_between_planned_visits_are_not_called_thin():
    table = bf.simulate("growth", subjects=30, visits=15, design="common", seed=0).table
    assert bf.fit(table).summary().support.thin == ()


def test_the_summary_names_unspanned_pairs_and_thin_stretches():
    table = bf.simulate("growth", subjects=300, visits=4, design="snippets", seed=0).table
    summary = bf.fit(table[(table.time < 0.7) | (table.id % 25 == 0)]).summary()
    support = summary.support
    assert support.longest_span < 0.3
    assert support.spanning.sel(time=0.1, time_2=0.6, method="nearest") == 0
    assert support.spanning.sel(time=0.3, time_2=0.4, method="nearest") > 10
    assert np.array(support.thin)[-1, 0] == pytest.approx(0.7, abs=0.05)
    assert "No subject spans" in str(summary) and "rests on" in str(summary)
