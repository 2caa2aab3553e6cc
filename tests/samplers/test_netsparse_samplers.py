import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from netsparse_checks import GEWEKE_CASES, geweke, linked_markers, small_chain
from scipy.special import betaln

import krmmpy as kp
from krmmpy.data.dosages import store_dosages
from krmmpy.kernels.coding import Coding, Design
from krmmpy.samplers.netsparse.eigenbasis import Eigenbasis
from krmmpy.samplers.netsparse.inputs import Inputs, expand, padded
from krmmpy.samplers.netsparse.network import tanh
from krmmpy.samplers.netsparse.run import PACES, Recorder, schedule


@pytest.mark.parametrize("case", GEWEKE_CASES)
def test_geweke(case):
    scores = geweke(case, 6000)
    assert (scores.abs() < 4).all(), scores


def test_linsparse_has_the_posterior_found_by_enumeration():
    rng = np.random.default_rng(0)
    n, p = 30, 4
    X = linked_markers(rng, n, p)
    y = 0.8 * X[:, 1] + rng.standard_normal(n)
    Z, z = X - X.mean(axis=0), (y - y.mean()) / y.std(ddof=1)
    sigma, beta = np.meshgrid(*[np.linspace(0.025, 9.975, 200)] * 2)
    total, inclusion, effects = 0, np.zeros(p), np.zeros(p)
    for s in map(np.array, itertools.product([0, 1], repeat=p)):
        values, vectors = np.linalg.eigh((Z * s) @ Z.T / p)
        variances = sigma[..., None] ** 2 * values + 1 / beta[..., None]
        scores = vectors.T @ z
        # The intercept's flat prior takes one dimension, whose variance is 1 / beta.
        fit = (np.log(variances) + scores**2 / variances).sum(axis=-1) + np.log(beta)
        mass = np.exp(betaln(1 + s.sum(), 1 + p - s.sum()) - fit / 2 - (sigma**2 + beta**2) / 8)
        solved = np.einsum("ab,abi->i", mass * sigma**2 / p, scores / variances)
        total, inclusion = total + mass.sum(), inclusion + mass.sum() * s
        effects += (Z * s).T @ vectors @ solved
    model = kp.LinSparse(n_iter=20_000, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.inclusion_probabilities_, inclusion / total, atol=0.01)
    np.testing.assert_allclose(model.marker_effects_, y.std(ddof=1) * effects / total, atol=0.01)


@pytest.mark.parametrize("which", [0, 1], ids=["additive", "pairwise"])
def test_a_backgrounds_draws_for_new_lines_are_the_gaussian_conditional(which):
    rng, n, count = np.random.default_rng(0), 12, 40_000
    X, weights = rng.binomial(2, 0.5, (n + 3, 30)), rng.uniform(0.5, 2, n)
    dosages, training = store_dosages(X), store_dosages(X[:n])
    basis = Eigenbasis.additive_and_pairwise(rng, training, padded(weights))[which]
    centred, centring = X - X[:n].mean(axis=0), np.eye(n + 3) - (np.arange(n + 3) < n) / n
    K = centring @ (centred @ centred.T) ** (which + 1) @ centring.T / basis.unit
    U = expand(basis.directions, basis.directions.markers, len(padded(weights)))[:, :n].T
    np.testing.assert_allclose(U.T * weights @ U, np.eye(U.shape[1]), atol=1e-3)
    np.testing.assert_allclose(U * basis.eigenvalues @ U.T, K[:n, :n], atol=1e-3)

    effects = rng.standard_normal(U.shape[1])
    given = rng, effects, np.tile(effects[:, None], count), np.ones(count)
    if which:
        draws = basis.pairwise_draws(*given).values(dosages, True)
    else:
        draws = centred @ basis.marker_effects(*given)[:, 1:]
    slopes = K[:, :n] @ np.linalg.pinv(K[:n, :n], 1e-8)
    np.testing.assert_allclose(draws.mean(axis=1), slopes @ U @ effects, atol=0.02)
    np.testing.assert_allclose(np.cov(draws), K - slopes @ K[:n], atol=0.04)


def test_tanh():
    x = np.linspace(-12, 12, 2001, dtype=np.float32)
    np.testing.assert_allclose([tanh(value) for value in x], np.tanh(x), atol=1e-6)


@given(st.integers(4, 600), st.booleans(), st.sampled_from([Coding.additive, Coding.dominance]))
def test_inputs_are_the_design(n, fractional, code):
    rng = np.random.default_rng(n)
    X = rng.binomial(2, 0.5, (n, 6)) * (0.9 if fractional else 1.0)
    X[rng.random(X.shape) < 0.1], X[:, 2] = np.nan, 1
    dosages, weights = store_dosages(X), rng.uniform(0.5, 2, n)
    design = Design(dosages, code(dosages))
    inputs, expected = Inputs.of(design, padded(weights)), design.block()[design.coding.used]
    found = expand(inputs, np.arange(len(expected)), len(padded(weights)))
    np.testing.assert_allclose(found[:, :n], expected, atol=1e-6)
    np.testing.assert_allclose(inputs.squares, expected**2 @ weights, rtol=1e-5)


def test_the_network_is_equations_9_and_10():
    chain = small_chain(kp.NetSparse("published", n_hidden=5), p=60, n=70)
    chain.advance(50)
    net, chosen, state = chain.net, chain.chosen, chain.net.state
    x = expand(chosen.inputs, chosen.order[: state["count"]], len(net.values))
    W = state["input_scale"] / np.sqrt(60) * chosen.weights[:, : state["count"]]
    b = state["input_scale"] * (np.linspace(-2, 2, 5) + 4 / np.sqrt(5) * net.biases)
    w = state["output_scale"] / np.sqrt(5) * net.outputs
    np.testing.assert_allclose(chain.values(), w @ np.tanh(b[:, None] + W @ x), atol=1e-4)


@given(st.integers(10, 10**6), st.booleans())
def test_a_run_ends_at_its_cap_and_drops_a_fifth(last, fixed_length):
    stride, windows = schedule(PACES["adaptive"], last if fixed_length else None, last)
    assert last - stride < stride * windows[-1].stop <= last
    assert all(abs(window.start - window.stop / 5) <= 1 for window in windows)
    assert len(windows) == 1 or not fixed_length


def test_a_longer_run_keeps_its_draws_few_and_spread_out():
    _, windows = schedule(PACES["published"], None, 8000)
    recorder = Recorder(small_chain(kp.LinSparse(), p=5), 1, {w.start for w in windows})
    for window in windows:
        recorder.plan(window, 20)
        recorder(window.stop - len(recorder.trace))
        kept = sorted(recorder.snapshots)
        assert len(kept) == 20 and kept[0] in window
        assert np.diff([window.start, *kept, window.stop]).max() < len(window) / 9
        late = np.mean(recorder.fitted[window.start :], axis=0)
        np.testing.assert_allclose(recorder.means(window.start)["values"], late, atol=1e-5)
