import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import needs_r, population, run_r
from threadpoolctl import threadpool_limits

import krmmpy as kp
from krmmpy.runtime import memory
from krmmpy.solvers import lasso_fold

pytest.importorskip("glmnet")

CV_GLMNET = """
fit <- glmnet::cv.glmnet(X, y, weights = w, foldid = folds + 1, penalty.factor = penalised)
list(lambda = fit$lambda, mse = fit$cvm, se = fit$cvsd, min = fit$lambda.min,
     one_se = fit$lambda.1se, fitted = predict(fit, X, s = "lambda.min"),
     simple = predict(fit, X, s = "lambda.1se"), coef = as.vector(coef(fit, s = "lambda.min")))
"""


def sparse_trait(n=90, p=200, seed=0, missing=0.0):
    X, y = population(n, p, seed, missing)
    return X, y + X.iloc[:, :3].fillna(1) @ [1.0, -1.0, 0.7]


@needs_r
@pytest.mark.parametrize(
    ("n", "p", "missing", "extras"),
    [(90, 600, 0, False), (420, 60, 0, False), (90, 200, 0.05, True)],
)
def test_matches_cv_glmnet_on_the_same_folds(n, p, missing, extras):
    X, y = sparse_trait(n, p, missing=missing)
    rng, folds = np.random.default_rng(1), np.arange(n) % 7
    fixed = rng.standard_normal((n, 2 * extras))
    weights, y = rng.uniform(1, 1 + 3 * extras, n), y + fixed.sum(axis=1)
    columns = np.hstack([X.fillna(X.mean()), fixed])
    penalised = np.arange(columns.shape[1]) < p
    r = run_r(CV_GLMNET, X=columns, y=y, w=weights, folds=folds, penalised=penalised)
    fixed = fixed if extras else None

    for whole_path in (False, True):
        model = kp.Lasso(folds=folds, whole_path=whole_path)
        curve = model.fit(X, y, fixed=fixed, sample_weight=weights).cv_results_
        assert len(curve) == len(r["mse"]) if whole_path else len(curve) < 100
        for name in curve:
            np.testing.assert_allclose(curve[name], r[name][: len(curve)], rtol=1e-3)
        chosen = [model.lambda_min_, model.lambda_1se_]
        np.testing.assert_allclose(chosen, [r["min"], r["one_se"]], rtol=1e-3)
        np.testing.assert_allclose(model.marker_effects_, r["coef"][1 : p + 1], atol=1e-3)
        np.testing.assert_allclose(model.predict(X, fixed=fixed), r["fitted"], atol=1e-3)
    model = kp.Lasso(folds=folds, penalty="1se").fit(X, y, fixed=fixed, sample_weight=weights)
    np.testing.assert_allclose(model.predict(X, fixed=fixed), r["simple"], atol=1e-3)


@pytest.mark.parametrize("form", ["calls", "dosages"])
def test_the_fit_meets_the_optimality_conditions_of_all_markers(form):
    X, y = sparse_trait(missing=0.05)
    X = X * 0.9 if form == "dosages" else X
    model = kp.Lasso().fit(X, y)
    Z = X.fillna(X.mean())
    gradient = ((Z - Z.mean()) / Z.std(ddof=0)).T @ (y - model.predict(X)) / len(y)
    effects, pressure = model.marker_effects_, gradient / model.lambda_min_
    assert effects.index.equals(X.columns) and 3 <= (effects != 0).sum() < 60
    assert pressure.abs().max() < 1.01
    np.testing.assert_allclose(pressure[effects != 0], np.sign(effects[effects != 0]), atol=0.01)


@given(st.integers(0, 1000), st.sampled_from([0.05, 0.5, 0.95]))
def test_stopping_early_keeps_the_best_penalty(seed, h2):
    X, y = population(60, 120, seed, h2=h2)
    quick, whole = (kp.Lasso(folds=5, whole_path=w).fit(X, y) for w in (False, True))
    assert quick.lambda_min_ == pytest.approx(whole.lambda_min_)
    np.testing.assert_allclose(quick.predict(X), whole.predict(X), atol=1e-3)


