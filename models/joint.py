"""The learned model with an outcome a subject, normal or binary, that depends on its curve."""

import numpy as np
import pymc as pm

import bayesfda as bf
from bayesfda.bayes import parts
from bayesfda.bayes.guide import Guide


def build(regression: bf.Regression) -> pm.Model:
    guide = Guide(regression)
    with pm.Model(coords=guide.coords) as model:
        mean = parts.mean_curve(guide)
        noise = parts.normal_noise(guide)
        covariance = parts.covariance(guide, noise)
        outcome = parts.Outcome(parts.outcome_coefficients(guide))
        if regression.family == "normal":
            sd = pm.LogNormal("outcome_scale", np.log(0.6), 0.7)  # over the outcome's sd
            outcome = parts.Outcome(outcome.coefficients, sd)
        parts.observe(guide, mean, covariance, noise, outcome)
    return model


if __name__ == "__main__":
    fit = bf.fit(bf.datasets.pbc(), noise="normal")
    regression = bf.regress(fit, "age")
    posterior = bf.sample(regression, model=build(regression), seed=1)
    print(posterior)
    print(posterior.slope())
    print(bf.compare(regression, posterior))
