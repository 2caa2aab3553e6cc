import json

import numpy as np
import pandas as pd
import pytest
from bridge_support import has_krmm, needs_bridge, trial
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict
from support import DATA, population, run_r

import krmmpy as kp
from krmmpy.bridge import session

pytestmark = needs_bridge

MODELS = [
    kp.GBLUP(),
    kp.GBLUP("ADAA"),
    *(kp.RKHS(kernel) for kernel in ("gaussian", "laplacian", "polynomial", "anova")),
    kp.Lasso(folds=4),
    kp.SVR(sigma=0.005),
]


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_r_leaves_the_native_state_and_the_model_saves(model, tmp_path):
    X, y, options = trial()
    options |= {"sample_weight": None} if isinstance(model, kp.SVR) else {}
    native = clone(model).fit(X, y, **options)
    with session.recording() as calls:
        r = clone(model).set_params(engine="r").fit(X, y, **options)
        kp.save(r, tmp_path / "r.krmm")
        ranked = kp.load(tmp_path / "r.krmm").rank(X[2:])
    assert len(calls) == 1 and vars(r).keys() == vars(native).keys()
    pd.testing.assert_frame_equal(ranked, native.rank(X[2:]), atol=1e-4, rtol=0)
    pd.testing.assert_series_equal(r.fixed_effects_, native.fixed_effects_, atol=1e-4)


@pytest.mark.parametrize("count", [1, 2])
def test_supplied_kernels_in_any_units(count):
    X, y = population()
    kernels = [(Z := X.iloc[:, k::count] - 1) @ Z.T * 1e6 for k in range(count)]
    y = y[:50] * 1e-5 + 1
    native, r = (kp.GBLUP(kernel="precomputed", engine=e).fit(kernels, y) for e in ("native", "r"))
    np.testing.assert_allclose(r.predict(kernels), native.predict(kernels), rtol=0, atol=1e-9)
    np.testing.assert_allclose(r.variance_components_, native.variance_components_, rtol=1e-3)
    if count > 1:  # both from the average information; with one kernel, the native ones are not
        np.testing.assert_allclose(r.variance_components_se_, native.variance_components_se_, 1e-3)


def test_copied_records_and_boundaries_are_treated_as_natively():
    X, y = population()
    noise = pd.Series(np.random.default_rng(3).standard_normal(len(y)), y.index)
    for trait in (pd.concat([y, y[:20]]), noise, X.sum(axis=1)):
        native, r = (kp.GBLUP(engine=engine).fit(X, trait) for engine in ("native", "r"))
        assert r.h2_ == pytest.approx(native.h2_, abs=1e-5)
        np.testing.assert_allclose(r.predict(X), native.predict(X), atol=1e-4)


def test_a_delegated_model_cross_validates_in_parallel():
    X, y = map(np.asarray, population())
    in_r = cross_val_predict(kp.GBLUP(engine="r"), X, y, cv=3, n_jobs=2)
    np.testing.assert_allclose(in_r, cross_val_predict(kp.GBLUP(), X, y, cv=3), atol=1e-5)


def test_what_r_cannot_do_is_refused():
    X, y = population()
    with pytest.raises(kp.InputError, match="takes no weights"):
        kp.SVR(engine="r").fit(X, y, sample_weight=np.arange(1, 61))
    with pytest.raises(kp.InputError, match="Leave solver alone"):
        kp.GBLUP(solver="iterative", engine="r").fit(X, y)
    with pytest.raises(kp.InputError, match="engine must be one of 'native', 'r'"):
        kp.GBLUP(engine="julia").fit(X, y)
    with pytest.raises(kp.InputError, match="R, on 400,000 records, needs about"):
        kp.GBLUP(engine="r").fit(X, pd.Series(np.arange(4e5) % 7, np.resize(y.index, 400_000)))


