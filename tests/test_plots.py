"""Plots draw the numbers that they claim to, under the user's names."""

import io

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import bayesfda as bf

TIME, VALUE = r"day $\nosuch$", r"cost $\frac$ <b>"


@pytest.fixture(scope="module")
def table():
    study = bf.simulate("growth", subjects=80, visits=(2, 7), seed=0)
    number = study.table["id"]
    gain = study.scores.to_numpy()[number, 0] + np.sin(number)
    named = study.table.assign(id=number.map("_$^{:02d}_$".format), arm=number % 2, gain=gain)
    return named.rename(columns={"time": TIME, "value": VALUE})


@pytest.fixture(scope="module")
def fit(table):
    return bf.fit(bf.read(table, time=TIME, value=VALUE), covariates="arm", n_components=3)


@pytest.fixture(scope="module")
def model(fit):
    return bf.regress(fit, "gain")


@pytest.fixture
def ax():
    return Figure().add_subplot()


def outline(area):
    """The lower and the upper edge of a filled area."""
    points = area.get_paths()[0].vertices
    heights = [points[points[:, 0] == time, 1] for time in np.unique(points[:, 0])]
    return list(map(min, heights)), list(map(max, heights))


@pytest.mark.parametrize("name", sorted(set(bf.plot.__all__) - {"comparison", "replicates"}))
def test_a_plot_draws_on_the_given_axes_and_leaves_dollars_alone(name, fit, model, ax):
    given = {"effect": (fit, "arm"), "outcome": (model,), "slope": (model,)}.get(name, (fit,))
    assert getattr(bf.plot, name)(*given, ax=ax) is ax
    assert ax.has_data()
    if name not in ("calibration", "outcome", "scores", "scree"):
        assert ax.get_xlabel() == TIME
    ax.figure.savefig(io.BytesIO(), format="svg")  # mathematics that is not valid raises here


def test_a_plot_makes_its_own_axes(fit):
    matplotlib.use("agg")
    ax = bf.plot.mean(fit.population)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), fit.mean(ax.lines[0].get_xdata()))
    matplotlib.pyplot.close(ax.figure)


def test_a_subject_is_drawn_with_its_visits_and_its_band(fit, table, ax):
    own = table[table["id"] == fit.visits.ids[5]]
    bf.plot.trajectories(fit, subjects=fit.visits.ids[5], prob=0.8, ax=ax)
    curve, dots = ax.lines
    lower, upper = fit.trajectories(own, curve.get_xdata()).band(0.8)
    np.testing.assert_allclose(outline(ax.collections[0]), [lower[0], upper[0]])
    np.testing.assert_array_equal(dots.get_xydata(), own[[TIME, VALUE]])


def test_a_fan_uses_no_later_visit(fit, table, ax):
    subject = fit.visits.ids[fit.visits.counts.argmax()]
    early = table[table["id"] == subject].head(3)
    bf.plot.forecast(fit, subject=subject, after=early[TIME].max(), ax=ax)
    alone = bf.plot.forecast(fit, data=early, ax=Figure().add_subplot())
    np.testing.assert_allclose(outline(ax.collections[0]), outline(alone.collections[0]))
    assert len(ax.lines[-1].get_xdata()) == fit.visits.counts.max() - 3


def test_an_ellipse_holds_its_share_of_the_scores(fit, ax):
    subject, n = fit.visits.ids[3], 4000
    (ellipse,) = bf.plot.scores(fit, subjects=[subject], components=(1, 3), prob=0.8, ax=ax).patches
    draws = fit.scores().sel(subject=subject, component=[1, 3]).sample(n, seed=0)
    on_unit_circle = ellipse.get_patch_transform().inverted().transform(draws.to_numpy())
    assert abs(np.mean(np.hypot(*on_unit_circle.T) < 1) - 0.8) < 4 * np.sqrt(0.16 / n)


def test_the_design_counts_subjects_not_pairs(ax):
    table = {"id": [1, 1, 1, 2, 2, 3], "time": [0, 0, 2, 0, 2, 1], "value": [0.0] * 6}
    counts = bf.plot.design(table, ax=ax).collections[0].get_array().filled(0)
    assert counts.tolist() == [[1, 0, 2], [0, 0, 0], [2, 0, 0]]


def test_a_binary_outcome_is_drawn_as_a_probability(fit, model, ax):
    binary = bf.regress(fit, model.observed > 0, family="binary")
    heights = np.array(bf.plot.outcome(binary, ax=ax).collections[0].get_segments())[:, :, 1]
    assert 0 <= heights.min() < 0.5 < heights.max() <= 1


def test_wrong_requests_are_named(fit, ax):
    with pytest.raises(ValueError, match="no subject 'nobody'"):
        bf.plot.trajectories(fit, subjects="nobody", ax=ax)
    with pytest.raises(ValueError, match="component=9 is not known"):
        bf.plot.modes(fit, 9, ax=ax)
