import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from exact_posterior import CASES, discrepancy
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from krmmpy.data.dosages import store_dosages
from krmmpy.kernels.coding import Coding, Design
from krmmpy.mirror.bglr import function as bglr
from krmmpy.samplers.columns import Columns, padded
from krmmpy.samplers.gibbs.hidden import truncated_normal
from krmmpy.samplers.gibbs.problem import Model, Response
from krmmpy.samplers.passes import shift_and_multiply

LIMIT = 4.5  # standard errors, for the largest of some thirty comparisons


@pytest.mark.parametrize("name", CASES)
def test_draws_follow_the_exact_posterior(name):
    assert discrepancy(name) < LIMIT


@pytest.mark.parametrize(
    ("name", "part", "shift"),
    [
        ("BRR", "df0", 1),
        ("BayesA", "shape0", 0.5),
        ("BayesB", "counts", 4),
        ("BayesC", "squares", 2),
        ("BL", "shape", 0.5),
        ("BL beta", "shape2", 1),
        ("RKHS, weights", "group_sizes", 1),
        ("censored", "bounds", 0.4),
        ("ordinal", "df0", 1),
    ],
)
def test_the_comparison_finds_a_planted_fault(name, part, shift, monkeypatch):
    def faulty(response, terms):
        model = Model(response, terms)
        problem = model.problem
        (problem.terms[part] if part in problem.terms.dtype.names else getattr(problem, part))[
            :
        ] += shift
        return model

    monkeypatch.setattr(bglr, "Model", faulty)
    assert discrepancy(name) > LIMIT


@given(
    n=st.integers(2, 90),
    kind=st.sampled_from(["calls", "scaled", "dosages"]),
    even=st.booleans(),
    change=st.sampled_from([0.0, -0.7]),
)
def test_a_pass_equals_plain_algebra(n, kind, even, change):
    rng = np.random.default_rng(n)
    X = rng.binomial(2, 0.5, (n, 5)).astype(float)
    X[rng.random(X.shape) < 0.1], X[:2] = np.nan, [[0], [2]]
    X = X * {"calls": 1, "scaled": rng.random(5), "dosages": rng.random(X.shape)}[kind]
    design = Design(dosages := store_dosages(X), Coding.additive(dosages))
    columns, Z = Columns.of(design), design.block()
    assert columns.packed or kind == "dosages"
    weights, start = np.full(n, 1.5) if even else rng.uniform(0.5, 2, n), rng.standard_normal(n)
    residual, levels = padded(start), columns.levels.ctypes.data
    markers = columns.addresses[4], levels + 64, columns.addresses[1], levels + 16
    product = shift_and_multiply(columns.packed, even, change, *markers, residual, padded(weights))
    expected = start - change * weights * Z[4]
    assert np.allclose(residual, padded(expected), atol=1e-4)
    assert product == pytest.approx(Z[1] @ expected, abs=1e-3)
    assert np.allclose(columns.squares(weights), Z**2 @ weights, rtol=1e-4)


@pytest.mark.skipif(not hasattr(os, "uname") or os.uname().machine != "x86_64", reason="x86 only")
@pytest.mark.parametrize("features", ["+sse2", "+avx"])
def test_older_processors_decode_calls_alike(features, tmp_path):
    code = """
import numpy as np
from krmmpy.samplers.passes import weighted_squares
calls, levels, weights = np.arange(200, 208, dtype="u1"), np.float32([1, 2, 3, 5]), np.arange(32.0)
codes = (calls[:, None] >> np.arange(0, 8, 2) & 3).ravel()
sums = weighted_squares(True, np.array([calls.ctypes.data]), levels, weights.astype("f4"))
assert sums[0] == levels[codes] ** 2 @ weights
"""
    target = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    environment = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


@pytest.mark.parametrize(
    "bounds",
    [(-np.inf, np.inf), (-np.inf, -30), (-0.2, 3), (0.5, 0.6), (1, 3), (-9.1, -9), (0, 1.4)],
)
def test_truncated_normal(bounds):
    rng = np.random.default_rng(0)
    draws = [truncated_normal(*map(float, bounds), rng) for _ in range(3000)]
    assert stats.kstest(draws, stats.truncnorm(*bounds).cdf).pvalue > 0.001


def test_pooled_records_keep_the_likelihood():
    rng = np.random.default_rng(0)
    fixed, line = np.c_[np.ones(60), rng.random((60, 2))], np.arange(60) % 7
    full = Response(rng.random(60), line, fixed, rng.random(60), 0 * line, 5, 1)
    pooled = full.pooled()
    assert len(pooled.y) == 11 and pooled.n_records == 60
    assert replace(full, line=np.arange(60)).pooled().n_records is None
    for _ in range(3):
        beta, values = rng.random(3), np.r_[rng.random(7), 0]
        sums = [r.weights @ (r.y - r.fixed @ beta - values[r.line]) ** 2 for r in (full, pooled)]
        assert sums[0] == pytest.approx(sums[1])
