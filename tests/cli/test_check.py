from pathlib import Path

import pandas as pd
from bridge_support import has_krmm, needs_bridge
from support import DATA

from krmmpy.bridge import session

CHECK = "check --geno geno.csv --pheno pheno.csv"
FITS = DATA / "bglr-fits"


@needs_bridge
def test_check_prints_the_table_and_writes_the_report(krmmpy, trial):
    trial.pheno.rename(columns={"height": "<b>x</b>"}).to_csv("pheno.csv")
    printed = krmmpy(f"{CHECK} --trait yield,<b>x</b> --factor year --out results")
    assert printed.out.count("Passed: krmmpy agrees with R.") == 2
    table = pd.read_csv("results/check.csv")
    assert set(table["verdict"]) == {"agrees"} and set(table["trait"]) == {"yield", "<b>x</b>"}
    page = Path("results/check.html").read_text()
    assert "&lt;b&gt;x" in page and "<b>" not in page and page.count("<img") == 2


@needs_bridge
def test_krmm_can_be_checked(krmmpy, trial):
    printed = krmmpy(f"{CHECK} --trait yield --model krmm --set method=GBLUP")
    assert ("a lone one gets 0" if has_krmm() else "rrBLUP stood in") in printed.out
    assert "no setting 'k'" in krmmpy(f"{CHECK} --trait yield --model krmm --set k=1", status=2).err


def test_a_saved_fit_is_checked_and_disagreement_sets_the_status(krmmpy):
    saved = "--seed 1 --bglr", FITS / "one.rds"
    assert "Passed" in krmmpy(f"check {saved[0]}", saved[1], "--geno", FITS / "markers.csv").out
    markers = pd.read_csv(FITS / "markers.csv", dtype={"id": str})
    markers.assign(id=markers["id"][::-1].to_numpy()).to_csv("mixed.csv", index=False)
    assert "FAILED" in krmmpy(f"check --geno mixed.csv --out o {saved[0]}", saved[1], status=3).out
    assert "Failed" in Path("o/check.html").read_text()
    assert "either --pheno" in krmmpy("check --geno mixed.csv", status=2).err


@needs_bridge
def test_doctor_lists_r_and_its_packages(krmmpy):
    lines = krmmpy("doctor").out.splitlines()
    states = {line.split()[1]: line.split()[0] for line in lines[1:-1]}
    assert states.pop("KRMM") == ("found" if has_krmm() else "optional")
    needed = ["R", "rpy2", "rrBLUP", "gaston", "kernlab", "glmnet", "BGLR"]
    assert states == dict.fromkeys(needed, "found")


def test_doctor_names_the_fix(krmmpy, monkeypatch, tmp_path):
    session.stop()
    monkeypatch.setenv("R_HOME", str(tmp_path))
    assert "holds no R. Unset it" in krmmpy("doctor", status=1).out
