import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from krmmpy.samplers.diagnostics import Convergence, effective_size, monte_carlo_error, rhat


def autoregressive(correlation, shape, seed=0):
    noise = np.random.default_rng(seed).standard_normal(shape)
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=1)


@pytest.mark.parametrize("correlation", [-0.3, 0.0, 0.8])
def test_effective_size_and_error_follow_theory(correlation):
    draws = autoregressive(correlation, (4, 2000, 30))
    expected = 8000 * (1 - correlation) / (1 + correlation)
    assert effective_size(draws).mean() == pytest.approx(expected, rel=0.07)
    assert monte_carlo_error(draws).mean() == pytest.approx(expected**-0.5, rel=0.05)


def test_agrees_with_arviz():
    arviz = pytest.importorskip("arviz")
    draws = np.exp(autoregressive(0.7, (3, 801)) + [[0], [0.1], [0.2]])
    assert rhat(draws) == pytest.approx(float(arviz.rhat(draws)), rel=1e-6)
    assert effective_size(draws) == pytest.approx(float(arviz.ess(draws)), rel=0.02)


@given(st.integers(0, 999), st.floats(0.01, 100), st.floats(-100, 100))
def test_units_do_not_matter(seed, scale, shift):
    draws = autoregressive(0.5, (2, 41, 3), seed)
    assert np.allclose(effective_size(draws * scale + shift), effective_size(draws))
    assert np.allclose(monte_carlo_error(draws * scale + shift), scale * monte_carlo_error(draws))


def test_verdict_names_a_chain_that_drifts_or_has_another_spread():
    good = autoregressive(0, (4, 500))
    assert str(Convergence.of({"a": good, "held": np.ones((4, 500))})).startswith("Converged")
    for bad in (good + np.linspace(0, 3, 500), good * [[1], [1], [1], [6]]):
        verdict = Convergence.of({"a": good, "b": np.stack([good, bad], axis=-1)})
        assert not verdict.converged
        assert str(verdict).startswith("Not converged") and "(b)" in str(verdict)


def test_too_few_draws_get_no_verdict():
    verdict = Convergence.of({"a": autoregressive(0, (1, 3))})
    assert not verdict.converged and "cannot be judged" in str(verdict)
