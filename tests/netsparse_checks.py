"""Statistical checks of the NetSparse samplers. Tests run them briefly, verification/ at length."""

import numpy as np
import pandas as pd
from scipy.special import erf, exp1, expit, gammainc

import krmmpy as kp
from krmmpy.data.dosages import store_dosages
from krmmpy.data.joining import join_records
from krmmpy.models.inputs import MarkerLines
from krmmpy.samplers.diagnostics import monte_carlo_error
from krmmpy.samplers.netsparse.trait import NOISE_RATE, Trait


def linked_markers(rng, n, p):
    """Dosages in which each marker is a noisy copy of the last, or of its other allele."""
    X = rng.binomial(2, 0.4, (n, p)).astype(float)
    for j in range(1, p):
        source = X[:, j - 1] if j % 3 else 2 - X[:, j - 1]
        X[:, j] = np.where(rng.random(n) < 0.7, source, X[:, j])
    return X


def small_chain(model, p, seed=0, n=8):
    """A chain on lines with missing calls, weights and a covariate."""
    rng = np.random.default_rng(seed)
    X = linked_markers(rng, n, p)
    X[rng.random(X.shape) < 0.05] = np.nan
    ids = pd.RangeIndex(n).astype(str)
    y = pd.Series(rng.standard_normal(n), rng.permutation(ids))
    records = join_records(
        MarkerLines(store_dosages(X), ids),
        {"y": y},
        fixed=rng.standard_normal(n),
        sample_weight=rng.uniform(0.3, 3, n),
    )
    model.prior_ = model._prior()
    trait, _ = Trait.standardised(records, model.prior_ == "published")
    return model._chain_maker(rng, store_dosages(X), trait)(rng, start=3)


def half_normal(value, spread=2.0):
    """The distribution function, less a half."""
    return erf(value / spread / np.sqrt(2)) - 0.5


def network_statistics(chain):
    """Functions of the state whose prior mean is 0."""
    state, count = chain.net.state, chain.net.state["count"]
    weights, direction = chain.chosen.weights[:, :count].astype(float), chain.net.direction
    return {
        "markers": count / state["size"] - 0.5,
        "no markers": (count == 0) - 1 / (state["size"] + 1),
        "first marker": (chain.chosen.slots[0] < count) - 0.5,
        "sigma_h": half_normal(state["input_scale"]),
        "sigma_o": half_normal(state["output_scale"]),
        "weights": (weights**2 - 1).sum() / np.sqrt(count + 1),
        "weights along": ((direction @ weights) ** 2 - 1).sum() / np.sqrt(count + 1),
        "outputs": (chain.net.outputs**2 - 1).sum(),
        "biases": (chain.net.biases**2 - 1).sum(),
        "first bias": chain.net.biases[0],
    }


def scale_rank(sigma, prior):
    """The distribution function of a `ScalePrior`, less a half."""
    return gammainc(prior["power"] / 2, (sigma / prior["width"]) ** 2 / 2) - 0.5


def slab_statistics(slab):
    size, share, scale = slab.effects.size, expit(slab.prior["log_odds"]), slab.prior["scale"]
    on = slab.effects[slab.effects != 0]
    published = slab.prior["published"]
    sigma = scale * np.sqrt(size if published else 1 + share * size)
    none, some, every = exp1((1 + np.array([0, share, 1]) * size) / slab.prior["many"])
    return {
        "pi": (share if published else (none - some) / (none - every)) - 0.5,
        "sigma": scale_rank(sigma, slab.prior),
        "count": len(on) - share * size,
        "first": (slab.effects[0] != 0) - share,
        "effects": ((on / scale) ** 2 - 1).sum(),
    }


