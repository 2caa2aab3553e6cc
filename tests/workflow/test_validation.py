import numpy as np
import pandas as pd
import pytest
from support import population

import krmmpy as kp
from krmmpy.data.joining import join_records
from krmmpy.models.catalog import make_model
from krmmpy.models.training import Training
from krmmpy.workflow import validation
from krmmpy.workflow.validation import Validation, validate


def validated(X, y, model=None, fixed=None, random=None, **options):
    model = model or kp.GBLUP()
    lines = model.lines_of(X)
    training = Training.of(lines, join_records(lines, {"y": y}, fixed=fixed, random=random))
    return validate(model.fit_training(training), lines, training, **options).get(model.trait_)


def test_fixed_effects_neither_earn_nor_cost_the_markers_credit():
    X, y = population(200, h2=0.9)
    site = pd.DataFrame({"site": (np.arange(200) // 50).astype(str)}, X.index)
    shift = 100 * site["site"].astype(int)
    noises = shift.to_numpy() + np.random.default_rng(1).standard_normal((20, 200))
    assert validated(X, shift).ability > 0.4  # families share a site
    results = [validated(X, pd.Series(noise, X.index), fixed=site) for noise in noises]
    assert abs(np.mean([result.ability for result in results])) < 0.08
    assert sum(result.interval[0] > 0 for result in results) <= 2
    plain = validated(X, y).ability
    assert validated(X, y + shift, fixed=site).ability == pytest.approx(plain, abs=0.03)


def test_many_lines_get_a_cheaper_method_unless_folds_are_given(monkeypatch):
    X, y = population(200, h2=0.9)
    monkeypatch.setattr(validation, "SMALL", 100)
    quick, full = validated(X, y), validated(X, y, folds=20)
    assert "leave-one-out" in quick.method and "20-fold" in full.method
    assert quick.ability == pytest.approx(full.ability, abs=0.05)
    held_out = validated(X, y, kp.SVR())
    assert held_out.method == "one held-out set of 40 lines" and len(held_out.lines) == 40


def test_too_few_lines_skip_validation_with_a_note():
    with pytest.warns(kp.Note, match="Validation was skipped"):
        assert validated(*population(4)) is None


def test_noise_has_a_predictive_ability_near_zero():
    X, y = population(150)
    noises = np.random.default_rng(0).standard_normal((30, 150))
    results = [validated(X, pd.Series(noise, y.index)) for noise in noises]
    assert abs(np.mean([result.ability for result in results])) < 0.04
    assert sum(result.disagreement(True) is not None for result in results) <= 3


@pytest.mark.parametrize("small", [3000, 100], ids=["folds", "leave-one-out"])
def test_a_random_factor_earns_the_markers_no_credit(small, monkeypatch):
    monkeypatch.setattr(validation, "SMALL", small)
    X, y = population(300)
    rng, pen = np.random.default_rng(0), np.arange(300) // 10  # two families a pen
    traits = [
        pd.Series(rng.normal(0, 2, 30)[pen] + rng.normal(size=300), y.index) for _ in range(8)
    ]
    assert np.mean([validated(X, trait).ability for trait in traits]) > 0.3
    assert abs(np.mean([validated(X, trait, random=pen).ability for trait in traits])) < 0.08


def test_the_slope_is_the_regression_and_says_when_gains_are_overstated():
    rng = np.random.default_rng(0)
    predicted, errors = rng.normal(size=(2, 2000))
    for slope, verdict in (0.5, "too high"), (1, None), (2, "too low"):
        observed = slope * predicted + errors
        result = Validation(
            "", pd.DataFrame({"observed": observed, "predicted": predicted, "fold": 0})
        )
        assert result.slope == pytest.approx(np.polyfit(predicted, observed, 1)[0])
        assert result.slope_interval[0] < slope < result.slope_interval[1]
        said = result.disagreement(True)
        assert said is None if verdict is None else f"reliabilities are {verdict}" in said


@pytest.mark.parametrize("small", [3000, 100])
def test_a_dam_effect_gives_no_false_alarm(small, monkeypatch):
    monkeypatch.setattr(validation, "SMALL", small)
    X, y = population(600, 1000, h2=0.5)
    dam = pd.Series(np.arange(600) // 5, X.index, name="dam")
    found = validated(X, y + np.random.default_rng(1).normal(0, 0.6, 120)[dam], random=dam)
    assert found.ability > 0.15 and found.disagreement(True) is None
    assert "leave-one-out" not in found.method


@pytest.mark.parametrize("name", ["bayesb", "netsparse", "auto"])
def test_samplers_validate_on_short_chains_that_never_see_their_fold(name):
    X, y = population(60, 40)
    model = make_model(name, 1)
    first = validated(X, y, model).lines
    tested = first.index[first["fold"] == 0]
    again = validated(X, y.mask(y.index.isin(tested), -y), model).lines
    before, after = (table.loc[tested, "predicted"] for table in (first, again))
    np.testing.assert_allclose(before - before.mean(), after - after.mean(), atol=1e-9)
    assert not np.allclose(first["predicted"].drop(tested), again["predicted"].drop(tested))


def test_fold_chains_follow_the_length_that_was_asked_for():
    def lengths(model):
        return [model.for_folds().get_params().get(n) for n in ("n_iter", "n_chains", "burn_in")]

    assert lengths(kp.BayesianRegression()) == [750, 2, None]
    assert lengths(kp.BayesianRegression(n_iter=40_000, burn_in=20_000)) == [10_000, 2, 5000]
    assert lengths(kp.BayesianRegression(n_iter=100, n_chains=1)) == [100, 1, None]
    assert lengths(kp.NetSparse()) == [150, 2, None]
    assert lengths(kp.NetSparse("published")) == [500, 2, None]
