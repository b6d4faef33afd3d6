"""From a model's raw draws to the groups that ArviZ expects, in the user's units."""

from dataclasses import replace

import numpy as np
import pymc as pm
import xarray as xr
from scipy.stats import t as student_t

from bayesfda.bayes.conditional import held_out_density, log_normal
from bayesfda.bayes.guide import modes_of
from bayesfda.bayes.latent import widths_of
from bayesfda.bayes.populations import known_process
from bayesfda.bayes.posterior import Posterior
from bayesfda.bayes.subject_draws import NOISE
from bayesfda.fitting import Fit
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.threads import in_threads
from bayesfda.process import NEGLIGIBLE
from bayesfda.progress import track

DRAW = ("chain", "draw")
#: Groups with a number for each draw and visit keep every n-th draw, so as to stay below this.
_VISIT_CELLS = 20_000_000


def learned_groups(fit: Fit, draws: xr.Dataset, n_components: int | None) -> dict[str, xr.Dataset]:
    """Each draw's covariance taken apart into ordered, orthonormal, aligned eigenfunctions."""
    (basis, modes), process = modes_of(fit), fit.process
    variances, axes = np.linalg.eigh(draws["mode_covariance"].to_numpy())
    variances, axes = variances[..., ::-1], axes[..., ::-1]
    rank = n_components or int(np.sum(variances > NEGLIGIBLE * variances[..., :1], axis=-1).max())
    eigenvalues = np.maximum(variances[..., :rank], 0) * basis.length
    functions = modes @ axes[..., :rank] / np.sqrt(basis.length)
    count = min(fit.n_components, rank)
    nodes, weights = basis.quadrature()
    reference = process.basis.evaluate(process.eigenfunctions[:, :count], nodes)
    overlap = np.sum(functions[..., :count] * ((basis.matrix(nodes).T * weights) @ reference), -2)
    functions[..., :count] *= np.where(overlap < 0, -1.0, 1.0)[..., None, :]

    time = process.times(None)
    grid, mean = basis.matrix(time), modes @ draws["mode_mean"].to_numpy().mT
    on_grid = grid @ modes
    found = {
        "mean": (("time",), mean[..., 0] @ grid.T),
        "variance": (
            ("time",),
            np.sum(on_grid @ draws["mode_covariance"].to_numpy() * on_grid, -1),
        ),
        "eigenfunctions": (("component", "time"), (grid @ functions[..., :count]).mT),
        "eigenvalues": (("component",), eigenvalues[..., :count]),
        "spline_mean": (("spline", "term"), mean),
        "spline_eigenfunctions": (("spline", "axis"), functions),
        "all_eigenvalues": (("axis",), eigenvalues),
    }
    if "mode_slope" in draws:
        slope = draws["mode_slope"].to_numpy() @ modes.T / basis.length
        found |= {"slope": (("time",), slope @ grid.T), "spline_slope": (("spline",), slope)}
    repeated = ["mode_mean", "mode_covariance", "mode_slope", "mode_2"]
    posterior = draws.drop_vars(repeated, errors="ignore").assign_coords(
        time=time, component=fit.components[:count]
    )
    posterior = posterior.assign({name: ((*DRAW, *dims), x) for name, (dims, x) in found.items()})
    return {"posterior": posterior, "constant_data": xr.Dataset({"breaks": ("knot", basis.breaks)})}


def fixed_groups(
    fit: Fit, model: pm.Model, draws: xr.Dataset, n_components: int | None
) -> dict[str, xr.Dataset]:
    """A model that samples the scores themselves is held as the library's own is, unturned."""
    process, subjects = known_process(fit, n_components), fit.visits.n_subjects
    rank = len(process.eigenvalues)
    if "turns" in model.named_vars:
        turns, widths = model["turns"].get_value(), widths_of(process, fit.visits)
        weights = draws["weights"].to_numpy()
    else:
        turns, widths = np.tile(np.eye(rank), (subjects, 1, 1)), np.full(subjects, rank)
        weights = draws["scores"].to_numpy() / np.sqrt(process.eigenvalues)
    scores = draws["scores"].to_numpy()[..., : process.n_components]
    dims = {*draws["scores"].dims, "direction"} - {*DRAW}
    posterior = draws.drop_dims(dims, errors="ignore").assign(
        scores=((*DRAW, "subject", "component"), scores.astype(np.float32)),
        weights=((*DRAW, "direction"), weights.reshape(*scores.shape[:2], -1).astype(np.float32)),
    )
    labels = {"subject": fit.visits.ids.rename("subject"), "component": fit.components[:rank]}
    constants = {"turns": (("turned", "axis", "axis_2"), turns), "widths": ("turned", widths)}
    return {"posterior": posterior.assign_coords(labels), "constant_data": xr.Dataset(constants)}


