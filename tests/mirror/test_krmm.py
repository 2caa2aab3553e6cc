import json

import numpy as np
import pandas as pd
import pytest
import textbook
from scipy.spatial.distance import cdist
from support import DATA, needs_r, population, run_r

import krmmpy as kp

FOLDER = DATA / "krmm-1.0"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
MARKERS = pd.read_csv(FOLDER / "markers.csv", index_col=0)
PHENOTYPES = pd.read_csv(FOLDER / "phenotypes.csv", index_col=0)
RECORDS = pd.read_csv(FOLDER / "records.csv")
TRAIN = (PHENOTYPES["set"] == "train").to_numpy()
M, TARGET, Y = MARKERS.to_numpy()[TRAIN], MARKERS.to_numpy()[~TRAIN], PHENOTYPES.y.to_numpy()[TRAIN]
LINE = MARKERS.index[TRAIN].get_indexer(RECORDS.id)
FIXED = np.column_stack([np.ones(len(TRAIN)), PHENOTYPES.sex, PHENOTYPES.age])


def arguments(case):
    """Y, X, Z and the covariates of the fit; the covariates and X of the prediction."""
    return {
        "fixed_effects": (
            PHENOTYPES.y_fixed.to_numpy()[TRAIN],
            FIXED[TRAIN],
            None,
            M,
            TARGET,
            FIXED[~TRAIN],
        ),
        "repeated_records": (RECORDS.y.to_numpy(), None, np.eye(80)[LINE], M, TARGET, None),
        "few_markers": (Y, None, None, M[:, :30], TARGET[:, :30], None),
        "duplicate_lines": (RECORDS.y.to_numpy(), None, None, M[LINE], TARGET, None),
        "small_units": (Y / 10000, None, None, M, TARGET, None),
    }.get(case, (Y, None, None, M, TARGET, None))


@pytest.mark.parametrize("case", EXPECTED["fits"])
def test_reference_fits(case):
    reference, given = EXPECTED["fits"][case], arguments(case)
    fit, exact = kp.Kernel_Ridge_MM(*given[:4], **reference["arguments"]), reference["exact"]
    assert list(fit) == reference["fields"]
    assert fit.Sigma2K_hat == pytest.approx(exact["Sigma2K_hat"], rel=1e-5, abs=0)
    residual = 0 if case == "laplacian" else exact["Sigma2E_hat"]
    assert fit["Sigma2E_hat"] == pytest.approx(residual, rel=1e-5, abs=0)
    np.testing.assert_allclose(fit.Beta_hat, exact["Beta_hat"], rtol=1e-5)
    predicted = kp.Predict_kernel_Ridge_MM(fit, *given[4:])
    np.testing.assert_allclose(predicted, exact["prediction"], rtol=0, atol=1e-5 * given[0].std())


@pytest.mark.parametrize("loss", ["mse", "cor"])
def test_reference_tuning(loss):
    reference = EXPECTED["tune"][loss]
    grid = reference["rate_decay_grid"]
    tuned = kp.Tune_kernel_Ridge_MM(Y, None, None, M, rate_decay_grid=grid, nb_folds=3, loss=loss)
    assert list(tuned) == reference["fields"]
    np.testing.assert_allclose(tuned.expected_loss_grid, reference["exact_loss_grid"], rtol=1e-4)
    assert tuned.optimal_h == tuned.tuned_model.rate_decay_kernel == reference["optimal_h"]


def test_alpha_is_krmms_where_krmm_is_right():
    fit = kp.Kernel_Ridge_MM(Y, Matrix_covariates_train=M, rate_decay_kernel=0.5)
    expected = EXPECTED["fits"]["gaussian"]["krmm"]["Vect_alpha"]
    np.testing.assert_allclose(fit.Vect_alpha, expected, atol=1e-5)


def test_the_boundary_is_announced():
    with pytest.warns(kp.Note, match="boundary: Sigma2E_hat is 0"):
        kp.Kernel_Ridge_MM(Y, None, None, M, kernel="Laplacian", rate_decay_kernel=5)


@pytest.mark.parametrize("method", ["GBLUP", "RR-BLUP", "RKHS"])
def test_a_lone_candidate_gets_its_batch_prediction(method):
    fit = kp.Kernel_Ridge_MM(Y, Matrix_covariates_train=M, method=method)
    batch = kp.Predict_kernel_Ridge_MM(fit, TARGET)
    for lone in (TARGET[3:4], TARGET[3]):
        assert kp.Predict_kernel_Ridge_MM(fit, lone) == pytest.approx(batch[3:4], rel=1e-12)


def test_a_fit_does_not_change_with_the_callers_matrix():
    markers = M.copy()
    fit = kp.Kernel_Ridge_MM(Y, Matrix_covariates_train=markers)
    before = kp.Predict_kernel_Ridge_MM(fit, TARGET)
    markers[:] = markers[::-1]
    np.testing.assert_array_equal(kp.Predict_kernel_Ridge_MM(fit, TARGET), before)


def test_marker_effects_give_the_predictions():
    fit = kp.Kernel_Ridge_MM(Y, Matrix_covariates_train=M, method="RR-BLUP")
    expected = fit.Beta_hat + (TARGET - M.mean(axis=0)) @ fit.Gamma_hat
    np.testing.assert_allclose(kp.Predict_kernel_Ridge_MM(fit, TARGET), expected)