def test_markers_that_the_survey_missed_are_brought_back(monkeypatch):
    X, y = sparse_trait()
    whole = kp.Lasso(whole_path=True).fit(X, y)
    monkeypatch.setattr(lasso_fold, "_NEARLY", 0.9999)
    np.testing.assert_allclose(kp.Lasso().fit(X, y).predict(X), whole.predict(X), atol=1e-3)


def test_a_rare_allele_beside_imputed_calls_does_not_blow_up_the_error():
    X, y = population(60, 80)
    rare = np.eye(60) * 2
    rare[np.random.default_rng(0).random(rare.shape) < 0.1] = np.nan
    curve = kp.Lasso(whole_path=True).fit(np.hstack([X, rare]), y.to_numpy()).cv_results_
    assert curve["mse"].max() < 3 * y.var()


@pytest.mark.parametrize("labelled", [True, False])
def test_repeated_records_do_not_leak_between_folds(labelled):
    X, _ = population(60, 200)
    noise = pd.Series(np.random.default_rng(0).standard_normal(60), X.index)
    y = pd.concat([noise] * 3)
    model = kp.Lasso().fit(*((X, y) if labelled else (np.tile(X, (3, 1)), y.to_numpy())))
    assert model.cv_results_["mse"].min() > 0.8 * noise.var()


@pytest.mark.parametrize(("factor", "shift"), [(1e-8, 0), (1e8, 0), (3, 1e5)])
def test_the_traits_units_do_not_matter(factor, shift):
    X, y = sparse_trait()
    scaled = kp.Lasso().fit(X, factor * y + shift).predict(X)
    np.testing.assert_allclose((scaled - shift) / factor, kp.Lasso().fit(X, y).predict(X))


def test_a_seed_repeats_on_any_threads_and_after_saving():
    X, y = sparse_trait()
    model = kp.Lasso(random_state=4).fit(X, y)
    with threadpool_limits(2):
        again = kp.Lasso(random_state=4).fit(X, y)
    pd.testing.assert_frame_equal(again.cv_results_, model.cv_results_)
    assert not kp.Lasso(random_state=5).fit(X, y).cv_results_.equals(model.cv_results_)
    kp.save(model, file := io.BytesIO())
    file.seek(0)
    assert kp.load(file).predict(X.iloc[[7], ::-1]) == pytest.approx(model.predict(X)[7])


def test_folds_with_a_constant_trait_or_constant_markers():
    X = np.array([[0, 0], [0, 0], [0, 0], [0, 0], [2, 1.0]])
    for y in ([1, 1, 1, 1, 2.0], [1, 2, 3, 4, 9.0], [1, 2, 3, 4, 2.5]):
        assert np.isfinite(kp.Lasso().fit(X, y).predict(X)).all()


def test_says_when_no_marker_is_kept():
    X, _ = population(60, 30)
    with pytest.warns(kp.Note, match="kept no marker"):
        model = kp.Lasso(penalty="1se").fit(X, np.random.default_rng(1).standard_normal(60))
    assert np.ptp(model.predict(X)) == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": 2}, "at least 3"),
        ({"folds": [1, 2, 3]}, "one label for each value"),
        ({"folds": np.arange(120) % 2}, "3 or more folds"),
        ({"folds": np.arange(120) % 7}, "splits a line's records"),
        ({"penalty": "best"}, "penalty must be one of"),
    ],
)
def test_bad_settings(settings, message):
    X, y = population()
    with pytest.raises(kp.InputError, match=message):
        kp.Lasso(**settings).fit(X, pd.concat([y, y]))


def test_refuses_what_cannot_fit_in_memory(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 10**7)
    X = np.random.default_rng(0).integers(3, size=(20, 50_000), dtype=np.int8)
    with pytest.raises(kp.InputError, match="Lasso on 20 records"):
        kp.Lasso().fit(X, np.arange(20.0))
