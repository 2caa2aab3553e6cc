import io

import numpy as np
import pandas as pd
import pytest
from support import held_out, population

import krmmpy as kp
from krmmpy.models import ensemble
from krmmpy.models.catalog import make_model
from krmmpy.models.folds import assign_folds, out_of_fold

X, Y = population(60, 40, missing=0.02, h2=0.8)
QUICK = ("gblup", "gblup-ad", "rkhs")


def quick(**settings):
    return kp.Ensemble(QUICK, random_state=1, **settings)


def trial():
    """Two records of each line, under a site effect, with their weights."""
    rng = np.random.default_rng(0)
    y = pd.concat([Y, Y]) + rng.normal(0, 0.3, 120)
    fixed = pd.DataFrame({"site": rng.choice(["east", "west"], 120)}, y.index)
    return y, {"fixed": fixed, "sample_weight": pd.Series(rng.uniform(0.5, 2, 120), y.index)}


@pytest.fixture
def inner(monkeypatch):
    """The folds and out-of-fold predictions of each member that is cross-validated."""
    seen = []

    def recording(model, refits, records, folds):
        seen.append((folds, out_of_fold(model, refits, records, folds)))
        return seen[-1][1]

    monkeypatch.setattr(ensemble, "out_of_fold", recording)
    return seen


def test_it_is_the_weighted_average_of_its_members_fitted_alone():
    y, options = trial()
    model = quick().fit(X, y, **options)
    alone = [make_model(name).fit(X, y, **options) for name in QUICK]
    values, errors = np.stack([member.predict(X, return_std=True) for member in alone], axis=1)
    weights = model.weights_[list(QUICK)].to_numpy()
    assert weights.sum() == pytest.approx(1)
    predicted, se = model.predict(X, return_std=True)
    np.testing.assert_allclose(predicted, weights @ values)
    genetic = values - [member.fixed_coefficients_[:1] for member in alone]
    np.testing.assert_allclose(se**2, weights @ (errors**2 + genetic**2) - (weights @ genetic) ** 2)
    np.testing.assert_allclose(model.fixed_effects_, weights @ [m.fixed_effects_ for m in alone])
    pd.testing.assert_frame_equal(model.members_["rkhs"].rank(X), alone[2].rank(X))


def test_weight_goes_to_the_member_that_suits_the_trait():
    markers = population(300, 30)[0]
    rng = np.random.default_rng(0)
    y = (markers == 1) @ rng.normal(size=30) + rng.normal(size=300)
    model = kp.Ensemble(["gblup", "gblup-ad"], random_state=1).fit(markers, y)
    assert model.weights_["gblup-ad"] > 0.9
    assert model.abilities_["gblup-ad"] > model.abilities_["gblup"] + 0.1


def test_a_lines_own_fold_never_reaches_the_predictions_that_are_stacked(inner):
    y = Y
    model = kp.Ensemble(["rkhs", "bayesb"], random_state=1)
    model.fit(X, y)
    hidden = inner[0][0] == 0
    model.fit(X, y.mask(y.index.isin(X.index[hidden]), 5 * y[::-1].to_numpy()))
    for (_, before), (_, after) in zip(inner[:2], inner[2:], strict=True):
        np.testing.assert_array_equal(after[hidden], before[hidden])
        assert (after[~hidden] != before[~hidden]).all()


def test_held_out_values_reach_neither_weights_nor_predictions():
    (y, options), genotypes = trial(), kp.Genotypes.from_frame(X)
    folds = assign_folds(X.index, 3).loc[lambda fold: fold == 0]
    changed = y.mask(y.index.isin(folds.index), -100 * y)
    before, after = (
        held_out(quick(), genotypes, values, folds, sample_weight=options["sample_weight"])
        for values in (y, changed)
    )
    pd.testing.assert_series_equal(after, before, check_exact=True)


def test_a_row_for_each_record_keeps_a_line_in_one_fold(inner):
    y = trial()[0]
    by_row = quick().fit(X.loc[y.index].to_numpy(), y.to_numpy())
    assert len(inner[0][0]) == len(X)
    np.testing.assert_allclose(by_row.weights_, quick().fit(X, y).weights_, atol=1e-4)


def test_the_size_of_fixed_effects_and_the_order_of_lines_leave_the_weights_alone():
    y, options = trial()
    shifted = y + 50 * (options["fixed"]["site"] == "west")
    expected = quick().fit(X, y, **options).weights_
    np.testing.assert_allclose(
        quick().fit(X[::-1], shifted, **options).weights_, expected, atol=1e-4
    )


def test_a_level_that_one_line_alone_has_does_not_stop_the_folds():
    fixed = pd.DataFrame({"site": ["rare"] + ["usual"] * 59}, Y.index)
    assert quick().fit(X, Y, fixed=fixed).abilities_.min() > 0.3


def test_threads_do_not_change_the_result():
    one, two = (kp.Ensemble("gblup,bayesc", random_state=3, n_jobs=n).fit(X, Y) for n in (1, 2))
    np.testing.assert_array_equal(one.predict(X), two.predict(X))


def test_a_member_that_cannot_be_fitted_is_left_out():
    covariates = 10 * X - 7
    with pytest.warns(kp.Note, match="leaves out gblup-ad"):
        assert list(quick().fit(covariates, Y).weights_.index) == ["gblup", "rkhs"]
    with pytest.raises(kp.InputError, match="(?i)dominance"):
        kp.Ensemble(["gblup-ad"]).fit(covariates, Y)


def test_with_netsparse_the_weights_are_learnt_only_on_request(inner):
    model = kp.Ensemble(["gblup", "netsparse"], random_state=1).fit(X, Y)
    assert not inner and model.weights_["netsparse"] == pytest.approx(4 / 4.2)
    assert model.set_params(folds=2).fit(X, Y).abilities_.notna().all() and len(inner) == 2


def test_too_few_lines_for_folds_keep_the_prior_weights():
    with pytest.warns(kp.Note, match="prior weights"):
        model = quick().fit(X, Y[::15])
    np.testing.assert_allclose(model.weights_, 1 / 3)
    assert np.isfinite(model.predict(X)).all()


def test_a_member_without_standard_errors_leaves_the_ensemble_none():
    kp.save(kp.Ensemble(["gblup", "svr"]).fit(X, Y), file := io.BytesIO())
    assert kp.load(file).rank(X)["se"].isna().all()
    with pytest.raises(kp.InputError, match="no standard errors"):
        kp.load(file).predict(X, return_std=True)


@pytest.mark.parametrize(
    "settings",
    [{"members": []}, {"members": ["auto"]}, {"members": 3}, {"folds": 1}, {"n_jobs": 0.5}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(kp.InputError, match="must be"):
        kp.Ensemble(**settings).fit(X, Y)
