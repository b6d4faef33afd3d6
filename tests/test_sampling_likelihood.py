"""The compiled likelihood, the transforms and the conditional draws, against dense formulas."""

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats
from scipy.special import expit

import bayesfda as bf
from bayesfda.bayes import panel
from bayesfda.bayes.alignment import alignment
from bayesfda.bayes.chains import INTERPRETED
from bayesfda.bayes.conditional import condition, held_out_density
from bayesfda.bayes.marginal import log_likelihood
from bayesfda.bayes.populations import Populations
from bayesfda.bayes.transforms import StandardLog, Whitened

SIZE, TERMS = 4, 2
LOG_ROOT_2_PI = np.log(2 * np.pi) / 2


def slope_along(function, point, direction, step=1e-5):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)


def random_rows(rng, counts, shared=False):
    counts = np.array(counts)
    total = counts.sum()
    functions = rng.normal(size=(total, SIZE))
    if shared:
        functions = functions[np.concatenate([np.arange(count) for count in counts])]
    design, places = rng.normal(size=(len(counts), TERMS)), np.full(total, panel.VISITS)
    return panel.Rows(
        counts, design, np.ones(len(counts)), functions, rng.normal(size=total), places
    )


def random_population(rng, rows):
    size = rows.functions.shape[1]
    root = rng.normal(size=(size, size)) / 2
    noise = np.r_[1.0, rng.uniform(0.2, 1, rows.places.max())]
    return rng.normal(size=(rows.design.shape[1], size)) / 3, root @ root.T, noise


def subjects_of(rows, mean, covariance, noise):
    for start, count, design in zip(rows.starts, rows.counts, rows.design, strict=True):
        own = slice(start, start + count)
        x, places = rows.functions[own], rows.places[own]
        sigma = x @ covariance @ x.T + np.diag(noise[places])
        if count:
            yield rows.values[own], x @ (design @ mean), sigma, places


def normal_density(values, level, sigma):
    return stats.multivariate_normal.logpdf(values, level, sigma) + len(values) * LOG_ROOT_2_PI


def dense(rows, *population):
    return sum(normal_density(*subject[:3]) for subject in subjects_of(rows, *population))


def dense_binary(rows, *population):
    total = 0.0
    for values, level, sigma, places in subjects_of(rows, *population):
        if places[-1] != panel.OUTCOME:
            total += normal_density(values, level, sigma)
            continue
        gain = np.linalg.solve(sigma[:-1, :-1], sigma[:-1, -1])
        centre = level[-1] + gain @ (values - level)[:-1]
        odds = stats.norm(centre, np.sqrt(sigma[-1, -1] - gain @ sigma[:-1, -1]))
        grid = np.linspace(*odds.ppf([1e-12, 1 - 1e-12]), 400)
        chance = integrate.trapezoid(expit((2 * values[-1] - 1) * grid) * odds.pdf(grid), grid)
        total += np.log(chance) + normal_density(values[:-1], level[:-1], sigma[:-1, :-1])
    return total


def assert_matches(rng, arranged, obvious, population, binary=False):
    total, *gradients = log_likelihood(*population, *arranged, binary)
    assert total == pytest.approx(obvious(*population), rel=1e-7)
    for k, gradient in enumerate(gradients):
        direction = rng.normal(size=gradient.shape)
        if k == 1:
            direction += direction.T
        if k == 2:
            direction[panel.PADDING] = 0

        def changed(value, k=k):
            return obvious(*population[:k], value, *population[k + 1 :])

        expected = slope_along(changed, population[k], direction)
        assert np.sum(gradient * direction) == pytest.approx(expected, rel=1e-5, abs=1e-5)


def test_each_visit_may_have_its_own_noise_and_a_subject_any_number_of_visits():
    rng = np.random.default_rng(0)
    rows = random_rows(rng, [*rng.integers(0, 6, 35), 30, *[0] * 33])
    rows = rows._replace(places=rows.places + np.arange(len(rows.places)))
    population = random_population(rng, rows)
    assert_matches(rng, panel.arrange(rows), lambda *x: dense(rows, *x), population)


@pytest.mark.parametrize("family", ["normal", "binary"])
def test_an_outcome_is_one_more_row_and_may_be_missing(family):
    rng = np.random.default_rng(1)
    rows, outcome = random_rows(rng, [7, *rng.integers(1, 6, 39)]), rng.integers(0, 2, 40) * 1.0
    outcome[::4] = np.nan
    rows = panel.with_outcome(rows, np.ones((40, 1)), outcome)
    assert rows.values[rows.places == panel.OUTCOME] == pytest.approx(outcome[outcome >= 0])
    obvious = dense if family == "normal" else dense_binary
    population = random_population(rng, rows)
    assert_matches(
        rng, panel.arrange(rows), lambda *x: obvious(rows, *x), population, family == "binary"
    )


