"""Random factors against the exact posterior, which weights prior draws by their likelihood."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from krmmpy.data.dosages import store_dosages
from krmmpy.kernels.coding import Coding, Design
from krmmpy.samplers.diagnostics import effective_size, monte_carlo_error
from krmmpy.samplers.gibbs.posterior import Observer, sample
from krmmpy.samplers.gibbs.problem import Model, Response
from krmmpy.samplers.gibbs.terms import Term
from krmmpy.samplers.recording import Schedule

LIMIT = 4.5  # standard errors
LINE, BLOCK = np.array([0, 0, 0, 1, 1, 2, 2, 2, 3]), np.array([0, 1, 1, 0, 1, 0, 0, 1, 1])
Y = np.array([1.4, 0.3, 0.9, -0.2, -1.5, 0.8, -0.4, 0.5, -0.9])
WEIGHTS = np.array([0.5, 1, 0.3, 1.5, 0.6, 1, 0.4, 0.8, 0.5])
MARKERS = np.array([[0.0, 2], [1, 0], [2, 1], [1, 1]])


def quantities(intercept, b, u, variances):
    sd = np.sqrt(variances)
    return np.column_stack([intercept, b, u, u**2, sd, sd < 0.2])


class Tracer(Observer):
    def trace(self, draws, factors, burnt):
        intercept = draws.fixed @ self.model.from_basis
        return {
            "all": quantities(intercept, draws.effects, factors.effects, factors.variances),
            "variances": factors.variances,
        }


def traces(model, sweeps):
    schedule = Schedule.checked({"n": sweeps, "burn": 200, "thin": 1, "chains": 2}, 1, 1)
    return sample(schedule, [Tracer(model), Tracer(model)]).traces


def exact(ordinal, size=600_000):
    """Posterior means and their standard errors."""
    rng = np.random.default_rng(0)
    variances = rng.standard_t(4, (size, 2)) ** 2
    u = rng.standard_normal((size, 6)) * np.sqrt(variances).repeat([4, 2], axis=1)
    b = rng.standard_normal((size, 2)) * np.sqrt(1 / rng.chisquare(5, (size, 1)))
    means = u[:, LINE] + u[:, 4 + BLOCK] + b @ (MARKERS - 1)[LINE].T
    # The intercept's prior is flat, so it is proposed near its best value and weighted for that.
    step = rng.standard_t(4, size)
    intercept = step - means.mean(axis=1)
    means += intercept[:, None]
    if ordinal:
        threshold = special.ndtri(np.mean(Y <= 0))
        logs = special.log_ndtr(np.sign(Y) * (means - threshold)).sum(axis=1)
    else:  # with the residual variance integrated out
        logs = -(5 + len(Y)) / 2 * np.log(4 + (Y - means) ** 2 @ WEIGHTS)
    weights = special.softmax(logs - stats.t.logpdf(step, 4))
    values = quantities(intercept, b, u, variances)
    mean = weights @ values
    return mean, np.sqrt(weights**2 @ (values - mean) ** 2)


def discrepancy(ordinal, factors):
    response = Response.of(Y > 0, np.ones(9), True) if ordinal else Response.of(Y, WEIGHTS, False)
    response = replace(response, line=LINE, factors=factors, df0=5, S0=4)
    term = Term.of(Design(dosages := store_dosages(MARKERS), Coding.additive(dosages)))
    term.prior = {"model": "BRR", "df0": 5, "S0": 1}
    draws, (mean, error) = traces(Model(response, [term]), 60_000)["all"], exact(ordinal)
    return np.max(abs(draws.mean(axis=(0, 1)) - mean) / np.hypot(error, monte_carlo_error(draws)))


@pytest.mark.parametrize("ordinal", [False, True])
def test_crossed_factors_follow_the_exact_posterior(ordinal):
    assert discrepancy(ordinal, [LINE, BLOCK]) < LIMIT


@pytest.mark.parametrize("ordinal", [False, True])
def test_the_comparison_finds_one_misplaced_record(ordinal):
    assert discrepancy(ordinal, [LINE, np.r_[BLOCK[:-1], 0]]) > LIMIT


def test_a_variance_of_zero_is_reached_and_mixes_well():
    response = Response.of(np.random.default_rng(0).standard_normal(4000), np.ones(4000), False)
    response = replace(response, factors=[np.arange(4000) % 200], df0=5, S0=4)
    draws = traces(Model(response, []), 1200)["variances"][..., 0]
    assert draws.mean() < 0.01 and draws.min() < 1e-5
    assert effective_size(draws) > draws.size / 4


@pytest.mark.parametrize("index", [LINE - 1, LINE[1:]])
def test_a_bad_index_never_reaches_compiled_code(index):
    with pytest.raises(ValueError, match="negative|reshape"):
        Model(replace(Response.of(Y, WEIGHTS, False), factors=[index]), [])
