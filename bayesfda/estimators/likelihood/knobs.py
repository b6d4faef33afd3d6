import json, os
K = dict(B=20, R=5, warp=0.5, decay0=4.0, decay_sd=1.5, pr=2.0, tol=0.05, inner=6, alpha0=3.0, alpha_sd=1.5, knee0=0.0, knee_sd=1.0, tailpush=0.5, lin=1.0, reml=1, taupush=0.0, order=2, verbose=0, noisepush=1.0, mdecay0=4.0, vb=0.0, linard=0, pw=0.0)
K.update(json.loads(os.environ.get("KNOBS", "{}")))
