"""The command line on each coding of the genotypes, and on files that it must refuse."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import krmmpy as kp

FIT = "fit --geno geno.csv --pheno pheno.csv --trait yield --folds 0 --out out"
CODINGS = {
    "-1/0/1": lambda X: X - 1,
    "AA/AB/BB": lambda X: X.map({0: "AA", 1: "AB", 2: "BB"}.get),
    "letters": lambda X: X.map({0: "CC", 1: "TC", 2: "TT"}.get).T,
    "fractional dosages": lambda X: 0.9 * X,
    "allele counts": lambda X: 2 * X.T,
}


@pytest.mark.parametrize("coding", CODINGS)
def test_each_coding_is_stated_and_gives_the_same_predictions(krmmpy, trial, coding):
    CODINGS[coding](trial.X).to_csv("geno.csv")
    krmmpy(FIT)
    assert coding in Path("out/report.html").read_text("utf-8")
    table = pd.read_csv("out/predictions.csv", index_col="id").loc[trial.X.index]
    expected = kp.GBLUP().fit(trial.X, trial.pheno["yield"]).predict(trial.X)
    np.testing.assert_allclose(table["prediction"], expected, rtol=1e-5)


@pytest.mark.parametrize("model", ["--model auto", "--model lasso", "--environment site"])
@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        ("geno.csv", lambda X: X.fillna(-9), "--missing-call=-9"),
        ("geno.csv", lambda X: X.rename({"L001": "L000"}), "duplicate line IDs: 'L000'"),
        ("pheno.csv", lambda table: table.rename(str.lower), "not applied: 'l000' ~ 'L000'"),
        ("pheno.csv", lambda table: table[:3], "At least 4 lines"),
        ("pheno.csv", lambda table: table.assign(**{"yield": 1.5}), "constant"),
    ],
)
def test_bad_files_name_their_cause(krmmpy, trial, model, name, edit, cause):
    edit(pd.read_csv(name, index_col="id")).to_csv(name)
    assert cause in krmmpy(f"{FIT} {model}", status=2).err
