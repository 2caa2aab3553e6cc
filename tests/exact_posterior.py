"""Posteriors of tiny BGLR models without a Markov chain: draws from the prior, reweighted."""

import numpy as np
from scipy import special, stats

import krmmpy as kp

_rng = np.random.default_rng(5)
N = 11
X = _rng.binomial(2, 0.45, (N, 3)).astype(float)
DOSAGES = X + _rng.uniform(-0.4, 0.4, X.shape)
Y = 3 + 1.2 * X[:, 0] + _rng.standard_normal(N)
Y[2] = np.nan
WEIGHTS = _rng.uniform(0.5, 2, N)
SCORES = np.where(np.isnan(Y), np.nan, np.digitize(Y, np.nanquantile(Y, [0.3, 0.7])))
LOW, HIGH = np.full((2, N), np.nan)
LOW[[0, 4]], HIGH[[1, 4]] = Y[[0, 4]] - 0.3, Y[[1, 4]] + 0.5
CENSORED = np.where(np.isin(np.arange(N), [0, 1, 4]), np.nan, Y)
KERNEL = np.exp(-np.sum((DOSAGES[:, None] - DOSAGES) ** 2, axis=2) / 3)


def _case(model, y=Y, X=X, prior=None, **call):
    return {"y": y, "ETA": [{"model": model, "X": X, **(prior or {})}], **call}


CASES = {
    "BRR": _case("BRR"),
    "BayesA": _case("BayesA", prior={"shape0": 3}),
    "BayesB": _case("BayesB", prior={"shape0": 3, "probIn": 0.3, "counts": 4}),
    "BayesC": _case("BayesC", prior={"probIn": 0.3, "counts": 4}),
    "BL": _case("BL", prior={"shape": 3}),
    "BL beta": _case("BL", prior={"type": "beta", "counts": 5, "probIn": 0.6, "max": 4}),
    "BL fixed": _case("BL", prior={"type": "FIXED"}),
    "BRR_sets": _case("BRR_sets", prior={"sets": [1, 2, 2]}),
    "RKHS, weights": {"y": Y, "ETA": [{"model": "RKHS", "K": KERNEL}], "weights": WEIGHTS},
    "dosages, weights": _case("BayesC", X=DOSAGES, weights=WEIGHTS),
    "groups": _case("BayesA", prior={"shape0": 3}, groups=np.arange(N) % 2),
    "censored": _case("BRR", y=CENSORED, a=LOW, b=HIGH),
    "binary": _case("BayesC", y=SCORES.clip(0, 1), response_type="ordinal"),
    "ordinal": _case("BRR", y=SCORES, response_type="ordinal"),
    "three terms": {
        "y": Y,
        "ETA": [
            {"model": "BL", "X": X[:, :2], "shape": 3},
            {"model": "BayesB", "X": DOSAGES[:, 1:], "shape0": 3},
            {"model": "FIXED", "X": WEIGHTS[:, None]},
        ],
    },
}


def _from_prior(spec, p, varE, rng):
    """Draws of a term's values, and of the parameters that BGLR traces."""
    model, size = p["model"], len(varE)
    design = np.linalg.cholesky(spec["K"]) if model == "RKHS" else spec["X"]
    shape, traced = (size, design.shape[1]), {}
    if model == "BL":
        if p["type"] == "gamma":
            traced["lambda"] = np.sqrt(rng.gamma(p["shape"], 1 / p["rate"], size))
        elif p["type"] == "beta":
            traced["lambda"] = p["max"] * rng.beta(p["shape1"], p["shape2"], size)
        b = rng.laplace(size=shape) * (np.sqrt(varE) / traced.get("lambda", p["lambda"]))[:, None]
    elif model in ("BayesA", "BayesB"):
        traced["S"] = rng.gamma(p["shape0"], 1 / p["rate0"], size)
        b = rng.standard_t(p["df0"], shape) * np.sqrt(traced["S"] / p["df0"])[:, None]
    elif model == "BRR_sets":
        traced["varSets"] = p["S0"] / rng.chisquare(p["df0"], (size, 2))
        b = rng.normal(0, np.sqrt(traced["varSets"][:, np.array(spec["sets"]) - 1]))
    else:
        variance = p["S0"] / rng.chisquare(p["df0"], size)
        traced["varU" if model == "RKHS" else "varB"] = variance
        b = rng.standard_normal(shape) * np.sqrt(variance)[:, None]
    if model in ("BayesB", "BayesC"):
        inside = p["counts"] * p["probIn"]
        traced["probIn"] = rng.beta(inside + 1, p["counts"] - inside + 1, size)
        b *= rng.random(shape) < traced["probIn"][:, None]
    return b @ design.T, traced