def sparse_statistics(chain):
    slabs = [layer.slab for layer in chain.layers] + [chain.pairs.slab]
    statistics = {
        f"{part} {name}": value
        for part, slab in zip(("additive", "dominance", "heterosis", "units"), slabs, strict=True)
        for name, value in (slab_statistics(slab) if slab.effects.size else {}).items()
    }
    if chain.pairs.slab.effects.size:
        for name, term in zip(("polygenic", "pairwise"), chain.backgrounds, strict=False):
            scale = term.prior["scale"]
            statistics[f"{name} sigma"] = scale_rank(scale, term.prior)
            statistics[f"{name} effects"] = ((term.effects / scale / term.roots) ** 2 - 1).sum()
        pool = chain.pairs.candidates
        inputs, shapes = np.divmod(chain.pairs.ends[chain.pairs.slab.effects != 0], 3)
        attention, size = pool.attention, len(pool.attention)
        listed = 2 * attention[pool.shortlist // size] @ attention[pool.shortlist % size]
        keys = inputs.min(axis=1) * size + inputs.max(axis=1)
        statistics |= {
            "attention": (1 / attention[inputs] - size).sum(),
            "shortlisted": ((keys[:, None] == pool.shortlist).any(axis=1) - listed).sum(),
            "shapes": ((shapes == 0) - 1 / 3).sum(),
        }
    return statistics


GEWEKE_CASES = {
    "published": (kp.NetSparse, {"prior": "published", "n_hidden": 3}, 70, network_statistics),
    "published, few markers": (
        kp.NetSparse,
        {"prior": "published", "n_hidden": 2},
        5,
        network_statistics,
    ),
    "linsparse": (kp.LinSparse, {}, 12, sparse_statistics),
    "adaptive": (kp.NetSparse, {"n_hidden": 5}, 8, sparse_statistics),
}


def geweke(case, steps, seed=0):
    """Geweke's (2004) test: alternately draw the records and move the chain. The states then
    follow the prior if, and only if, the moves keep the posterior. Returns z-scores."""
    estimator, settings, p, statistics = GEWEKE_CASES[case]
    chain, rng = small_chain(estimator(**settings), p, seed), np.random.default_rng(seed + 1)
    trait, rows = chain.trait, []
    n = len(trait.y)
    weights = trait.weights[:n]
    for _ in range(steps):
        # The fixed effects have a flat prior, so they may as well be 0.
        noise = rng.standard_normal(len(weights)) / np.sqrt(trait.noise["precision"] * weights)
        trait.y[:] = trait.target[:n] = chain.values()[:n] + noise
        chain.advance(1)
        precision = trait.noise["precision"]
        adaptive = 0.5 - np.exp(-NOISE_RATE * precision)
        rows.append(
            statistics(chain)
            | {
                "precision": half_normal(precision) if trait.noise["published"] else adaptive,
                "fit": precision * weights @ (trait.target - chain.values())[:n] ** 2 - n,
            }
        )
    table = pd.DataFrame(rows[steps // 20 :], dtype=float)
    return table.mean() / monte_carlo_error(table.to_numpy()[None])


def engines_compared(estimator, n_iter, n=60, p=8, n_chains=4, **settings):
    """Both engines on an informative, non-additive trait.

    Returns the z-scores of the differences between their posterior means, and both models.
    """
    rng = np.random.default_rng(3)
    X = rng.binomial(2, 0.5, (n + 10, p)).astype(float)
    y = X[:, 0] - 0.4 * X[:, 1] + 1.5 * (X[:, 2] > 0) + 0.7 * rng.standard_normal(n + 10)
    means, errors, models = [], [], []
    for engine, length in (("native", 10 * n_iter), ("pymc", n_iter)):
        model = estimator(
            engine=engine, n_iter=length, n_chains=n_chains, n_draws=400 * n_chains, **settings
        )
        model.set_params(random_state=1, n_jobs=1).fit(X[:n], y[:n])
        draws = pd.DataFrame(model.predict_draws(X[n:]).T).add_prefix("candidate ")
        spreads = ((draws - draws.mean()) ** 2).add_suffix(" variance")
        tables = [model.trace_.drop(columns=["chain", "draw"]), draws, spreads]
        means.append(pd.concat([table.mean() for table in tables]))
        by_chain = [t.to_numpy(float).reshape(n_chains, -1, t.shape[1]) for t in tables]
        errors.append(np.concatenate([monte_carlo_error(table) for table in by_chain]))
        models.append(model)
    return (means[0] - means[1]) / np.hypot(*errors), models
