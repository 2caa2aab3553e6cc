import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from netsparse_checks import engines_compared, small_chain
from support import population

import krmmpy as kp
from krmmpy.samplers.netsparse import eigenbasis, pymc_twin
from krmmpy.samplers.netsparse.draws import LinearDraws, NetworkDraws
from krmmpy.samplers.netsparse.inputs import expand

MODELS = {
    "adaptive": lambda **given: kp.NetSparse(n_hidden=30, **given),
    "published": lambda **given: kp.NetSparse("published", n_hidden=4, **given),
    "linsparse": kp.LinSparse,
}


@pytest.fixture(params=MODELS, scope="module")
def make(request):
    quick = {"n_iter": 200, "n_chains": 2, "random_state": 0}
    return lambda **given: MODELS[request.param](**quick | given)


def markers(n=300, p=40, seed=0):
    rng = np.random.default_rng(seed)
    return rng.binomial(2, 0.5, (n, p)).astype(float), rng.standard_normal(n)


def accuracy(model, X, g, noise, train=300):
    model.fit(X[:train], (g + noise)[:train])
    return np.corrcoef(model.predict(X[train:]), g[train:])[0, 1]


def test_finds_the_causal_markers_and_their_effects(make):
    X, noise = markers()
    X[:, 0] = 2
    model = make(n_iter=None).fit(X, 50 + 3 * X[:, 5] - 2 * X[:, 30] + noise)
    assert set(model.inclusion_probabilities_.nlargest(2).index) == {5, 30}
    np.testing.assert_allclose(model.marker_effects_[[0, 5, 30]], [0, 3, -2], atol=0.25)
    assert model.h2_interval_[0] < model.h2_ < model.h2_interval_[1]
    assert model.h2_ == pytest.approx(6.5 / 7.5, abs=0.05)
    assert model.convergence_.converged and model.n_iter_ < model.max_iter


@pytest.mark.parametrize("fractional", [False, True])
def test_stored_draws_are_the_chains_states(make, fractional):
    X, noise = markers(100, 20)
    y = X[:, 1] + 2 * (X[:, 2] == 1) + 3 * (X[:, 3] > 0) * (X[:, 4] > 0) + noise
    X[::7, ::3], X[:, 0] = np.nan, 0
    X *= 0.95 if fractional else 1
    model = make(n_iter=100, n_draws=160).fit(X, y, sample_weight=1 + np.arange(100) % 3)
    # Take back the shift to the mean of all iterations. What remains is eight-bit rounding.
    for part in model.parts_:
        if isinstance(part, LinearDraws):
            part.mean = (part.effects * part.steps).mean(axis=1)
    if isinstance(model.parts_[0], NetworkDraws):
        del model.parts_[1]
    draws = model.predict_draws(X)
    np.testing.assert_allclose(draws.var(axis=0), model.trace_["genetic"], rtol=0.03, atol=1e-12)
    assert np.abs(draws.mean(axis=0)).max() < 0.05 * draws.std(axis=1).mean()


def test_intervals_cover_the_true_values(make):
    X, noise = markers(600, 60)
    g = X @ np.random.default_rng(1).normal(0, 0.2, 60)
    model = make(n_iter=1000).fit(X[:200], (g + noise)[:200])
    limits = model.predict_interval(X[200:], level=0.9)
    covered = (limits["lower"] < g[200:]) & (g[200:] < limits["upper"])
    assert 0.8 < covered.mean() < 0.98
    table = model.rank(X[200:])
    assert table["genetic_value"].between(table["lower"], table["upper"]).all()
    assert table["reliability"].between(0, 1).all() and table["reliability"].mean() > 0.4
    assert model.rank(np.full((1, 60), np.nan))["reliability"][0] == 0


def families(n=240, p=60, seed=0):
    """Six families, each of which lacks its own third of the markers."""
    X, noise = markers(n, p, seed)
    family = np.arange(n) % 6
    X[(np.random.default_rng(seed).random((6, p)) < 1 / 3)[family]] = np.nan
    return X, noise, np.array([-2, -1, 0, 0.5, 1, 2.5])[family]


def test_calls_that_a_family_lacks_do_not_pass_for_epistasis():
    X, noise, means = families(600, 300)
    model = kp.NetSparse(n_iter=300, n_chains=2, random_state=0)
    assert accuracy(model, X, means, noise) > 0.97
    parts = model.variance_components_
    assert parts["epistatic"] < 0.1 * parts["additive"]
    assert model.rank(X)[["prediction", "breeding_value"]].corr().iloc[0, 1] > 0.98


@pytest.mark.parametrize("landmarks", [2000, 150])
def test_the_background_learns_pairs_too_many_to_select(landmarks, monkeypatch):
    monkeypatch.setattr(eigenbasis, "LANDMARKS", landmarks)
    X, noise = markers(700, 14)
    g = np.einsum("ij,jk,ik->i", X - 1, np.random.default_rng(1).normal(0, 0.25, (14, 14)), X - 1)
    model = kp.NetSparse(n_hidden=1, n_iter=300, n_chains=2, random_state=0)
    assert accuracy(model, X, g, 0.5 * noise, 400) > 0.9
    assert model.predict(X[:400]).mean() == pytest.approx((g + 0.5 * noise)[:400].mean())


def test_the_adaptive_prior_learns_epistasis_without_main_effects():
    X, noise = markers(600, 200)
    g = 2 * (X[:, 10] - 1) * (X[:, 150] - 1)
    model = kp.NetSparse(n_iter=300, n_chains=2, random_state=0)
    assert accuracy(model, X, g, noise) > 0.95
    assert set(model.interaction_probabilities_.nlargest(2).index) == {10, 150}