def test_tuning_uses_x_and_z_and_keeps_a_lines_records_together():
    y, X, Z = RECORDS.y.to_numpy() + 3 * FIXED[LINE, 1], FIXED[LINE], np.eye(80)[LINE]
    losses = []
    for fold in np.array_split(np.arange(80), 3):
        out = np.isin(LINE, fold)
        fit = kp.Kernel_Ridge_MM(y[~out], X[~out], Z[~out], M, rate_decay_kernel=0.7)
        losses.append(np.mean((y[out] - kp.Predict_kernel_Ridge_MM(fit, M, X[out], Z[out])) ** 2))
    tuned = kp.Tune_kernel_Ridge_MM(y, X, Z, M, rate_decay_grid=[0.7], nb_folds=3)
    assert tuned.expected_loss_grid == pytest.approx([np.mean(losses)])


def test_any_z_matches_the_textbook():
    Z = (np.eye(80) + np.eye(80)[::-1][np.roll(np.arange(80), 7)])[:70] / 2
    y, K = Z @ Y + np.random.default_rng(0).normal(0, 0.5, 70), np.exp(-(cdist(M, M) ** 2) / 300)
    fit = kp.Kernel_Ridge_MM(y, None, Z, M, rate_decay_kernel=M.shape[1] / 300)
    expected = textbook.reml(np.array([Z @ K @ Z.T, np.eye(70)]), np.ones((70, 1)), y)
    np.testing.assert_allclose([fit.Sigma2K_hat, fit.Sigma2E_hat], expected, rtol=1e-5)


@pytest.mark.parametrize("units", [1, 1e-4])
def test_em_reaches_the_reml_solution_in_any_units(units):
    K = np.exp(-0.5 / M.shape[1] * cdist(M, M) ** 2)
    em = kp.EM_REML_MM(
        np.linalg.inv(K), Y * units, np.ones(80), np.eye(80), 2, 3, 1e-10, 10**5, "FALSE"
    )
    exact = kp.Kernel_Ridge_MM(Y * units, Matrix_covariates_train=M, rate_decay_kernel=0.5)
    assert list(em) == ["Beta_hat", "U_hat", "Sigma2E_hat", "Sigma2K_hat"]
    for field in ("Beta_hat", "Sigma2E_hat", "Sigma2K_hat"):
        np.testing.assert_allclose(em[field], exact[field], rtol=1e-5)
    np.testing.assert_allclose(em.U_hat, K @ exact.Vect_alpha, atol=1e-5 * units)


def test_em_says_when_it_stops_early():
    with pytest.warns(kp.Note, match="not converged after 3 steps"):
        kp.EM_REML_MM(np.linalg.inv(M @ M.T), Y, nb_iter=3)


def test_labelled_inputs_join_by_id():
    shuffled = PHENOTYPES.y[TRAIN].sample(frac=1, random_state=0)
    fit = kp.Kernel_Ridge_MM(shuffled, Matrix_covariates_train=MARKERS[TRAIN])
    plain = kp.Kernel_Ridge_MM(Y, Matrix_covariates_train=M)
    np.testing.assert_allclose(
        kp.Predict_kernel_Ridge_MM(fit, MARKERS[~TRAIN].iloc[:, ::-1]),
        kp.Predict_kernel_Ridge_MM(plain, TARGET),
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "BayesB"}, "method must be one of"),
        ({"rate_decay_kernel": -1}, "rate of decay must be a positive"),
        ({"Y_train": Y[1:]}, "80 rows and the trait has 79"),
        ({"Y_train": np.ones(80)}, "constant"),
        ({"X_train": np.ones(5)}, "X_train needs 80 rows"),
        ({"Matrix_covariates_train": None}, "fourth argument"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(kp.InputError, match=message):
        kp.Kernel_Ridge_MM(**{"Y_train": Y, "Matrix_covariates_train": M, **changes})


@needs_r
def test_kernels_match_kernlab():
    from krmmpy.data.dosages import store_dosages
    from krmmpy.kernels.coding import Coding
    from krmmpy.kernels.functions import Kernel
    from krmmpy.kernels.pairs import Pairs

    code = """library(kernlab); s <- 30 / ncol(M)
      kernels <- list(gaussian = rbfdot(s), laplacian = laplacedot(s),
                      polynomial = polydot(2, 0.1, 3), anova = anovadot(s, 2))
      lapply(kernels, function(k) kernelMatrix(k, M[1:9, ], M[10:20, ])@.Data)"""
    for markers in (M, M * 0.7):
        left, right = store_dosages(markers[:9]), store_dosages(markers[9:20])
        pairs = Pairs(Coding(left.summary.mean, np.ones(M.shape[1])), left, right)
        for kind, expected in run_r(code, M=markers).items():
            np.testing.assert_allclose(
                Kernel.nonlinear(kind, 30, 2, 0.1, 3)(pairs), expected, rtol=1e-10
            )


def test_a_vector_is_one_target():
    X, y = population()
    X = X.to_numpy()
    fit = kp.Kernel_Ridge_MM(y.to_numpy(), Matrix_covariates_train=X)
    assert kp.Predict_kernel_Ridge_MM(fit, X[0]) == kp.Predict_kernel_Ridge_MM(fit, X[:1])
    for wrong in (X[0, 1:], X[:2].ravel("F")):
        with pytest.raises(kp.InputError, match="features"):
            kp.Predict_kernel_Ridge_MM(fit, wrong)
