from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import krmmpy as kp
from krmmpy.evaluate import checkpoint, schemes

COMPARE = "compare --geno geno.csv --pheno pheno.csv --out out"


def test_the_files_hold_the_scores_of_the_python_call(krmmpy, trial):
    printed = krmmpy(
        f"{COMPARE} --trait yield,height --model gblup,rkhs:kernel=laplacian --set rate_decay=2 "
        "--cv cv2 --folds 3 --repeats 2 --environment year --fixed site --precision-column se "
        "--lower-for height --top 0.2 --seed 4"
    )
    pheno = trial.pheno
    result = kp.compare(
        {"gblup": kp.GBLUP(), "rkhs:kernel=laplacian": kp.RKHS("laplacian", rate_decay=2)},
        trial.X,
        pheno[["yield", "height"]],
        cv=schemes.CV2(3, n_repeats=2, random_state=4),
        environment=pheno["year"],
        fixed=pheno[["site"]],
        sample_weight=pheno["se"],
        lower_is_better=["height"],
        top=0.2,
    )
    pd.testing.assert_frame_equal(pd.read_csv("out/scores.csv"), result.scores, rtol=1e-5)
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 4 and "in each environment" in page
    assert all(text in page and text in printed.out for text in result.verdict().values())
    assert not Path("out/unfinished.sqlite").exists()
    krmmpy(f"{COMPARE} --trait yield --model gblup --cv jacquin --repeats 1")
    assert not Path("out/by-environment.csv").exists() and len(pd.read_csv("out/scores.csv")) == 1


def test_columns_of_the_scheme_are_no_traits_and_text_stays_text(krmmpy, trial):
    pheno = trial.pheno[["yield"]][:50].rename(columns={"yield": "<b>$x^$</b>"})
    pheno["family"], pheno["truth"] = np.repeat(["=1+1", "B"], 25), pheno.iloc[:, 0]
    pheno.assign(year=np.repeat([2020, 2021], 25)).to_csv("pheno.csv")
    for scheme in ("family --by family --factor year", "given --by family --factor year"):
        said = krmmpy(f"{COMPARE} --trait all --model gblup,svr --true-column truth --cv {scheme}")
        assert "is left out" not in said.err
        scores = pd.read_csv("out/scores.csv")
        assert set(scores["split"]) == {"'=1+1", "B"} and scores["trait"].nunique() == 1
        np.testing.assert_allclose(scores["accuracy"], scores["ability"])
    krmmpy(f"{COMPARE} --model gblup,svr --true-column truth --cv forward --by year")
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "<b>$x" not in page and "&lt;b&gt;$x" in page and "One split cannot" in page


def test_a_trial_is_compared_in_joined_environments_for_every_usable_trait(krmmpy, trial):
    trial.pheno.drop(columns=["height", "se"]).assign(flat=1.0).to_csv("pheno.csv")
    printed = krmmpy(f"{COMPARE} --trait all --model gblup,trial --environment site,year --cv cv2")
    scores = pd.read_csv("out/by-environment.csv")
    assert "'flat' is left out" in printed.err and set(scores["trait"]) == {"yield"}
    assert "east/2021" in set(scores["environment"]) and set(scores["model"]) == {"gblup", "trial"}


def test_a_stopped_run_resumes(krmmpy, trial, monkeypatch):
    put = checkpoint.Checkpoint.put

    def put_and_stop(*arguments):
        put(*arguments)
        raise KeyboardInterrupt

    command = f"{COMPARE} --trait yield --model svr"
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "put", put_and_stop)
        assert "again to resume" in krmmpy(command, status=130).err
    assert [path.name for path in Path("out").iterdir()] == ["unfinished.sqlite"]
    assert "Resuming: 1 of 5 fits" in krmmpy(command).err
    resumed = Path("out/scores.csv").read_text()
    krmmpy(command)
    assert Path("out/scores.csv").read_text() == resumed


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--cv family", "needs --by"),
        ("--by site", "no use for --by"),
        ("--cv cv2", "--environment"),
        ("--cv environment --by year", "needs --environment"),
        ("--model trial", "needs --environment"),
        ("--lower-for height", "not being fitted"),
        ("--jobs 0", "n_jobs must be"),
        ("--cv given --by year", "--split-lines"),
        ("--cv forward --by year", "no split has"),
        ("--environment place", "place"),
        ("--set effects=B", "effects must be"),
        ("--set n_iter=10", "None of the models"),
        ("--true-column se,height", "one --true-column for each"),
    ],
)
def test_bad_options_exit_with_one_message_and_write_nothing(krmmpy, trial, more, message):
    printed = krmmpy(f"{COMPARE} --trait yield --model gblup {more}", status=2)
    assert message in printed.err.splitlines()[-1] and not Path("out").exists()


def test_the_report_of_a_fit_is_not_replaced(krmmpy, trial):
    Path("out").mkdir()
    Path("out/report.html").write_text("a fit")
    assert "another --out" in krmmpy(f"{COMPARE} --trait yield", status=2).err
    assert Path("out/report.html").read_text() == "a fit"


def test_a_fit_does_not_replace_the_report_of_a_comparison(krmmpy, trial):
    krmmpy(f"{COMPARE} --trait yield --model gblup")
    page = Path("out/report.html").read_bytes()
    assert (
        "another --out"
        in krmmpy(f"{COMPARE.replace('compare', 'fit')} --trait yield", status=2).err
    )
    assert Path("out/report.html").read_bytes() == page