def test_a_bayesian_model_from_r_repeats_and_saves(tmp_path):
    X, y, options = trial()
    model = kp.BayesianRegression(effects="AD", n_iter=300, random_state=1, engine="r")
    kp.save(clone(model).fit(X, y, **options), tmp_path / "r.krmm")
    model.fit(X, y, **options)
    pd.testing.assert_frame_equal(kp.load(tmp_path / "r.krmm").rank(X), model.rank(X))
    assert model.fixed_effects_["age"] == pytest.approx(1, abs=0.3)
    native = clone(model).set_params(engine="native").fit(X, y, **options)
    assert vars(model).keys() == vars(native).keys()
    assert model.fixed_coefficients_[0] == pytest.approx(native.fixed_coefficients_[0], abs=0.1)


def test_bglr_returns_rs_own_draws_and_predicts(tmp_path):
    X, y = population(40, 30)
    K, w = X @ X.T / 30, np.linspace(1, 2, 40)
    ETA = {"../m": {"X": X, "model": "BayesC", "saveEffects": True}, "k": {"K": K, "model": "RKHS"}}
    fit = kp.BGLR(
        y[::-1], ETA=ETA, weights=w, nIter=700, verbose=False, seed=1, saveAt=tmp_path, engine="r"
    )
    r = run_r(
        """set.seed(seed); BGLR::BGLR(y, weights = w, nIter = 700, verbose = FALSE, ETA = list(
             list(X = X, model = "BayesC"), list(K = K, model = "RKHS")))[c("yHat", "varE")]""",
        **{"X": X[::-1], "K": K.iloc[::-1, ::-1], "y": y[::-1], "w": w},
        seed=np.random.default_rng(1).spawn(1)[0].integers(2**31),
    )
    np.testing.assert_allclose([*fit.yHat, fit.varE], [*r["yHat"], r["varE"]], rtol=1e-8)
    fit.ETA["../m"].b = fit.ETA["../m"].effects.mean(axis=(0, 1))
    np.testing.assert_allclose(fit.predict([X, K])[::-1], fit.yHat / w, rtol=1e-8)
    assert np.loadtxt(tmp_path / "varE.dat")[100:].mean() == pytest.approx(fit.varE, rel=1e-6)
    assert np.fromfile(tmp_path / "ETA_.._m_b.bin")[:2].tolist() == [40, 30]


def test_krmm_gives_its_own_numbers_or_says_that_it_is_not_installed():
    folder = DATA / "krmm-1.0"
    expected = json.loads((folder / "expected.json").read_text())
    M = pd.read_csv(folder / "markers.csv", index_col=0)
    phenotypes = pd.read_csv(folder / "phenotypes.csv", index_col=0)
    train = phenotypes["set"] == "train"
    given = phenotypes.y[train][::-1], None, None, M[train]
    if not has_krmm():
        with pytest.raises(kp.SetupError, match="KRMM is not installed. Run: .*install.packages"):
            kp.Kernel_Ridge_MM(*given, engine="r")
        return
    for case in ("gaussian", "gblup", "rrblup"):
        reference = expected["fits"][case]
        fit = kp.Kernel_Ridge_MM(*given, **reference["arguments"], engine="r")
        assert list(fit) == reference["fields"]
        found = fit | {"prediction": kp.Predict_kernel_Ridge_MM(fit, M[~train], engine="r")}
        for name, value in reference["krmm"].items():
            np.testing.assert_allclose(found[name], value, atol=1e-6)
    reference = expected["tune"]["mse"]
    grid = reference["rate_decay_grid"][:1]
    tuned = kp.Tune_kernel_Ridge_MM(
        given[0][::-1], None, None, M, rate_decay_grid=grid, nb_folds=3, engine="r"
    )
    np.testing.assert_allclose(tuned.expected_loss_grid, reference["expected_loss_grid"][:1], 1e-6)
    inverse = np.linalg.inv(np.corrcoef(M[train]) + 0.1 * np.eye(80))
    native, r = (kp.EM_REML_MM(inverse, given[0][::-1], engine=e) for e in ("native", "r"))
    np.testing.assert_allclose(r.U_hat, native.U_hat, atol=1e-4)
