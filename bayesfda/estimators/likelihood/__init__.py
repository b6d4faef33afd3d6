"""The default estimator: penalised splines, fitted by marginal likelihood."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from bayesfda.estimators.estimate import Estimate
from bayesfda.estimators.likelihood.basis import Modes
from bayesfda.estimators.likelihood.knobs import K
from bayesfda.estimators.likelihood.quadratic import expand, orthogonal_variance, packing
from bayesfda.numerics.splines import Splines
from bayesfda.process import Process, Uncertainty, signs

STATS = {}


def inv_root(P):
    d = 1 / np.sqrt(np.diag(P))
    Q = P * d * d[:, None]
    Q.flat[:: len(Q) + 1] += 1e-12
    c, info = lapack.dpotrf(Q, lower=1)
    assert info == 0
    return lapack.dtrtri(c, lower=1)[0] * d


def tail(m, th):
    a, al, kn = th
    al_ = 1 + np.exp(al)
    k2 = np.exp(2 * kn)
    x = np.log(k2 + m.wave_frequency**2)
    S = np.exp(-al_ / 2 * (x - x[0]))
    S /= S.sum() / 2
    z = np.stack([np.ones_like(x), -np.exp(al) / 2 * x, -al_ * k2 / (k2 + m.wave_frequency**2)])
    ref = np.exp(-0.5 * (np.log(m.wave_frequency / 4) / 0.5) ** 2)
    z[1:] -= (z[1:] @ S / 2)[:, None]
    return np.exp(a) * S, z


def variances(m, logtau, decay, lin):
    return np.concatenate([np.broadcast_to(lin, (len(logtau), 2)), np.exp(logtau[:, None] - decay * m.log_frequency)], axis=1)


def hyper(m, w, V, d, logtau, decay, decay0, push):
    g = np.clip(1 - V / d, 1e-9, 1)[:, 2:]
    e = (w**2 / d)[:, 2:]
    f = m.log_frequency
    G, Ee = g.sum(1), e.sum(1)
    centre = (g @ f) / G
    fc = f - centre[:, None]
    en = e * ((G + push) / (Ee + 1e-12))[:, None].clip(0.3, 3)
    grad = -0.5 * np.sum((en - g) * fc) - (decay - decay0) / K["decay_sd"] ** 2
    curv = 0.25 * np.sum((g + en) * fc**2) + 1 / K["decay_sd"] ** 2
    dd = np.clip(grad / curv, -0.7, 0.7)
    dd = np.clip(decay + dd, 1.5, 12) - decay
    dt = np.clip(np.log((Ee + push + 1e-12) / (G + 1e-12)), -2, 2)
    new = np.clip(logtau + dt + centre * dd, -25, 8)
    gain = np.sum(0.25 * np.minimum(G, G**2) * dt**2) + 0.5 * curv * dd**2
    return new, decay + dd, gain


def run(m, v, design, df, auto):
    B, R, p = m.size, K["R"] + (m.size - K["B"]) // 5, design.shape[1]
    U, N, n = m.coefficients, v.n_visits, v.n_subjects
    upper, places = packing(B)
    X = m.splines.evaluate(U, v.time)
    d0 = variances(m, np.zeros(1), 4, 10.0)[0]
    mu = np.zeros((p, B))
    y = np.clip(v.value, -5, 5)
    mu[0] = np.linalg.solve(X.T @ X * 3 + np.diag(1 / d0), 3 * X.T @ y)
    var = max(np.mean((y - X @ mu[0]) ** 2), 1e-12)
    s2 = 0.3 * var
    th0 = np.array([0, np.log(K["alpha0"] - 1), K["knee0"]])
    thp = np.array([0, (2 / K["alpha_sd"]) ** 2, 1 / K["knee_sd"] ** 2])
    th = th0 + [np.log(0.7 * var), 0, 0]
    L = np.zeros((R, B))
    mt, md = np.r_[0.0, np.full(p - 1, np.log(0.01 * var))], K["mdecay0"]
    lt, ld = np.full(R, np.log(0.1 * var)), K["decay0"]
    mlin = np.r_[100.0, np.full(p - 1, var)][:, None]
    ratios = np.ones(N)
    extra = np.zeros((B, B))
    lin = np.full((R, 1), K["lin"] * var)
    inner_total = 0
    converged = False
    for outer in range(40):
        S, z = tail(m, th)
        C = L.T @ L + (m.waves * S) @ m.waves.T + extra
        lam, E = np.linalg.eigh(C)
        lam = np.maximum(lam, 0)
        proc = Process(m.splines, U @ mu.T, U @ E, lam, s2, B)
        test = auto and df is None and outer == 2
        sums = expand(proc, v, design, df, ratios, test, 3 if outer == 0 else 1)
        if test:
            STATS["z"] = sums.tail_score / np.sqrt(sums.tail_information)
            if STATS["z"] > 4:
                return run(m, v, design, 5.0, auto)
        Kt = sums.products[places.ravel()][:, places.ravel()].reshape(B, B, B, B)
        H = np.ascontiguousarray(Kt.transpose(0, 2, 1, 3) + Kt.transpose(0, 2, 3, 1))
        H2 = H.reshape(B * B, B * B)
        MI = sums.mean_information[:, places]
        Abar = MI[0]
        MI = (E @ MI @ E.T).reshape(p, p, B, B).transpose(0, 2, 1, 3).reshape(p * B, p * B)
        rhs = (sums.mean_gradient @ E.T).ravel() + MI @ mu.ravel()
        mu_old = mu
        for _ in range(10):
            d = variances(m, mt, md, mlin)
            Wm = inv_root(MI + np.diag(1 / d.ravel()))
            mu = (Wm.T @ (Wm @ rhs)).reshape(p, B)
            mt, md, gain = hyper(m, mu, (Wm**2).sum(0).reshape(p, B), d, mt, md, K["mdecay0"], 0)
            if gain < 0.003:
                break
        dm = (mu - mu_old).ravel()
        moved = dm @ MI @ dm / 2
        G, gs = sums.gradient, sums.scale_gradient
        if K["reml"]:
            Z = Wm.reshape(-1, B) @ E
            Vm = Z.T @ Z
            G = G + (H2 @ Vm.ravel()).reshape(B, B) / 4
            gs = gs + np.sum(Abar * Vm) / 2
        Lam, s20 = np.diag(lam), s2
        Wv = E.T @ m.waves
        if outer == 0:
            l1, E1 = np.linalg.eigh(Lam + 2 * G / n * np.outer(lam, lam))
            L = (E @ (E1[:, ::-1][:, :R] * np.sqrt(0.8 * np.abs(l1[::-1][:R])))).T
            th = th + [np.log(0.2), 0, 0]

        def surrogate(L, th, s2, d):
            S, z = tail(m, th)
            Le = L @ E
            de = s2 / s20 - 1
            D = Le.T @ Le + (Wv * S) @ Wv.T - (1 + de) * Lam + E.T @ extra @ E
            HD = (H2 @ D.ravel()).reshape(B, B) / 4
            AD = np.sum(Abar * D)
            q = gs * de + np.sum((G - HD / 2) * D) - N / 4 * de**2 - de * AD / 2
            prior = -0.5 * np.sum(L**2 / d) - 0.5 * thp @ (th - th0) ** 2 + K["tailpush"] * (th[0] - np.exp(th[0]) / var) + K["noisepush"] * (np.log(s2) - s2 / var) - 1e-10 * N / s2 * var
            return q + prior, G - HD - de * Abar / 2, gs - N / 2 * de - AD / 2, S, z, Le, np.sum(HD * D) / 2 + N / 4 * de**2 + de * AD / 2

        for it in range(K["inner"]):
            inner_total += 1
            rough = (L[:, 2:] * np.exp(ld * m.log_frequency)) @ L[:, 2:].T
            if not K["linard"] or outer == 0:
                L = np.linalg.eigh(rough)[1][:, ::-1].T @ L
                lt = -np.sort(-lt)
            d = variances(m, lt, ld, lin)
            f0, Gc, gc, S, z, Le, _ = surrogate(L, th, s2, d)
            T = ((Wv * (S * z)[:, None, :]) @ Wv.T).reshape(3, -1)
            r = s2 / s20
            T = np.vstack([T, -r * Lam.ravel()])
            HT = T @ H2 / 4
            HT[3] += r * Abar.ravel() / 2
            P = np.empty((R * B + 4,) * 2)
            I = (Le @ H.reshape(B, -1)).reshape(R, B, B, B)
            I = (Le @ I.reshape(R * B, B, B)).reshape(R, B, R * B)
            I = ((E @ I).reshape(-1, B) @ E.T).reshape(R * B, R * B)
            P[:-4, :-4] = I
            cross = (2 * Le @ HT.reshape(4, B, B) @ E.T).reshape(4, -1)
            P[-4:, :-4] = cross
            P[:-4, -4:] = cross.T
            tt = HT @ T.T
            tt[:3, 3] = tt[3, :3]
            tt[3, 3] += r * r * (N / 2 - np.sum(Abar * Lam) / 2)
            P[-4:, -4:] = tt
            ta = np.exp(th[0]) / var
            floor = 1e-10 * N / s2 * var
            P.flat[:: len(P) + 1] += np.r_[1 / d.ravel(), thp + [K["tailpush"] * (1 + ta), 0, 0], K["noisepush"] * (1 + s2 / var) + floor]
            gt = T @ Gc.ravel()
            gt[3] += r * gc + K["noisepush"] * (1 - s2 / var) + floor
            gt[:3] += -thp * (th - th0) + [K["tailpush"] * (1 - ta), 0, 0]
            grad = np.r_[(2 * Le @ Gc @ E.T - L / d).ravel(), gt]
            W = inv_root(P)
            step = W.T @ (W @ grad)
            dec = step @ grad / 2
            t = min(1, 1.5 / np.abs(step[-4:]).max())
            for _ in range(8):
                L1 = L + t * step[:-4].reshape(R, B)
                th1 = th + t * step[-4:-1]
                s21 = max(s2 * max(1 + t * step[-1], 0.2), s20 / 10)
                f1, *_, dist = surrogate(L1, th1, s21, d)
                if f1 >= f0:
                    L, th, s2 = L1, th1, s21
                    break
                t /= 2.5
            Vd = (W**2).sum(0)[:-4].reshape(R, B)
            lt, ld, gain = hyper(m, L, Vd, d, lt, ld, K["decay0"], K["taupush"] * var * 1e-3 / np.exp(lt))
            if K["linard"]:
                lin = (((L[:, :2] ** 2).sum(1) + K["linard"] * 1e-3 * var) / (1e-3 + (1 - Vd[:, :2] / d[:, :2]).sum(1)))[:, None]
            if K["verbose"] > 1:
                print("   ", round(dec, 3), round(t, 2), round(gain, 3), lt.round(1), round(ld, 2), th.round(2))
            if (f1 - f0) + gain < K["tol"] / 3 + 0.02 * dist:
                break
        moved += dist
        if df is not None:
            x = np.clip(1 / df + np.clip(sums.tail_score / sums.tail_information + 0.005, -0.1, 0.1), 1 / 40, 1 / 3)
            moved += (x - 1 / df) ** 2 * sums.tail_information / 2
            s2, df = orthogonal_variance(s2, df, 1 / x), 1 / x
        if K["verbose"]:
            print(outer, round(sums.log_likelihood, 2), round(moved, 3), it + 1, lt.round(1), round(ld, 2), round(md, 2), th.round(2), s2, df)
        if moved < K["tol"] and outer >= 2:
            converged = True
            break
    STATS.update(outer=outer + 1, inner=inner_total, df=df or 0, decay=ld, alpha=1 + np.exp(th[1]))
    S, z = tail(m, th)
    lam, E = np.linalg.eigh(L.T @ L + (m.waves * S) @ m.waves.T)
    lam, E = np.maximum(lam[::-1], 0), E[:, ::-1]
    E = E * signs(m.splines, U @ E)
    Wv = E.T @ m.waves
    dL = W[:, :-4].reshape(-1, R, B) @ E
    dC = dL.mT @ (L @ E)
    dC = dC + dC.mT + (W[:, -4:-1] @ ((Wv * (S * z)[:, None, :]) @ Wv.T).reshape(3, -1)).reshape(-1, B, B)
    dmu = Wm.reshape(-1, p, B) @ E
    return mu, lam, E, s2, df, dmu, dC, W[:, -1], converged


def estimate(visits, settings, covariates):
    start, end = visits.time.min(), visits.time.max()
    low, centre, high = np.quantile(visits.value, [0.02, 0.5, 0.98])
    scale = np.clip(visits.value, low, high).std() or visits.value.std()
    v = replace(visits, time=(visits.time - start) / (end - start), value=(visits.value - centre) / scale)
    design = covariates.design(visits)
    whiten = np.linalg.inv(np.linalg.cholesky(design.T @ design / len(design))).T
    m = Modes.for_study(v)
    mu, lam, E, s2, df, dmu, dC, ds, converged = run(m, v, design @ whiten, 5.0 if settings.noise == "student-t" else None, settings.noise == "auto")
    length = end - start
    mean = scale * m.coefficients @ (whiten @ mu).T
    mean[:, 0] += centre
    unit = scale**2 * length
    process = Process(Splines(start, end, m.splines.breaks), mean, m.coefficients @ E / length**0.5, lam * unit, float(s2 * scale**2), len(lam), covariates)
    a, b = len(dmu), len(dC)
    unc = Uncertainty(
        np.concatenate([whiten @ dmu * unit**0.5, np.zeros((b, *dmu.shape[1:]))]),
        np.concatenate([np.zeros((a, *dC.shape[1:])), dC * unit]),
        np.r_[np.zeros(a), ds],
    )
    return Estimate(process, unc, None, df, converged)
