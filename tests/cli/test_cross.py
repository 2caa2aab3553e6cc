import numpy as np
import pandas as pd
import pytest

import krmmpy as kp
from krmmpy.cli.main import run


def command(*words, status=0):
    with pytest.raises(SystemExit) as stop:
        run(list(map(str, words)))
    assert stop.value.code == status


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("cross"), np.random.default_rng(0)
    ids = pd.Index([*(f"L{i}" for i in range(58)), "=1+1", "<b>x"], name="id")
    X = pd.DataFrame(2 * rng.binomial(1, 0.5, (60, 80)), ids).add_prefix("m")
    X.to_csv(folder / "geno.csv")
    traits = X @ rng.standard_normal((80, 2)) + rng.normal(0, 4, (60, 2))
    traits.iloc[-2:, 0] += 40
    traits.set_axis(["yield", "height"], axis=1).to_csv(folder / "pheno.csv")
    places = {"marker": X.columns, "chrom": np.arange(80) // 40 + 1, "cM": np.arange(80) % 40 * 2.5}
    pd.DataFrame(places).to_csv(folder / "map.csv", index=False)
    files = ["--geno", folder / "geno.csv", "--pheno", folder / "pheno.csv", "--trait", "all"]
    command("fit", *files, "--map", folder / "map.csv", "--lower-for", "height", "--out", folder)
    return folder


def test_a_fit_writes_its_markers_and_draws_them(season):
    table = pd.read_csv(season / "traits/yield/markers.csv")
    expected = kp.marker_table(kp.load(season / "traits/yield/model.krmm"))
    np.testing.assert_allclose(table[["cM", "p_value"]], expected[["cM", "p_value"]])
    assert table["cM"].max() == 97.5
    assert "Association along the genome" in (season / "report.html").read_text()


def test_a_users_own_markers_file_is_not_replaced(season, tmp_path):
    (tmp_path / "markers.csv").write_text("marker,chrom,cM\n")
    files = ["--geno", season / "geno.csv", "--pheno", season / "pheno.csv", "--trait", "yield"]
    command("fit", *files, "--out", tmp_path, status=2)
    assert (tmp_path / "markers.csv").read_text() == "marker,chrom,cM\n"


def test_one_command_gives_pythons_crosses_and_plan(season, tmp_path):
    options = ["--weight", "yield=2", "--weight", "height=1", "--matings", 8, "--rate", 0.08]
    command("cross", season, "--geno", season / "geno.csv", *options, "--out", tmp_path)
    given = season, season / "geno.csv"
    weights = {"yield": 2, "height": 1}
    crosses = pd.read_csv(tmp_path / "crosses.csv")
    expected = kp.crosses(*given, season / "map.csv", weights=weights)
    np.testing.assert_allclose(crosses.iloc[:, 2:], expected.iloc[:, 2:], atol=1e-12)
    plan = kp.mating_plan(*given, 8, rate=0.08, weights=weights)
    matings = pd.read_csv(tmp_path / "matings.csv")
    np.testing.assert_allclose(sorted(matings["mean"]), sorted(plan.matings["mean"]))
    assert "usefulness" in matings
    assert "'=1+1" in pd.read_csv(tmp_path / "contributions.csv")["id"].tolist()
    page = (tmp_path / "crosses.html").read_text()
    assert "&lt;b&gt;x" in page and "<b>x" not in page


def test_candidates_sexes_and_pairs_come_from_files(season, tmp_path):
    start = ["cross", season / "traits/yield", "--geno", season / "geno.csv", "--out", tmp_path]
    (tmp_path / "who.csv").write_text(
        "id,Sex,Max use\nL1,M,3\nL2,M,\nL3,F,\nL4,F,\nL5,F,\nL6,F,0\n"
    )
    command(*start, "--candidates", tmp_path / "who.csv", "--matings", 3, "--max-use", 1)
    matings = pd.read_csv(tmp_path / "matings.csv")
    assert sorted(matings["parent2"]) == ["L3", "L4", "L5"]
    assert len(pd.read_csv(tmp_path / "crosses.csv")) == 8
    (tmp_path / "pairs.csv").write_text("female,male\nL9,L4\n")
    command(*start, "--pairs", tmp_path / "pairs.csv")
    assert pd.read_csv(tmp_path / "crosses.csv").iloc[0, :2].tolist() == ["L9", "L4"]
    assert not (tmp_path / "matings.csv").exists()
    command(*start, "--rate", 0.01, status=2)


def test_a_selection_can_be_the_candidates(season, tmp_path):
    command("select", season, "--top", 5, "--out", tmp_path / "best.csv")
    options = ["--geno", season / "geno.csv", "--candidates", tmp_path / "best.csv"]
    command("cross", season, *options, "--out", tmp_path)
    assert len(pd.read_csv(tmp_path / "crosses.csv")) == 10


def test_a_pedigrees_model_gets_a_plan_but_no_crosses(season, tmp_path, capsys):
    ids = [f"L{i}" for i in range(58)]
    pedigree = pd.DataFrame({"id": ids, "sire": np.arange(58) % 5 + 1, "dam": 0})
    pedigree.to_csv(file := tmp_path / "pedigree.csv", index=False)
    options = ["--pedigree", file, "--out", tmp_path]
    command("fit", "--pheno", season / "pheno.csv", "--trait", "yield", *options)
    command("cross", tmp_path, *options, status=2)
    assert "has no marker effects" in capsys.readouterr().err
    command("cross", tmp_path, *options, "--matings", 6)
    assert len(pd.read_csv(tmp_path / "matings.csv")) == 6
    assert not (tmp_path / "crosses.csv").exists() and (tmp_path / "model.krmm").exists()
