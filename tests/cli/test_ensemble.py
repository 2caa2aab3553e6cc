from pathlib import Path

import krmmpy as kp


def test_the_summary_and_the_report_show_the_weights(krmmpy, trial):
    printed = krmmpy(
        "fit --geno geno.csv --pheno pheno.csv --out out --trait yield --factor year --folds 2",
        *("--model", "auto", "--set", "members=gblup,rkhs"),
    )
    report = Path("out/report.html").read_text(encoding="utf-8")
    weights = kp.load("out/model.krmm").weights_
    assert list(weights.index) == ["gblup", "rkhs"]
    for name, weight in weights.items():
        assert f"{name} {weight:.2f}" in printed.out
        assert f"{name}</td><td>{weight:.2f}</td>" in report