def test_the_adaptive_prior_uses_dominance_only_where_it_matters():
    X, noise = markers(600, 40)
    model = MODELS["adaptive"](n_iter=500, random_state=0)
    assert accuracy(model, X, X[:, 1] + 2 * (X[:, 7] == 1), noise) > 0.95
    assert model.dominance_probabilities_.idxmax() == 7
    assert accuracy(model, X, X[:, 1] + X[:, 7], noise) > 0.97
    assert model.variance_components_[["dominance", "epistatic"]].sum() < 0.1


def test_the_adaptive_prior_learns_heterosis_from_effects_too_small_to_see():
    X, noise = markers(600, 400)
    model = MODELS["adaptive"](n_iter=300, n_chains=2, random_state=0)
    assert accuracy(model, X, 0.1 * (X == 1).sum(axis=1), noise) > 0.9


def test_other_covariates_go_without_dominance():
    X, noise = markers()
    X = X + markers(seed=1)[0] - 5
    with pytest.warns(kp.Note, match="leaves out its dominance"):
        model = MODELS["adaptive"](n_iter=300, random_state=0).fit(X, X[:, 3] + noise)
    assert model.inclusion_probabilities_.idxmax() == 3
    assert not model.dominance_probabilities_.any()


def test_fixed_effects_and_repeated_records(make):
    X, y = population(80, 30, missing=0.05)
    noise = np.random.default_rng(0).normal(0, 0.3, 120)
    records = pd.concat([y, y[:40] + 5]) + noise
    fixed = pd.DataFrame({"site": ["a"] * 80 + ["b"] * 40}, records.index)
    model = make().fit(X, records, fixed=fixed)
    assert model.fixed_effects_["site[b]"] == pytest.approx(5, abs=0.3)
    assert np.corrcoef(model.predict(X), y)[0, 1] > 0.7


def test_a_record_with_little_weight_counts_for_little(make):
    X, noise = markers(100, 10)
    y, weights = X[:, 0] + 0.3 * noise, np.ones(100)
    y[:10], weights[:10] = 100, 1e-7
    predictions = make().fit(X, y, sample_weight=weights).predict(X)
    assert np.abs(predictions - X[:, 0]).max() < 0.4


@settings(max_examples=4)
@given(scale=st.sampled_from([2.0**-20, 2.0**20]), shift=st.integers(-100, 100))
def test_the_traits_units_do_not_matter(make, scale, shift):
    X, y = population(40, 30)
    plain = make(n_iter=30).fit(X, y).predict(X)
    changed = make(n_iter=30).fit(X, scale * (y + shift)).predict(X)
    np.testing.assert_allclose(changed / scale - shift, plain, atol=1e-6)


def test_threads_batches_and_saving_change_nothing(make):
    X, y = population(missing=0.1)
    model = make(n_jobs=1).fit(X, y)
    expected, se = model.predict(X, return_std=True)
    np.testing.assert_allclose(make(n_jobs=2).fit(X, y).predict(X), expected, rtol=1e-12)
    np.testing.assert_allclose(model.predict(X[7:8]), expected[7], rtol=1e-12)
    assert not np.allclose(make(random_state=1).fit(X, y).predict(X), expected)
    kp.save(model, file := io.BytesIO())
    loaded = kp.load(io.BytesIO(file.getvalue()))
    np.testing.assert_array_equal(loaded.predict(X, return_std=True), (expected, se))
    assert str(loaded.convergence_) == str(model.convergence_)


def test_says_when_the_cap_comes_first(make):
    with pytest.warns(kp.Note, match="Not converged.*ran 20 iterations: raise max_iter"):
        model = make(n_iter=None, max_iter=20).fit(*population())
    assert not model.convergence_.converged


@pytest.mark.parametrize("p", [1, 2])
def test_very_few_markers_and_no_noise(make, p):
    X, _ = markers(50, p)
    assert make().fit(X, X[:, 0]).score(X, X[:, 0]) > 0.95


@pytest.mark.parametrize(
    "setting",
    [{"prior": "flat"}, {"engine": "r"}, {"n_hidden": 0}, {"n_iter": 3}, {"n_chains": 1.5}],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(kp.InputError, match=next(iter(setting))):
        kp.NetSparse(**setting).fit(*population())


def test_a_trait_that_is_all_fixed_effects_is_refused():
    X, y = population()
    with pytest.raises(kp.InputError, match="explain the whole trait"):
        kp.LinSparse().fit(X, y, fixed=2 * y)


def test_linsparse_agrees_with_pymc():
    """verification/netsparse.py does the same for the network, which takes NUTS minutes."""
    pytest.importorskip("pymc")
    scores, (native, twin) = engines_compared(kp.LinSparse, 300, n_chains=2)
    assert (scores.abs() < 4).all(), scores
    np.testing.assert_allclose(native.marker_effects_, twin.marker_effects_, atol=0.05)


def test_the_pymc_network_is_the_native_one():
    pm = pytest.importorskip("pymc")
    chain = small_chain(kp.NetSparse("published", n_hidden=3), p=6, n=64)
    X, s = expand(chain.chosen.inputs, np.arange(6), 64).T, np.array([1, 0, 1, 1, 0, 1])
    with pm.Model() as model:
        f = pymc_twin.netsparse(pm.math.constant(s * X), H=3)
    values, *state = pm.draw([f, *model.free_RVs], random_seed=0, mode="FAST_COMPILE")
    state = {rv.name: value for rv, value in zip(model.free_RVs, state, strict=True)}
    pymc_twin.replay(chain, [state | {"s": s, "beta": 1.0}]).advance(1)
    np.testing.assert_allclose(chain.values(), values, atol=1e-5)