def completed(posterior: Posterior) -> Posterior:
    """With the scores, the data, replicates of them and the log likelihood added.

    The log likelihood is a subject's with its scores integrated out or, under a fixed population,
    where that would be a constant, a visit's given the scores.
    """
    visits, populations, fixed = (
        posterior.visits,
        posterior.populations,
        posterior.population == "fixed",
    )
    subjects, width = posterior.subjects(visits), len(posterior.components)
    shape = posterior.chains, posterior.draws
    step = -(-populations.count * visits.n_visits // _VISIT_CELLS)
    kept = np.arange(populations.count).reshape(shape)[:, ::step]
    thinned, density = populations.take(kept.ravel()), held_out_density(populations)
    scores = np.empty((0 if fixed else populations.count, visits.n_subjects, width), np.float32)
    replicates = np.empty((kept.size, visits.n_visits))
    likelihood = np.empty(replicates.shape if fixed else (populations.count, visits.n_subjects))

    def whole_subject(subject: int) -> Floats:
        found = subjects.conditional(subject)
        scores[:, subject], likelihood[:, subject] = found.scores[:width].T, found.log_density
        if populations.noise_df is not None:
            # Expectation propagation: normal noise stands in for each visit, and is then exchanged
            # for the Student-t one visit at a time.
            precision = np.mean(populations.noise_scale**2 / found.noise, axis=1)
            near = subjects.conditional(subject, held_out=True, precision=precision)
            exchange = density(near) - log_normal(near.error, near.variance + near.noise)
            likelihood[:, subject] = near.log_density + exchange.sum(axis=0)
        return found.deviation

    def fill(subject: int) -> None:
        rows = subjects.rows(subject)
        deviation = subjects.draw(subject).deviation if fixed else whole_subject(subject)
        curve = (subjects.level(subject) + deviation)[:, kept.ravel()]
        fitted = populations.basis.matrix(visits.time[rows]) @ curve
        replicates[:, rows] = (fitted + thinned.noise(subjects.rng(subject, NOISE), len(fitted))).T
        if fixed:
            error, scale, df = (
                visits.value[rows, None] - fitted,
                thinned.noise_scale,
                thinned.noise_df,
            )
            given = (
                log_normal(error, scale**2) if df is None else student_t.logpdf(error, df, 0, scale)
            )
            likelihood[:, rows] = given.T

    for _ in track(in_threads(fill, range(visits.n_subjects)), "Subjects", visits.n_subjects):
        pass

    ids, groups = visits.ids.rename("subject"), posterior.idata.to_dict(relative=True)
    groups.pop(".", None)
    by_visit = {"chain": range(shape[0]), "draw": kept[0], "visit": range(visits.n_visits)}
    by_subject = {"chain": range(shape[0]), "draw": range(shape[1]), "subject": ids}
    groups["posterior_predictive"] = _group(replicates, by_visit)
    groups["log_likelihood"] = _group(likelihood, by_visit if fixed else by_subject)
    groups["observed_data"] = _group(visits.value, {"visit": by_visit["visit"]})
    groups["constant_data"] = groups["constant_data"].assign(
        visit_time=("visit", visits.time),
        visit_subject=("visit", visits.ids.to_numpy()[visits.owner]),
    )
    if not fixed:
        labelled = _group(scores, by_subject | {"component": posterior.components})["value"]
        groups["posterior"] = groups["posterior"].assign(scores=labelled)
    return replace(posterior, idata=xr.DataTree.from_dict(groups))


def _group(values: Floats, coords: dict) -> xr.Dataset:
    shaped = values.reshape([len(labels) for labels in coords.values()])
    return xr.Dataset({"value": (list(coords), shaped)}, coords)
