"""Mean, covariance and noise are all sampled. The scores are integrated out."""

import numpy as np
import pymc as pm

import bayesfda as bf
from bayesfda.bayes import parts
from bayesfda.bayes.guide import Guide


def build(fit: bf.Fit) -> pm.Model:
    guide = Guide(fit)  # standard units: time from 0 to 1, values over their sd
    with pm.Model(coords=guide.coords) as model:
        mean = parts.mean_curve(guide)
        scale = pm.LogNormal("noise_scale", np.log(0.3), 1.5, initval=guide.noise_scale)
        noise = parts.Noise(scale)
        parts.observe(guide, mean, parts.covariance(guide, noise), noise)
    return model


if __name__ == "__main__":
    fit = bf.fit(bf.datasets.pbc(), noise="normal")
    posterior = bf.sample(fit, model=build(fit), seed=1)
    print(posterior)
    print(bf.compare(fit, posterior))
