"""Each model, from a breeder's awkward files to a workbook of new candidates."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import population

from krmmpy.models.catalog import MODELS

IDS = ["007", "7", "1E5", "NA", "Müller 2", "=1+1", "<b>x</b>", 'a");stop("']


def write_hapmap(X, path, alleles):
    """Markers × lines, with G as the allele that X counts."""
    calls = X.T.map(lambda dosage: {0: "A", 1: "R", 2: "G"}.get(dosage, "N"))
    sites = {"alleles": alleles, "chrom": 1, "pos": range(1, X.shape[1] + 1), "strand": "+"}
    blank = ["assembly#", "center", "protLSID", "assayLSID", "panelLSID", "QCcode"]
    table = pd.DataFrame(sites | dict.fromkeys(blank, "NA"), calls.index).join(calls)
    table.to_csv(path, sep="\t", index_label="rs#")


@pytest.mark.parametrize("model", MODELS)
def test_fit_then_predict_another_file(krmmpy, model):
    X, y = population(50, 40, missing=0.03, h2=0.8)
    X.index = y.index = [*IDS, *X.index[len(IDS) :]]
    write_hapmap(X, "lines.hmp.txt", "A/G")
    write_hapmap(X.iloc[::-1, ::-1].assign(novel=1.0), "new.hmp.txt", "G/A")
    plots = pd.concat([y[:44], y[:10] + 0.3, pd.Series({"ungenotyped": 9.0})]).to_frame("Yield")
    plots["site"], plots["se"] = np.resize(["a", "b", "b"], 55), np.resize([0.5, 1.0], 55)
    text = plots.to_csv(sep=";", decimal=",", index_label="id", lineterminator="\r\n")
    Path("plots.csv").write_text(f"Trial 2026\r\n\r\n{text}", "utf-8-sig", newline="")

    options = f"--trait yield --fixed site --se-column se --folds 0 --seed 1 --model {model}"
    notes = krmmpy(f"fit --geno lines.hmp.txt --pheno plots.csv --out out {options}").err
    assert "'ungenotyped'" in notes
    assert "<b>x</b>" not in Path("out/report.html").read_text("utf-8")
    assert "recoded" in krmmpy("predict out/model.krmm --geno new.hmp.txt --out new.xlsx").err

    header, *rows = openpyxl.load_workbook("new.xlsx").active.iter_rows()
    assert {row[0].data_type for row in rows} == {"s"}
    predicted = pd.Series({row[0].value: row[1].value for row in rows})
    assert sorted(predicted.index) == sorted(X.index)
    fitted = pd.read_csv("out/predictions.csv", keep_default_na=False, dtype={"id": str})
    np.testing.assert_allclose(predicted[fitted.id.str.lstrip("'")], fitted.prediction, atol=1e-6)
    assert predicted[y.index[:44]].corr(y[:44]) > 0.5
