import base64
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest

import krmmpy as kp
from krmmpy.data.readers.assembly import marker_map
from krmmpy.data.writers import write_plink

FIT = "fit --geno geno.csv --pheno pheno.csv --out out"
MAIZE = Path(__file__).parents[3] / "shared/data/maize"


def table(path="out/predictions.csv"):
    return pd.read_csv(path, dtype={"id": str})


def files(folder="out"):
    found = Path(folder).rglob("*")
    return sorted(path.relative_to(folder).as_posix() for path in found if path.is_file())


def report():
    return Path("out/report.html").read_text(encoding="utf-8")


def assert_same_ranking(written, expected):
    pd.testing.assert_frame_equal(written, expected, check_dtype=False, rtol=1e-5, atol=1e-6)


def test_fit_gives_the_estimators_answer_and_a_whole_report(krmmpy, trial):
    printed = krmmpy(f"{FIT} --trait YIELD --fixed site --factor year --se-column se")
    fixed = trial.pheno[["site", "year"]].astype(str)
    weights = trial.pheno["se"] ** -2
    model = kp.GBLUP().fit(trial.X, trial.pheno["yield"], fixed=fixed, sample_weight=weights)
    assert files() == ["markers.csv", "model.krmm", "predictions.csv", "report.html"]
    assert_same_ranking(table(), model.rank(trial.X))
    assert f"{model.h2_:.2f}" in printed.out
    for part in ("Population structure", "5-fold", "Association along", "year[2022]", "numpy"):
        assert part in report()
    assert not re.search(r"""(src|href)="(?!data:|#)|<script|\bnan\b""", report())


def test_precisions_and_standard_errors_agree(krmmpy, trial):
    trial.pheno.assign(w=trial.pheno["se"] ** -2).to_csv("pheno.csv")
    krmmpy(f"{FIT} --trait yield --folds 0 --se-column se")
    by_error = table()
    krmmpy(f"{FIT} --trait yield --folds 0 --precision-column w")
    assert_same_ranking(table(), by_error)
    assert "Predictive ability" not in report()


def test_predict_repeats_the_fit_and_remembers_its_direction(krmmpy, trial):
    krmmpy(f"{FIT} --trait yield --lower-is-better --folds 0 --model rkhs --set rate_decay=0.5")
    assert kp.load("out/model.krmm").rate_decay == 0.5
    assert table()["prediction"].is_monotonic_increasing
    trial.X.iloc[::-1, ::-1].T.to_csv("new.csv")
    krmmpy("predict out/model.krmm --geno new.csv --out new.out.csv")
    assert_same_ranking(table("new.out.csv"), table())
    krmmpy("predict out/model.krmm --geno new.csv --out new.out.csv --higher-is-better")
    assert table("new.out.csv")["prediction"].is_monotonic_decreasing


def test_predict_under_given_conditions(krmmpy, trial):
    krmmpy(f"{FIT} --trait yield --factor year --folds 0")
    predict = "predict out/model.krmm --geno geno.csv --out new.csv --conditions when.csv"
    pd.DataFrame({"year": 2022}, trial.X.index).to_csv("when.csv")
    krmmpy(predict)
    assert np.allclose(table("new.csv")["prediction"] - table()["prediction"], 1.5, atol=0.1)
    pd.DataFrame({"year": 2030}, trial.X.index).to_csv("when.csv")
    assert "'2030'" in krmmpy(predict, status=2).err


def test_several_traits_and_one_never_mix(krmmpy, trial):
    krmmpy(f"{FIT} --trait yield --folds 0")
    alone = table()
    Path("out/mine.txt").touch()
    krmmpy(f"{FIT} --trait yield,height --lower-for height --folds 0")
    per_trait = [f"traits/{t}/{f}" for t in ("height", "yield") for f in files("out/traits/yield")]
    assert files() == ["all-traits.csv", "mine.txt", "report.html", *per_trait]
    assert_same_ranking(table("out/traits/yield/predictions.csv"), alone)
    height = table("out/traits/height/predictions.csv")
    assert height["prediction"].is_monotonic_increasing
    overview = table("out/all-traits.csv").set_index("id")
    assert np.allclose(overview.loc[height["id"], "height"], height["prediction"])
    refused = krmmpy(f"{FIT} --trait height --folds 0", status=2).err
    assert "models of 'yield', which" in refused and "--replace" in refused
    assert files() == ["all-traits.csv", "mine.txt", "report.html", *per_trait]
    krmmpy(f"{FIT} --trait height --folds 0 --replace")
    assert files() == ["markers.csv", "mine.txt", "model.krmm", "predictions.csv", "report.html"]


def test_all_traits_passes_over_one_that_cannot_be_fitted(krmmpy, trial):
    trial.pheno.drop(columns="se").assign(flat=1.5).to_csv("pheno.csv")
    printed = krmmpy(f"{FIT} --trait all --factor year --folds 0")
    assert list(table("out/all-traits.csv")) == ["id", "yield", "height"]
    assert "'flat' was not fitted" in printed.err
    assert "was not fitted. The trait is constant" in report()
    assert (
        "flat: The trait is constant" in krmmpy(f"{FIT} --trait yield,flat --replace", status=2).err
    )


def test_notes_are_printed_once_and_reported(krmmpy, trial):
    trial.X[2:].to_csv("geno.csv")
    printed = krmmpy(f"{FIT} --trait yield --min-maf 0.2")
    for note in ("2 phenotyped lines are not genotyped", "below 0.2", "is not in the model"):
        assert printed.err.count(note) == report().count(note) == 1


