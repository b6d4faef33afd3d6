"""The population is held at the fit's estimate, and every subject's scores are sampled."""

import numpy as np
import pymc as pm

import bayesfda as bf


def build(fit: bf.Fit) -> pm.Model:
    process, visits = fit.process.positive, fit.visits  # all components, not only those reported
    functions = process.basis.evaluate(process.eigenfunctions, visits.time)
    design = process.covariates.design(visits)[visits.owner]
    mean = np.sum(process.basis.evaluate(process.mean, visits.time) * design, axis=1)

    with pm.Model(coords={"subject": visits.ids, "axis": range(process.rank)}) as model:
        weights = pm.Normal("weights", dims=("subject", "axis"))
        scores = weights * np.sqrt(process.eigenvalues)
        pm.Deterministic("scores", scores, dims=("subject", "axis"))
        deviation = (scores[visits.owner] * functions).sum(axis=1)
        residual = pm.Data("observed_value", visits.value) - mean
        pm.Normal("deviation", deviation, np.sqrt(process.noise_variance), observed=residual)
    return model


if __name__ == "__main__":
    fit = bf.fit(bf.datasets.pbc(), noise="normal")
    posterior = bf.sample(fit, model=build(fit), seed=1)
    print(posterior)
    print(bf.compare(fit, posterior))