def test_condensing_and_pooling_drop_rows_and_keep_the_likelihood():
    rng = np.random.default_rng(2)
    rows = random_rows(rng, [9] * 40 + [2] * 20 + [3], shared=True)
    condensed, squares = panel.condense(rows)
    pooled = panel.pool(condensed)
    assert pooled.counts.tolist() == [SIZE] * (SIZE + TERMS) + [2] * (2 + TERMS) + [3]

    def obvious(mean, covariance, noise):
        variance, left_out = noise[panel.VISITS], len(rows.values) - len(condensed.values)
        rest = -(squares / variance + left_out * np.log(variance)) / 2
        return dense(rows, mean, covariance, noise) - rest

    assert_matches(rng, panel.arrange(pooled), obvious, random_population(rng, rows))


def test_the_alignment_depends_on_the_rotation_alone():
    rng = np.random.default_rng(3)
    along, direction, mixing = rng.normal(size=(3, 5, 5))
    firmness = np.array([9.0, 4, 2, 0, 0])
    total, gradient = alignment(along, firmness)
    rotation, triangle = np.linalg.qr(along.T)
    assert total == pytest.approx(firmness @ (np.diag(rotation) * np.sign(np.diag(triangle))))
    assert alignment((np.tril(mixing, -1) + 2 * np.eye(5)) @ along, firmness)[0] == pytest.approx(
        total
    )
    expected = slope_along(lambda x: alignment(x, firmness)[0], along, direction)
    assert np.sum(gradient * direction) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("kind", ["whitened", "standard log"])
def test_a_transform_inverts_and_reports_its_jacobian(kind):
    rng = np.random.default_rng(4)
    transform, inputs = StandardLog(), [np.float64(1.7), np.float64(1 / 1.7)]
    if kind == "whitened":
        unit_root = np.linalg.qr(rng.normal(size=(3, 3)))[0]
        transform, inputs = Whitened(), [*rng.uniform(0.1, 1, (4, 3)), unit_root]

    def call(method, point):
        return method(pt.as_tensor(point), *map(pt.as_tensor, inputs)).eval(mode=INTERPRETED)

    point = rng.normal(size=3)
    assert call(transform.forward, call(transform.backward, point)) == pytest.approx(point)
    jacobian = [slope_along(lambda x: call(transform.backward, x), point, e) for e in np.eye(3)]
    expected = np.linalg.slogdet(jacobian)[1]
    assert call(transform.log_jac_det, point).sum() == pytest.approx(expected, abs=1e-7)


TIME, RESIDUAL, DRAWS = np.array([0.1, 0.3, 0.5, 0.9]), np.array([0.4, 0.6, 3.0, 0.2]), 10_000


def test_conditional_draws_and_densities_are_the_gaussian_ones():
    process = bf.simulate("growth", subjects=1, seed=0).population.process
    populations = Populations.fixed(process, DRAWS, None)
    found = condition(populations, TIME, RESIDUAL[:, None], np.random.default_rng(5), held_out=True)

    phi, prior = process.basis.evaluate(process.eigenfunctions, TIME), np.diag(process.eigenvalues)
    sigma = phi @ prior @ phi.T + process.noise_variance * np.eye(4)
    gain = prior @ phi.T @ np.linalg.inv(sigma)
    root = np.linalg.cholesky(prior - gain @ phi @ prior)
    white = np.linalg.solve(root, found.scores - (gain @ RESIDUAL)[:, None])
    assert white.mean(axis=1) == pytest.approx(0, abs=4.5 / DRAWS**0.5)
    assert np.cov(white) == pytest.approx(np.eye(3), abs=4.5 * (2 / DRAWS) ** 0.5)
    assert np.allclose(found.deviation, process.eigenfunctions @ found.scores)

    whole = stats.multivariate_normal.logpdf(RESIDUAL, cov=sigma)
    others = stats.multivariate_normal.logpdf(RESIDUAL[1:], cov=sigma[1:, 1:])
    assert np.allclose(found.log_density, whole)
    assert np.allclose(held_out_density(populations)(found)[0], whole - others)


def test_gibbs_draws_under_student_noise_match_quadrature():
    process = bf.simulate("growth", subjects=1, seed=0).population.process.leading(1)
    populations = Populations.fixed(process, DRAWS, 3.0)
    drawn = condition(populations, TIME, RESIDUAL[:, None], np.random.default_rng(6)).scores[0]

    score = np.linspace(-5, 5, 4001)
    misses = RESIDUAL[:, None] - process.basis.evaluate(process.eigenfunctions, TIME) * score
    weights = stats.t.pdf(misses, 3, scale=populations.noise_scale).prod(axis=0)
    weights *= stats.norm.pdf(score, scale=process.eigenvalues[0] ** 0.5)
    batches = drawn.reshape(50, -1)
    for power in (1, 2):
        means = (batches**power).mean(axis=1)
        expected = np.average(score**power, weights=weights)
        assert means.mean() == pytest.approx(expected, abs=4.5 * stats.sem(means))
