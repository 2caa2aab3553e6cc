import pickle
from itertools import product
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import textbook
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import needs_r, population, run_r

import krmmpy as kp
from krmmpy.kernels import pairs
from krmmpy.kernels.basis import MarkerBasis


@parametrize_with_checks([kp.GBLUP(), kp.RKHS()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pipelines_and_searches():
    X, y = population(100)
    pipeline = make_pipeline(StandardScaler(), kp.RKHS())
    search = GridSearchCV(pipeline, {"rkhs__rate_decay": [0.3, 500]}, cv=3).fit(X, y)
    assert search.best_params_ == {"rkhs__rate_decay": 0.3}
    by_frame = cross_val_score(kp.GBLUP(), X, y, cv=3)
    np.testing.assert_allclose(
        cross_val_score(kp.GBLUP(), kp.Genotypes.from_frame(X), y, cv=3), by_frame
    )
    K = np.cov(X.to_numpy())
    assert np.isfinite(cross_val_score(kp.GBLUP(kernel="precomputed"), K, y.to_numpy(), cv=3)).all()


def trial(seed=0, n=70, tested=55, missing=0.03, repeats=60):
    """Unbalanced, weighted records of some of the lines, at three sites."""
    rng = np.random.default_rng(seed)
    X, g = population(n, 90, seed, missing, h2=0.6)
    line = np.concatenate([np.arange(tested), rng.integers(tested, size=repeats)])
    fixed = pd.DataFrame(
        {"site": rng.choice(list("abc"), len(line)), "age": rng.normal(30, 3, len(line))},
        X.index[line],
    )
    weights = rng.uniform(0.3, 3, len(line))
    y = g.iloc[line] + 2 * (fixed.site == "b") + fixed.age / 5 + rng.normal(0, weights**-0.5)
    design = np.column_stack([np.ones(len(y)), fixed.site == "b", fixed.site == "c", fixed.age])
    M = (X - X.iloc[:tested].mean()).fillna(0).to_numpy() * (X.iloc[:tested].std() > 0).to_numpy()
    return X, y, fixed, weights, design, np.eye(n)[line], M


def centre(K, tested):
    J = np.eye(len(K)) - (np.arange(len(K)) < tested) / tested
    return J @ K @ J.T


@pytest.mark.parametrize(
    ("name", "repeats"),
    [("markers", 0), *product(["exact", "rkhs", "supplied", "two"], [0, 60])],
)
def test_fit_matches_the_textbook(name, repeats):
    X, y, fixed, weights, design, Z, M = trial(missing=0, repeats=repeats)
    linear, gaussian = M @ M.T, centre(np.exp(-2 / 90 * cdist(M, M) ** 2), 55)
    frames = [pd.DataFrame(K, X.index, X.index) for K in (linear, gaussian)]
    model, data, kernels = {
        "exact": (kp.GBLUP(), X, [linear]),
        "markers": (kp.GBLUP(solver="markers"), X, [linear]),
        "rkhs": (kp.RKHS(rate_decay=2), X, [gaussian]),
        "supplied": (kp.RKHS("precomputed"), frames[1].iloc[:, ::-1], [gaussian]),
        "two": (
            kp.GBLUP(kernel="precomputed"),
            [frames[0], frames[1].iloc[::-1]],
            [linear, gaussian],
        ),
    }[name]
    model.fit(data, y, fixed=fixed, sample_weight=weights)
    others = [Z @ Z.T] * bool(repeats) + [np.diag(1 / weights)]
    covariances, count = np.array([*(Z @ K @ Z.T for K in kernels), *others]), len(kernels)
    variances = textbook.reml(covariances, design, y.to_numpy())
    spreads = [K.diagonal()[:55].mean() for K in kernels]
    np.testing.assert_allclose(
        model.variance_components_, variances * (spreads + [1] * len(others)), atol=2e-5
    )
    genetic = np.tensordot(variances[:count], kernels, 1)
    beta, values, pev = textbook.blup(
        genetic, Z, np.tensordot(variances[count:], others, 1), design, y.to_numpy()
    )
    table = model.rank(data).set_index("id").loc[X.index]
    np.testing.assert_allclose(model.fixed_effects_, beta, atol=1e-4)
    np.testing.assert_allclose(table.genetic_value, values, atol=2e-5)
    np.testing.assert_allclose(table.prediction, design.mean(axis=0) @ beta + values, atol=2e-5)
    np.testing.assert_allclose(table.se, np.sqrt(pev), atol=2e-5)
    np.testing.assert_allclose(table.reliability, 1 - pev / genetic.diagonal(), atol=2e-5)
    signal, line = variances[:count] @ spreads, variances[count:-1].sum()
    assert model.h2_ == pytest.approx(
        signal / (signal + line + variances[-1] * np.mean(1 / weights)), 1e-4
    )


def test_standard_errors_are_the_curvature_of_the_likelihood():
    X, y, fixed, weights, design, Z, M = trial(1, n=130, tested=115, repeats=0)
    model = kp.GBLUP().fit(X, y, fixed=fixed, sample_weight=weights)
    covariances = np.array(
        [Z @ M @ M.T @ Z.T / (M[:115] ** 2).sum(axis=1).mean(), np.diag(1 / weights)]
    )
    top, steps = model.variance_components_.to_numpy(), 1e-3 * np.eye(2)

    def at(shift):
        return textbook.log_likelihood(top + shift, covariances, design, y.to_numpy())

    hessian = [[at(a + b) - at(a - b) - at(b - a) + at(-a - b) for a in steps] for b in steps]
    covariance = np.linalg.inv(-np.array(hessian) / 4e-6)
    np.testing.assert_allclose(
        model.variance_components_se_, np.sqrt(covariance.diagonal()), rtol=1e-3
    )
    gradient = model.h2_ * (1 - model.h2_) / top * [1, -1]
    assert model.h2_se_ == pytest.approx(np.sqrt(gradient @ covariance @ gradient), rel=1e-3)
    assert model.h2_interval_[0] < model.h2_ - model.h2_se_ < model.h2_interval_[1]


def test_a_factor_with_many_levels_matches_the_textbook():
    X, y = population(150, 80, h2=0.7)
    cage, M = np.arange(150) % 30, (X - X.mean()).to_numpy()
    model = kp.GBLUP().fit(X, y, fixed=pd.DataFrame({"cage": pd.Categorical(cage)}, X.index))
    covariances = np.array([M @ M.T / (M**2).sum(axis=1).mean(), np.eye(150)])
    expected = textbook.reml(covariances, np.eye(30)[cage], y.to_numpy())
    np.testing.assert_allclose(model.variance_components_, expected, rtol=1e-5)


def test_the_higher_of_two_modes_is_found():
    eigenvalues = np.repeat([1e4, 1.0, 1e-4], [4, 30, 30])
    vectors = np.linalg.qr(np.column_stack([np.ones(65), np.eye(65)[:, :64]]))[0][:, 1:]
    K, ones = vectors * eigenvalues @ vectors.T, np.ones((65, 1))
    for middle in (1.5, 2.5, 4.0):
        y = vectors @ np.repeat([8.0, middle, 1.0], [4, 30, 30])
        found = kp.RKHS("precomputed").fit(K, y).variance_components_ / [K.diagonal().mean(), 1]
        covariances = np.array([K, np.eye(65)])
        grid = [(g, e) for g in np.geomspace(1e-4, 50, 25) for e in np.geomspace(0.5, 9, 8)]
        best = max(textbook.log_likelihood(v, covariances, ones, y) for v in grid)
        assert textbook.log_likelihood(found.to_numpy(), covariances, ones, y) >= best


@needs_r
def test_gblup_matches_rrblup():
    X, y = population(150, 300, missing=0.03)
    code = """M <- apply(X, 2, function(x) ifelse(is.na(x), 0, x - mean(x, na.rm = TRUE)))
      fit <- rrBLUP::mixed.solve(y, K = tcrossprod(M), SE = TRUE)
      list(Ve = fit$Ve, u = fit$u, se = fit$u.SE, b = rrBLUP::mixed.solve(y, Z = M)$u)"""
    expected, model = run_r(code, X=X, y=y), kp.GBLUP().fit(X, y)
    predicted, se = model.predict(X, return_std=True)
    assert model.variance_components_["residual"] == pytest.approx(expected["Ve"], rel=1e-5)
    np.testing.assert_allclose(predicted - y.mean(), expected["u"], atol=1e-5)
    # A line that lacks more calls than most also lacks that share of the genetic variance.
    called = X.loc[:, X.std() > 0].notna().mean(axis=1)
    unknown = (1 - called / called.mean()).clip(0) * model.variance_components_["additive"]
    np.testing.assert_allclose(se, np.sqrt(expected["se"] ** 2 + unknown), atol=1e-5)
    np.testing.assert_allclose(model.marker_effects_, expected["b"], atol=1e-6)


def nonadditive(n=300):
    X, y = population(n, 60, seed=3)
    rng, M = np.random.default_rng(0), (X - X.mean()).to_numpy()
    pairs = np.einsum("ij,jk,ik->i", M, rng.normal(size=(60, 60)), M)
    return X, y + (X == 1) @ rng.normal(0, 0.2, 60) + 0.7 * pairs / pairs.std()


@needs_r
def test_three_kernels_match_gaston():
    X, y = nonadditive()
    code = """A <- tcrossprod(scale(X, scale = FALSE))
      D <- tcrossprod(apply(X, 2, function(x) residuals(lm(I(x == 1) ~ x))))
      K <- lapply(list(A, D, A * A), function(k) k / (mean(diag(k)) - mean(k)))
      fit <- gaston::lmm.aireml(y, K = K, verbose = FALSE, eps = 1e-9, max_iter = 200)
      list(variances = c(fit$tau, fit$sigma2), total = fit$BLUP_omega + fit$BLUP_beta,
           additive = fit$tau[1] * K[[1]] %*% fit$Py)"""
    expected, model = run_r(code, X=X, y=y), kp.GBLUP("ADAA").fit(X, y)
    table = model.rank(X).set_index("id").loc[X.index]
    np.testing.assert_allclose(model.variance_components_, expected["variances"], rtol=1e-4)
    np.testing.assert_allclose(table.prediction, expected["total"], atol=1e-4)
    np.testing.assert_allclose(table.breeding_value, expected["additive"], atol=1e-4)


def test_parts_add_up_and_marker_effects_give_breeding_values():
    X, y = nonadditive(120)
    model = kp.GBLUP("ADAA").fit(X, y)
    table = model.rank(X).set_index("id").loc[X.index]
    parts = table.breeding_value + table.dominance_value + table.epistatic_value
    np.testing.assert_allclose(parts, table.genetic_value, atol=1e-12)
    np.testing.assert_allclose(
        (X - X.mean()) @ model.marker_effects_, table.breeding_value, atol=1e-12
    )


def test_a_fit_without_noise_does_not_depend_on_the_order_of_the_markers():
    X, y = population(150, 300, seed=3, h2=1)
    fits = [(kp.GBLUP("ADAA").fit(M, y[:120]), M) for M in (X, X.iloc[:, ::-1])]
    assert fits[0][0].variance_components_["residual"] == 0
    ours, theirs = (model.predictions(M) for model, M in fits)
    pd.testing.assert_frame_equal(ours, theirs, rtol=0, atol=1e-6)


@pytest.mark.parametrize("top", [1, 2])
def test_inbred_lines_have_no_dominance(top):
    X, y = population(80)
    X = top * (X > 0)
    with pytest.warns(kp.Note, match="dominance is 0"):
        model = kp.GBLUP("AD").fit(X, y)
    assert model.variance_components_["dominance"] == 0
    np.testing.assert_allclose(model.predict(X), kp.GBLUP().fit(X, y).predict(X))
    assert "breeding_value" in model.rank(X)
    assert np.isfinite(kp.GBLUP("ADAA").fit(X, y).rank(X).se).all()


@given(st.integers(0, 50))
def test_several_kernels_reach_the_optimum_even_on_the_boundary(seed):
    X, y = population(40, 50, seed)
    noise = np.random.default_rng(seed).normal(size=(40, 10))
    kernels = [np.cov(X.to_numpy()), noise @ noise.T / 10, np.cov(X.to_numpy())]
    model = kp.GBLUP(kernel="precomputed").fit(kernels, y.to_numpy())
    covariances, ones = np.array([*kernels, np.eye(40)]), np.ones((40, 1))
    found = model.variance_components_ / [*(K.diagonal().mean() - K.mean() for K in kernels), 1]
    assert (found >= 0).all()
    best = textbook.reml(covariances, ones, y.to_numpy())
    ours, theirs = (
        textbook.log_likelihood(v, covariances, ones, y.to_numpy()) for v in (found + 1e-10, best)
    )
    assert ours > theirs - 1e-5


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian", "anova"])
def test_the_automatic_rate_and_variances_maximise_the_penalised_likelihood(kernel):
    X, y = nonadditive(150)
    model, M = kp.RKHS(kernel).fit(X, y), X.to_numpy()

    def best_fit(rate):
        s = rate / 60
        K = {
            "gaussian": lambda: np.exp(-s * cdist(M, M) ** 2),
            "laplacian": lambda: np.exp(-s * cdist(M, M)),
            "anova": lambda: np.exp(-s * (M[:, None] - M) ** 2).mean(axis=2) ** 3,
        }[kernel]()
        arguments = np.array([K / (1 - K.mean()), np.eye(150)]), np.ones((150, 1)), y.to_numpy()

        def loss(logs):
            variances = np.exp(logs)
            residual_share = variances[1] / variances.sum()
            return -textbook.log_likelihood(variances, *arguments) - np.log(residual_share)

        return minimize(loss, np.zeros(2))

    fit = best_fit(model.rate_decay_)
    np.testing.assert_allclose(model.variance_components_, np.exp(fit.x), rtol=1e-3)
    assert fit.fun < min(best_fit(model.rate_decay_ * f).fun for f in (0.25, 0.7, 1.4, 4)) + 0.02


@pytest.mark.parametrize("solver", ["exact", "nystrom"])
def test_the_automatic_rate_leaves_a_residual_where_plain_reml_leaves_none(solver):
    on_the_boundary = 0
    for seed in range(8):
        X, y = population(60, 300, seed, h2=0.9)
        model = kp.RKHS(solver=solver).fit(X, y)
        assert model.h2_ < 0.97 and (model.rank(X).se > 0.1 * y.std()).all()
        on_the_boundary += kp.RKHS(rate_decay=model.rate_decay_).fit(X, y).h2_ == 1
    assert on_the_boundary >= 2


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian", "polynomial", "anova"])
def test_rkhs_is_krmms_model(kernel):
    X, y = population(70, missing=0.05)
    fit = kp.Kernel_Ridge_MM(y[:60], None, None, X[:60], kernel=kernel, rate_decay_kernel=3)
    predicted, se = kp.RKHS(kernel, rate_decay=3).fit(X, y[:60]).predict(X, return_std=True)
    np.testing.assert_allclose(predicted, kp.Predict_kernel_Ridge_MM(fit, X), atol=1e-6)
    assert (se < 2 * y.std()).all()


def test_leave_one_out_matches_deleting_each_line():
    X, y = population(50)
    model, M = kp.GBLUP().fit(X, y), (X - X.mean()).to_numpy()
    genetic, residual = model.variance_components_
    G, expected = genetic * M @ M.T / (M**2).sum(axis=1).mean(), []
    for rest in ~np.eye(50, dtype=bool):
        V = G[rest][:, rest] + residual * np.eye(49)
        expected += list(y.mean() + G[~rest][:, rest] @ np.linalg.solve(V, y[rest] - y.mean()))
    np.testing.assert_allclose(model.leave_one_out(), np.column_stack([y, expected]))


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (np.kron(np.eye(3), [[1, 2], [2, 1]]), "smallest eigenvalue is -1"),
        (np.eye(6) + np.eye(6, k=1), "not symmetric.*smallest eigenvalue"),
        (np.where(np.eye(6, k=2), np.nan, np.eye(6)), "NaN or infinity, first in row 1, column 3"),
        (np.ones((6, 4)), "must be square"),
        (np.ones((6, 6)), "same for every pair"),
        ([np.eye(6), np.eye(5)], "differ in shape"),
    ],
)
def test_bad_kernels_are_refused(kernel, message):
    with pytest.raises(kp.InputError, match=message):
        kp.GBLUP(kernel="precomputed").fit(kernel, np.arange(6.0))


