"""The learned model with Student-t noise, which discounts outlying measurements."""

import numpy as np
import pymc as pm

import bayesfda as bf
from bayesfda.bayes import parts
from bayesfda.bayes.guide import Guide


def build(fit: bf.Fit) -> pm.Model:
    guide = Guide(fit, noise="student-t")
    with pm.Model(coords=guide.coords) as model:
        mean = parts.mean_curve(guide)
        df = 2 + pm.LogNormal("extra_df", np.log(4.0), 1.0)  # above two, to have a variance
        noise = parts.normal_noise(guide)._replace(df=df)
        parts.observe(guide, mean, parts.covariance(guide, noise), noise)
    return model


if __name__ == "__main__":
    fit = bf.fit(bf.datasets.pbc(), noise="student-t")
    posterior = bf.sample(fit, model=build(fit), seed=1)
    print(posterior)
    print(bf.compare(fit, posterior))