def test_a_stray_cell_matters_only_in_a_column_that_is_used(krmmpy, trial):
    trial.pheno.assign(height=[-999, *trial.pheno["height"][1:]]).to_csv("pheno.csv")
    krmmpy(f"{FIT} --trait yield --folds 0")
    assert "--missing" in krmmpy(f"{FIT} --trait height", status=2).err
    krmmpy(f"{FIT} --trait height --folds 0 --missing=-999 --replace")
    assert kp.load("out/model.krmm").n_records_ == 99


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("", "Choose with --trait"),
        ("--trait yeild", "Did you mean 'yield'"),
        ("--trait site", "holds text"),
        ("--trait yield --fixed yield", "cannot be both"),
        ("--trait yield --pedigree absent.csv", "absent.csv"),
        ("--trait yield --model blup", "must be one of"),
        ("--trait yield --set colour=red", "no setting 'colour'"),
        ("--trait yield --set effects", "NAME=VALUE"),
        ("--trait yield --set kernel=precomputed", "supplied kernel"),
        ("--trait yield --folds 1", "at least 2"),
        ("--trait yield --se-column site", "needs a positive number"),
        ("--trait yield,height --se-column se", "for each trait"),
        ("--trait yield --se-column se --precision-column se", "not both"),
        ("--trait yield --lower-for height", "not being fitted"),
        ("--trait yield --out pheno.csv", "not a folder"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(krmmpy, trial, more, cause):
    printed = krmmpy(f"{FIT} {more}", status=2)
    assert printed.err.count("Error:") == 1
    assert cause in printed.err.splitlines()[-1]
    assert files(".") == ["geno.csv", "pheno.csv"]
    assert not Path("out").exists()


def test_results_never_replace_an_input(krmmpy, trial):
    krmmpy(f"{FIT} --trait yield --folds 0")
    for line in (
        "predict out/model.krmm --geno geno.csv --out geno.csv",
        "fit --geno geno.csv --pheno out/predictions.csv --out out --trait prediction",
    ):
        assert "would replace the input" in krmmpy(line, status=2).err


def test_users_text_stays_text(krmmpy, trial):
    odd = ["=1+1", "<b>x</b>", 'a");stop("', "007", "7", "1E5", "NA", "Müller 2", "{{ 7*7 }}"]
    trait, chromosomes = "<i>$\\frac$</i>", ["$\\bad$", "<svg>\x01", "玉米"]
    genotypes = kp.Genotypes.from_frame(trial.X[:9].add_prefix("<u>"))
    genotypes.map = marker_map(np.repeat(chromosomes, 40), np.arange(120.0), ["A"] * 120, "G")
    write_plink(genotypes, "odd")
    Path("odd.fam").write_text("".join(f"0\t{name}\t0\t0\t0\t-9\n" for name in odd), "utf-8")
    pd.DataFrame({"id": odd, trait: trial.pheno["yield"][:9].array}).to_csv("odd.csv", index=False)
    krmmpy("fit --geno odd.bed --pheno odd.csv --out out")
    assert not re.search("<b>x|<i>\\$|<u>|<svg", report())
    assert "&lt;b&gt;x&lt;/b&gt;" in report() and "{{ 7*7 }}" in report()
    images = [base64.b64decode(text) for text in re.findall('base64,([^"]*)', report())]
    labels = {text for image in images for text in ElementTree.fromstring(image).itertext()}
    assert {"$\\bad$", "<svg>\\x01", "玉米"} <= labels
    assert "\n=" not in Path("out/predictions.csv").read_text(encoding="utf-8")
    assert sorted(kp.read_phenotypes("out/predictions.csv").index) == sorted(odd)
    krmmpy("predict out/model.krmm --geno odd.bed --out odd.xlsx")
    cells = openpyxl.load_workbook("odd.xlsx").active["A"][1:]
    assert {(cell.value, cell.data_type) for cell in cells} == {(name, "s") for name in odd}


@pytest.mark.skipif(not MAIZE.exists(), reason="TASSEL's maize files are not beside the checkout")
def test_maize_gives_rrblups_answer(krmmpy):
    geno, pheno = MAIZE / "mdp_genotype.hmp.txt", MAIZE / "mdp_traits.txt"
    krmmpy("fit --trait EarHT --out out --geno", geno, "--pheno", pheno)
    model = kp.load("out/model.krmm")
    assert (len(table()), table()["phenotyped"].sum()) == (281, 279)
    assert list(table()["id"][:3]) == ["CML258", "SC55", "GT112"]
    assert model.variance_components_["residual"] == pytest.approx(105.436, abs=0.005)
    assert round(model.h2_, 2) == 0.72


def test_predict_finds_the_model_in_a_folder(krmmpy, trial):
    fit = "fit --geno geno.csv --pheno pheno.csv --folds 0 --fixed site --out out --trait"
    predict = "predict out --geno geno.csv --out new.csv"
    krmmpy(f"{fit} yield")
    krmmpy(predict)
    assert Path("new.csv").read_bytes() == Path("out/predictions.csv").read_bytes()
    assert "one row for each line" in krmmpy(f"{predict} --conditions pheno.csv", status=2).err
    krmmpy(f"{fit} yield,height")
    assert "Name one model" in krmmpy(predict, status=2).err