def test_a_kernel_rounded_in_a_text_file_fits():
    X, y = population(100, 40)
    K, y = np.cov(X.to_numpy()), y.to_numpy()
    rounded, exact = (kp.GBLUP(kernel="precomputed").fit(k, y).rank(k) for k in (K.round(4), K))
    np.testing.assert_allclose(rounded.prediction, exact.prediction, atol=0.01)


@pytest.mark.parametrize("model", [kp.GBLUP(), kp.GBLUP("ADAA"), kp.RKHS()], ids=str)
@pytest.mark.parametrize("scale", [1, 0.9])
def test_training_lines_are_ranked_from_the_fit_as_new_lines_would_be(model, scale, monkeypatch):
    X, y, fixed, weights, *_ = trial()
    X *= scale
    model = clone(model).fit(X, y, fixed=fixed, sample_weight=weights)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.predictor_.kept_kernels is None
    with monkeypatch.context() as patch:
        patch.setattr(pairs, "inner_products", None)
        model.rank(X[:55])
    ranked = model.rank(X)
    np.testing.assert_allclose(ranked.prediction, np.sort(model.predict(X))[::-1], atol=1e-10)
    monkeypatch.setattr(MarkerBasis, "positions", lambda _, lines: np.full(lines.shape[0], -1))
    pd.testing.assert_frame_equal(ranked, copy.rank(X), atol=1e-9, rtol=0)


def test_a_line_with_a_training_lines_codes_but_another_origin_is_new():
    X, y = population(40, 12)
    X -= 1
    X.iloc[0] = np.resize([-1, 0], 12)
    model, candidate = kp.RKHS(rate_decay=1).fit(X, y), X[:1] + 1
    assert model.rank(candidate).prediction[0] == pytest.approx(model.predict(candidate)[0])


def test_epistasis_shares_the_additive_products(monkeypatch):
    counted = Mock(wraps=pairs.inner_products)
    monkeypatch.setattr(pairs, "inner_products", counted)
    kp.GBLUP("ADAA").fit(*nonadditive(60))
    assert counted.call_count == 2  # additive, and dominance