def exact(call, fit, size, rng):
    """Draws of the parameters and of every row's mean, with their importance weights."""
    y, ordinal = call["y"], "response_type" in call
    seen, groups = ~np.isnan(y), call.get("groups", np.zeros(N, int))
    varE = fit.S0 / rng.chisquare(fit.df0, (size, groups.max() + 1))
    varE = np.ones_like(varE) if ordinal else varE
    sd, draws = np.sqrt(varE)[:, groups] / call.get("weights", 1), {} if ordinal else {"varE": varE}
    eta, log_weight = np.zeros((size, N)), np.zeros(size)

    def flat(centre, width):
        z = rng.standard_t(5, size)
        log_weight[:] += 3 * np.log1p(z**2 / 5)
        return centre + width * z

    for k, (spec, term) in enumerate(zip(call["ETA"], fit.ETA, strict=True), 1):
        if spec["model"] == "FIXED":
            x = spec["X"][seen, 0] - spec["X"][seen].mean()
            draws[f"ETA_{k}_b"] = flat((y - eta)[:, seen] @ x / (x @ x), 0.8)
            eta += draws[f"ETA_{k}_b"][:, None] * spec["X"].T
        else:
            values, traced = _from_prior(spec, term.prior, varE[:, 0], rng)
            eta += values
            draws |= {f"ETA_{k}_{name}": value for name, value in traced.items()}
    if ordinal:
        classes = y[seen].astype(int)
        starts = special.ndtri(np.bincount(classes).cumsum()[:-1] / len(classes))
        draws["threshold"] = np.column_stack(
            [flat(1.3 * t + eta.mean(axis=1), 0.5) for t in starts]
        )
        cuts = np.pad(draws["threshold"], ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        low, high = cuts[:, classes] - eta[:, seen], cuts[:, classes + 1] - eta[:, seen]
        likelihood = (special.ndtr(high) - special.ndtr(low)).clip(0).prod(axis=1)
    else:
        draws["mu"] = flat((y - eta)[:, seen].mean(axis=1), 0.45)
        eta += draws["mu"][:, None]
        likelihood = stats.norm.pdf(y[seen], eta[:, seen], sd[:, seen]).prod(axis=1)
        for i in [0, 1, 4] if "a" in call else []:
            bounds = np.fmax(LOW[i], -np.inf), np.fmin(HIGH[i], np.inf)
            low, high = ((bound - eta[:, i]) / sd[:, i] for bound in bounds)
            likelihood *= special.ndtr(high) - special.ndtr(low)
    weights = likelihood * np.exp(log_weight)
    return draws, eta, weights / weights.sum()


def discrepancy(name, sweeps=60_000, size=200_000):
    """The largest gap between the sampler and the exact posterior, in standard errors."""
    call = CASES[name]
    fit = kp.BGLR(**call, nIter=sweeps, burnIn=500, thin=3, verbose=False, seed=1)
    draws, eta, weights = exact(call, fit, size, np.random.default_rng(1))

    def gaps(values, mean, error):
        values = values.reshape(size, -1)
        expected = weights @ values
        return np.abs(mean - expected) / np.sqrt(error**2 + weights**2 @ (values - expected) ** 2)

    found = [gaps(eta, fit.yHat, np.sqrt(np.mean(fit.MCSE.yHat**2) + fit.MCSE.yHat**2) / 2**0.5)]
    found.append(gaps((eta - fit.yHat) ** 2, fit.SD_yHat**2, 4 * fit.SD_yHat * fit.MCSE.yHat))
    for quantity, values in draws.items():
        sampled = fit.draws[quantity][0].reshape(len(fit.draws.mu[0]), -1)
        for cut in np.quantile(sampled, [0.15, 0.5, 0.85], axis=0):
            below = np.array([part.mean(axis=0) for part in np.array_split(sampled < cut, 50)])
            found.append(gaps(values.reshape(size, -1) < cut, below.mean(0), below.std(0) / 7))
    return np.concatenate(found).max()
