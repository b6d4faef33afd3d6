"""Writes a file of the current format, and what it must predict, for later releases to open.

Run it once for each new format version, and keep the files of the earlier ones:
python tests/data/write.py
"""

import warnings
from pathlib import Path

import numpy as np

import bayesfda as bf
from bayesfda.storage import FORMAT_VERSION

study = bf.simulate("growth", subjects=20, visits=4, seed=0)
number = study.table["id"]
table = study.table.assign(
    id=number.map("é-{:02d}".format),
    arm=np.where(number % 2, "placebo", "drug"),
    gain=study.scores.to_numpy()[number, 0] + np.sin(number),
)
# A posterior holds its regression, which holds its fit, so one file has nearly every record.
model = bf.regress(bf.fit(table, covariates="arm"), "gain")
with warnings.catch_warnings(action="ignore", category=bf.ConvergenceWarning):
    posterior = bf.sample(model, n_components=2, draws=10, chains=2, seed=0)
path = Path(__file__).with_name(f"format-{FORMAT_VERSION}.nc")
bf.save(posterior, path)
expected = model.plug_in.outcome().to_frame()[["subject", "mean", "sd"]]
expected.assign(slope=float(posterior.slope(0.5).mean.item())).to_csv(
    path.with_suffix(".csv"), index=False
)
