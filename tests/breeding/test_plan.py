import itertools
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import krmmpy as kp
from krmmpy.breeding import contributions, matings
from krmmpy.breeding.plan import Limits, plan_among


def candidates(n, seed=0):
    """Values and coancestries of families whose best members are related."""
    rng = np.random.default_rng(seed)
    genes = rng.standard_normal((5, 80))[rng.integers(5, size=n)] + rng.standard_normal((n, 80))
    values = pd.Series(genes[:, :20].sum(axis=1), [f"L{i}" for i in range(n)])
    return values, genes @ genes.T / 320


def sexes(values):
    return pd.Series(np.where(np.arange(len(values)) % 3, "F", "M"), values.index)


@pytest.mark.parametrize("sexed", [False, True])
@pytest.mark.parametrize("newcomers", [2, 100])
def test_contributions_are_a_general_solvers_optimum(sexed, newcomers, monkeypatch):
    monkeypatch.setattr(contributions, "NEWCOMERS", newcomers)
    values, related = candidates(40)
    sex = sexes(values) if sexed else None
    plan = plan_among(values, 1, related, Limits(20, coancestry=0.11, sex=sex, max_use=6))
    groups = np.array([sex == "M", sex == "F"]) if sexed else np.ones((1, 40))
    constraints = [
        {"type": "eq", "fun": lambda c: groups @ c - 1 / len(groups)},
        {"type": "ineq", "fun": lambda c: 100 * (0.11 - c @ related @ c)},
    ]
    best = minimize(
        lambda c: -values @ c,
        np.full(40, 1 / 40),
        method="SLSQP",
        bounds=[(0, 6 / 40)] * 40,
        constraints=constraints,
        options={"ftol": 1e-12, "maxiter": 500},
    )
    ours = plan.contributions.set_index("id")["contribution"][values.index]
    assert best.x @ related @ best.x == pytest.approx(0.11)
    np.testing.assert_allclose(ours, best.x, atol=1e-4)
    assert plan.summary.loc["optimum", "mean"] == pytest.approx(-best.fun, abs=1e-4)


@settings(max_examples=15)
@given(st.integers(0, 999), st.booleans(), st.integers(1, 12), st.sampled_from([None, 2, 5]))
def test_a_plan_keeps_to_every_limit(seed, sexed, count, cap):
    values, related = candidates(24, seed)
    sex = sexes(values) if sexed else None
    plan = plan_among(values, 1, related, Limits(count, sex=sex, max_use=cap))
    one, other = plan.matings["parent1"], plan.matings["parent2"]
    uses = pd.concat([one, other]).value_counts().reindex(values.index, fill_value=0)
    assert len(one) == count and (one != other).all() and uses.max() <= (cap or count)
    assert uses.equals(plan.contributions.set_index("id")["matings"][values.index])
    assert not sexed or (set(sex[one]), set(sex[other])) == ({"M"}, {"F"})
    summary = plan.summary
    assert summary.loc["plan", "coancestry"] == pytest.approx(uses @ related @ uses / 4 / count**2)
    assert summary.loc["plan", "rate"] <= plan.limit + 1e-9
    assert summary.loc["plan", "gain"] <= summary.loc["optimum", "gain"] + 1e-4


@pytest.mark.parametrize("most_pairs", [0, 1000])
def test_mates_are_the_least_related_that_can_be(most_pairs, monkeypatch):
    monkeypatch.setattr(matings, "_MOST_PAIRS", most_pairs)
    values, related = candidates(12)
    groups = np.arange(12) // 6
    places = matings.Places(values.to_numpy(), related, groups, np.ones(12, int), 12)
    costs = (related - related[:6, 6:].min()) ** 2
    best = min(costs[range(6), dams].sum() for dams in itertools.permutations(range(6, 12)))
    assert costs[*places.paired(np.ones(12, int))].sum() <= 1.01 * best


def test_a_limit_that_cannot_be_met_gives_the_nearest_that_can():
    values, related = candidates(60)
    with pytest.raises(kp.InputError, match="nearest that they can") as refusal:
        plan_among(values, 1, related, Limits(2, rate=0.001))
    rate = float(re.search(r"a rate of (\S+),", str(refusal.value))[1])
    assert plan_among(values, 1, related, Limits(2, rate=rate)).summary["rate"]["plan"] <= rate
    with pytest.raises(kp.InputError, match="cannot keep"):
        plan_among(values, 1, related, Limits(2, rate=rate - 2e-4))


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (Limits(9, max_use=1, sex=sexes(candidates(12)[0])), "males allow at most 4 matings"),
        (Limits(9, max_use={"L0": 0.5}), "max_use"),
        (Limits(9, 0.01, 0.1), "one of rate and coancestry"),
        (Limits(9, 1), "below 1"),
        (Limits(5000), "At most 1,000"),
    ],
)
def test_bad_limits_are_named(limits, message):
    values, related = candidates(12)
    with pytest.raises(kp.InputError, match=message):
        plan_among(values, 1, related, limits)


def test_lower_values_are_chosen_where_they_are_better():
    values, related = candidates(30)
    higher, lower = (plan_among(s * values, s, related, Limits(6)) for s in (1, -1))
    pd.testing.assert_frame_equal(lower.matings.assign(mean=-lower.matings["mean"]), higher.matings)
    np.testing.assert_allclose(lower.frontier["gain"], -higher.frontier["gain"])


def test_a_pedigree_gives_the_coancestries():
    rng, ids = np.random.default_rng(0), [f"c{i}" for i in range(60)]
    herd = pd.DataFrame({"id": ids, "sire": np.arange(60) % 4 + 1, "dam": np.arange(60) % 12 + 10})
    y = pd.Series(rng.standard_normal(60) + herd["sire"].to_numpy(), ids)
    X = pd.DataFrame(rng.binomial(2, 0.5, (60, 30)), ids)
    halves, lines = kp.pedigree_matrix(herd) / 2, kp.Pedigree(herd)
    for plan in (
        kp.mating_plan(kp.GBLUP().fit(lines, y), lines, 8, candidates=ids),
        kp.mating_plan(kp.RKHS().fit(X, y), X, 8, pedigree=herd),
    ):
        expected = [halves.loc[row.parent1, row.parent2] for row in plan.matings.itertuples()]
        np.testing.assert_allclose(plan.matings["coancestry"], expected)
        assert plan.summary["coancestry"]["candidates"] == pytest.approx(
            halves.loc[ids, ids].mean(axis=None)
        )
