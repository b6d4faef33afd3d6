"""Mean, covariance and noise are all sampled. The scores are integrated out."""

import numpy as np
import pymc as pm

import bayesfda as bf
from bayesfda.bayes import parts
from bayesfda.bayes.guide import Guide
from bayesfda.bayes.priors import frequencies


def build(fit: bf.Fit) -> pm.Model:
    guide = Guide(fit)  # standard units: time from 0 to 1, values over their sd
    with pm.Model(coords=guide.coords) as model:
        mean = parts.mean_curve(guide)
        noise = parts.normal_noise(guide)
        spread = pm.LogNormal("spread", np.log(0.5), 1.0)
        knee = pm.LogNormal("knee", np.log(1.5), 0.6)
        decay = pm.LogNormal("decay", np.log(4.0), 0.4)
        spectrum = spread**2 / (1 + (frequencies(guide.n_modes) / knee) ** decay)
        covariance = parts.from_loadings(guide, spectrum) + parts.tail(guide, noise)
        parts.observe(guide, mean, covariance, noise)
    return model


if __name__ == "__main__":
    fit = bf.fit(bf.datasets.pbc(), noise="normal")
    posterior = bf.sample(fit, model=build(fit), seed=1)
    print(posterior)
    print(bf.compare(fit, posterior))
