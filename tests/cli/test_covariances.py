"""--joint and --covariance, from fit to select."""

from pathlib import Path

import numpy as np
import pandas as pd

import krmmpy as kp

FILES = "--geno geno.csv --pheno pheno.csv"
JOINT = f"fit {FILES} --trait yield,height --factor year --joint --lower-for height --out out"


def test_a_joint_fit_is_saved_predicted_and_selected_from(krmmpy, trial):
    trial.pheno.loc[trial.pheno.index[:10], "height"] = np.nan
    trial.pheno.to_csv("pheno.csv")
    printed = krmmpy(JOINT).out
    traits, year = trial.pheno[["yield", "height"]], trial.pheno[["year"]].astype(str)
    model = kp.GBLUP().fit(trial.X, traits, fixed=year, lower_is_better=["height"])
    written, expected = pd.read_csv("out/predictions.csv"), model.rank(trial.X)
    pd.testing.assert_frame_equal(written, expected, check_dtype=False, rtol=1e-4, atol=1e-5)
    correlation = model.genetic_correlations_.iloc[0, 1]
    assert f"yield and height: {correlation:.2f}" in printed
    assert printed.count("predictive ability") == 2
    assert np.isclose(pd.read_csv("out/correlations.csv")["genetic_correlation"][1], correlation)
    assert "The traits together" in Path("out/report.html").read_text(encoding="utf-8")

    krmmpy("predict out --geno geno.csv --out new.csv")
    pd.testing.assert_frame_equal(pd.read_csv("new.csv"), written)
    assert "mean reliability" in krmmpy("select out --top 5 --out best.csv").out
    chosen = kp.select(expected, top=5)
    assert chosen.gains["direction"].tolist() == ["higher", "lower"]
    pd.testing.assert_frame_equal(pd.read_csv("best.csv"), chosen.table, rtol=1e-3, atol=1e-4)

    krmmpy(f"{JOINT} --folds 0 --model rkhs")
    assert "--replace" in krmmpy(f"fit {FILES} --trait yield --out out", status=2).err


def test_compare_sets_a_joint_model_beside_single_ones(krmmpy, trial):
    options = "--trait yield,height --factor year --model gblup,joint --folds 3"
    krmmpy(f"compare {FILES} {options} --recorded height --out out")
    summary = pd.read_csv("out/summary.csv").set_index("model")
    assert set(summary["trait"]) == {"yield"}
    assert summary.loc["joint", "ability"] > summary.loc["gblup", "ability"]


def test_rkhs_takes_environments_and_a_covariance(krmmpy, trial):
    line = f"fit {FILES} --trait yield --folds 0 --out out --covariance unstructured"
    assert "--environment or --joint" in krmmpy(line, status=2).err
    assert "unstructured" in krmmpy(f"{line} --model rkhs --environment year").out
    assert kp.load("out/model.krmm").kernel == "gaussian"
    assert {"stability", "prediction[2022]"} <= set(pd.read_csv("out/predictions.csv"))
    assert "Which environments are alike?" in Path("out/report.html").read_text(encoding="utf-8")


def test_a_bayesian_model_is_fitted_jointly(krmmpy, trial):
    printed = krmmpy(f"{JOINT} --model bayesc --set n_iter=300 --folds 2 --seed 1").out
    assert "Joint BayesianRegression (BayesC) on" in Path("out/report.html").read_text("utf-8")
    assert printed.count("predictive ability") == 2 and "yield and height:" in printed
    assert kp.load("out/model.krmm").inclusion_probabilities_.shape[1] == 2
