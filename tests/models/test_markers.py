import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import needs_r, population, run_r

import krmmpy as kp
from krmmpy.models import markers

GWAS = """
geno <- data.frame(name = seq_len(ncol(X)), chrom = 1, pos = seq_len(ncol(X)), t(X - 1))
ids <- names(geno)[-(1:3)]
K <- tcrossprod(scale(X, scale = FALSE)); dimnames(K) <- list(ids, ids)
pheno <- data.frame(ids, sex = factor(sex), y)
capture.output(found <- rrBLUP::GWAS(pheno, geno, fixed = "sex", K = K / mean(diag(K)),
                                     min.MAF = 0.001, P3D = TRUE, plot = FALSE))
list(score = found$y)
"""


def families(n=300, p=600, seed=1):
    data = kp.simulate("S1000", seed=seed, n_train=n, n_test=2, n_markers=p, n_sires=5, n_dams=20)
    return data.X_train.to_frame(), data.y_train


@needs_r
def test_p_values_are_rrblups():
    X, y = population(90, 150)
    sex = np.arange(90) % 2
    y = y + sex + X.iloc[:, 3]
    table = kp.marker_table(kp.GBLUP().fit(X, y, fixed=sex))
    r = run_r(GWAS, X=X.to_numpy(), y=y.to_numpy(), sex=sex)
    np.testing.assert_allclose(-np.log10(table["p_value"].fillna(1)), r["score"], atol=2e-3)


@pytest.mark.parametrize("effects", ["A", "AD"])
def test_each_test_is_generalised_least_squares_on_the_plots(effects):
    X, y = population(50, 40, missing=0.05)
    rng = np.random.default_rng(0)
    plots = pd.concat([y, y[:30]]) + rng.normal(0, 0.5, 80)
    model = kp.GBLUP(effects).fit(X, plots)
    table = kp.marker_table(model).dropna(subset="se")
    # With V the records' covariance, â = σ²·XᵀPy is linear in them, and PVP = P.
    M, Z = (X - X.mean()).fillna(0).to_numpy(), np.equal.outer(plots.index.to_numpy(), X.index)
    predictor, variances = model.predictor_, model.variance_components_
    G = np.tensordot(predictor.variances, list(predictor.basis.among().values()), 1)
    V = Z @ (G + variances["line"] * np.eye(50)) @ Z.T + variances["residual"] * np.eye(80)
    for row in table.itertuples():
        design = np.column_stack([np.ones(80), Z @ M[:, row.Index]])
        covariance = np.linalg.inv(design.T @ np.linalg.solve(V, design))
        slope = (covariance @ design.T @ np.linalg.solve(V, plots))[1]
        assert row.effect / row.se == pytest.approx(slope / np.sqrt(covariance[1, 1]), abs=1e-3)


def test_p_values_are_uniform_without_large_loci():
    tables = [kp.marker_table(kp.GBLUP().fit(*families(seed=seed))) for seed in range(4)]
    p = pd.concat(tables)["p_value"].dropna()
    assert stats.kstest(p, "uniform").statistic < 0.03 and 0.035 < (p < 0.05).mean() < 0.065


@pytest.mark.parametrize(
    ("solver", "tolerance"), [("markers", 1e-3), ("iterative", 0.1), ("exact", 0.15)]
)
def test_large_data_get_nearly_the_exact_errors(solver, tolerance, monkeypatch):
    X, y = families()
    exact = kp.marker_table(kp.GBLUP().fit(X, y))
    monkeypatch.setattr(markers, "EXACT_WORK", 0)
    monkeypatch.setattr(markers, "FEWEST_EXACT", 200)
    kp.save(kp.GBLUP(solver=solver).fit(X, y), file := io.BytesIO())
    table = kp.marker_table(kp.load(io.BytesIO(file.getvalue())))
    assert np.log(table["se"] / exact["se"]).abs().median() < tolerance
    best = exact["p_value"].idxmin()
    assert solver == "iterative" or table["se"][best] == pytest.approx(exact["se"][best], rel=1e-3)


def test_joint_and_trial_models_are_tested_too():
    X, y = families()
    rng = np.random.default_rng(0)
    both = pd.DataFrame({"a": y, "b": y + rng.standard_normal(len(y))})
    joint = kp.marker_table(kp.GBLUP().fit(X, both))
    assert joint["trait"].value_counts().to_dict() == {"a": 600, "b": 600}
    long = both.stack().reset_index(1, name="y")
    trial = kp.TrialModel().fit(X, long["y"], environment=long.iloc[:, 0])
    for table in joint, kp.marker_table(trial):
        assert ((table["effect"] / table["se"]) ** 2).mean() == pytest.approx(1, abs=0.15)


def test_the_table_describes_each_marker():
    X, y = population(40, 30, missing=0.1)
    places = pd.DataFrame({"marker": X.columns, "chrom": "1A", "cM": np.arange(30.0)})[::-1]
    model = kp.BayesianRegression(n_iter=60, random_state=0).fit(X, y)
    table = kp.marker_table(model, places).set_index("marker")
    np.testing.assert_allclose(table["frequency"], X.mean() / 2)
    np.testing.assert_allclose(table["inclusion_probability"], model.inclusion_probabilities_)
    assert table["cM"].tolist() == list(range(30)) and "p_value" not in table
