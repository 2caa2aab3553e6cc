"""Phenotypes and pedigrees as databases, PLINK, TASSEL, spreadsheets and R hand them over."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import needs_r, population, run_r

from krmmpy import InputError, Note, read_genotypes, read_pedigree, read_phenotypes
from krmmpy.cli.main import run


@pytest.fixture
def saved(tmp_path):
    def save(text, name="p.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def shown(frame):
    return frame.to_csv(float_format="%g", lineterminator=" ").strip()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("p.csv", "id,trait,value\na,y,1\nb,y,2\na,z,3\na,y,4\n", "id,y,z a,1,3 b,2, a,4,"),
        ("p.csv", "id,rep,Trait,Value\na,,y,1\na,2,y,2\na,,z,3\n", "id,rep,y,z a,,1,3 a,2,2,"),
        ("p.txt", "a a 1.5\nb b -9\n", "id,FID,PHENO1 a,a,1.5 b,b,"),
        ("p.pheno", "f 1 1.5\ng 1 2\n", "id,FID,PHENO1 f_1,f,1.5 g_1,g,2"),
        ("p.txt", "FID IID y\nf 1 3\nf 2 -9\nf 1 4\n", "id,FID,y 1,f,3 2,f, 1,f,4"),
        ("p.txt", "#IID\ty\na\t3\nb\t-9\n", "id,y a,3 b,"),
        ("p.fam", "f a 0 0 1 2.5\n", "id,FID,PAT,MAT,SEX,PHENO1 a,f,0,0,1,2.5"),
        ("p.txt", "<Trait>\ty\na\t-120.5\nb\t-99\n", "id,y a,-120.5 b,"),
        (
            "p.txt",
            "<Trait>\ty\ty\tz\n<Header name=env>\tN\tS\tS\na\t1\t2\t3\n",
            "id,env,y,z a,N,1, a,S,2,3",
        ),
        ("p.txt", "<Phenotype>\nfactor\ttaxa\tdata\nrep\tName\ty\n1\t07\t2\n", "id,rep,y 07,1,2"),
        ("p.csv", ",Entry,y\n1,20,1.5\n2,10,2.5\n3,20,2\n", "id,y 20,1.5 10,2.5 20,2"),
        ("p.csv", "plant,2019,2020\na,1,2\n", "id,2019,2020 a,1,2"),
    ],
)
def test_layouts(name, text, expected, saved):
    assert shown(read_phenotypes(saved(text, name))) == expected


@pytest.mark.parametrize("role", ["covariate", "factor"])
def test_tassel_declares_all_columns_at_once(role, saved):
    frame = read_phenotypes(saved(f"<{role.title()}>\n<Trait>\tQ1\tQ2\na\t1\t2\nb\t3\t4\n"))
    assert frame.attrs["roles"] == {"Q1": role, "Q2": role}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A01 f 3 9.5\nA02 m 4 8.1\n", "no header"),
        ("Rosa f 2019 NA\nBella f 2020 8.1\n", "no header"),
        ("id,trait,value\na,y,1\nb,y,2\na,z,3\nb,z,4?\nc,z,5\n", "row 5, column 'z'"),
        ("FID IID y\nf a 1\nf b 2\nf c 0\n", "row 4.*--missing=0.*--real=0"),
    ],
)
def test_stops(text, message, saved):
    with pytest.raises(InputError, match=message):
        read_phenotypes(saved(text))


def test_a_default_index_is_no_id():
    frame = pd.DataFrame({"Entry": [20, 10, 30], "y": [1.5, 2.5, 3.5]})
    assert list(read_phenotypes(frame).index) == ["20", "10", "30"]
    assert list(read_phenotypes(frame[1:]).index) == ["10", "30"]
    assert list(read_phenotypes(frame.sort_values("Entry")).index) == ["10", "20", "30"]
    for table in (frame["y"], frame[["y"]].assign(z=1)):
        with pytest.raises(InputError, match="has no IDs"):
            read_phenotypes(table)


def test_the_column_with_the_known_ids_is_taken(saved):
    path = saved("plot,sire,tag,entry,score\n1,s,a,2,1\n2,s,b,1,2\n3,s,a,2,1\n")
    with pytest.warns(Note, match="from 'tag'"):
        assert list(read_phenotypes(path, ids=["a", "b"]).index) == ["a", "b", "a"]
    assert list(read_phenotypes(path, ids=[1, 2]).index) == ["2", "1", "2"]
    assert list(read_phenotypes(path, ids=["s"]).index) == ["1", "2", "3"]
    path = saved("plot,entry,y\n1,2,1.5\n2,1,2.5\n")
    assert list(read_phenotypes(path, ids=[1, 2]).index) == ["2", "1"]


def test_zeros_far_below_a_measurement_must_be_declared():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.normal(100, 5, 200)}).add_prefix("L", axis=0)
    frame.iloc[:40] = 0
    with pytest.raises(InputError, match="--missing=0.*--real=0"):
        read_phenotypes(frame)
    assert read_phenotypes(frame, missing=0)["y"].count() == 160
    assert read_phenotypes(frame, real=0)["y"].count() == 200
    for values in (rng.poisson(8, 160), rng.integers(6, 10, 160), rng.lognormal(3, 1, 160)):
        frame.iloc[40:, 0] = values
        assert read_phenotypes(frame)["y"].count() == 200


def test_merged_cells_and_formulas(tmp_path):
    book = openpyxl.Workbook()
    for row in (["line", "site", "y"], ["a", "N", 1], ["b", None, 2], ["c", None, 3]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(path := tmp_path / "p.xlsx")
    assert shown(read_phenotypes(path)) == "id,site,y a,N,1 b,N,2 c,,3"
    book.active["C3"] = "=C2*2"
    book.save(path)
    with pytest.raises(InputError, match="C3: the formula has no stored value"):
        read_phenotypes(path)


@needs_r
def test_r_objects(tmp_path):
    run_r(
        f"""home <- setwd("{tmp_path.as_posix()}")
        saveRDS(data.frame(Entry = c(20L, 10L), y = c(1.5, 2)), "numbered.rds")
        d <- data.frame(id = c("a", "b"), y = 2:1)
        saveRDS(do.call(rbind, list(north = d, south = d)), "bound.rds")
        d$sown <- as.Date(c("2024-05-01", NA)); d$z <- scale(c(1, 3), scale = FALSE)
        helper <- function(x) x; save(d, helper, file = "several.RData")
        bytes <- as.raw(c(0x0d, 0xd3, 0xff, 0x91, 0xfa, 0xfb, 0x02, 0x00))
        d <- data.frame(animal = 0, y = 1)
        d$animal <- structure(readBin(bytes, "double", endian = "little"), class = "integer64")
        saveRDS(d, "long.rds")
        M <- matrix(0:1, 2, 2); rownames(M) <- c(100000L, 100001L); saveRDS(M, "round.rds")
        saveRDS(data.frame(snp = "m", B73 = 0, B73 = 2, check.names = FALSE), "twice.rds")
        setwd(home); list(done = 1)"""
    )
    expected = {
        "numbered.rds": "id,y 20,1.5 10,2",
        "bound.rds": "id,y a,2 b,1 a,2 b,1",
        "several.RData": "id,y,sown,z a,2,2024-05-01,-1 b,1,,1",
        "long.rds": f"id,y {0x0002FBFA91FFD30D},1",
    }
    assert {name: shown(read_phenotypes(tmp_path / name)) for name in expected} == expected
    assert read_genotypes(tmp_path / "round.rds", orientation="lines").ids[0] == "100000"
    with pytest.raises(InputError, match="duplicate line IDs: 'B73'"):
        read_genotypes(tmp_path / "twice.rds")


BREEDBASE = "progeny name\tfemale parent accession\tmale parent accession(s)\ttype\n"


@pytest.mark.parametrize(
    ("name", "text", "parents"),
    [
        ("p.txt", BREEDBASE + "K\tF\tM\tbiparental\n", ["M", "F"]),
        ("p.txt", BREEDBASE + "K\tF\t\tself\n", ["F", "F"]),
        ("p.txt", BREEDBASE + "K\tF\tblock 7\topen\n", ["", "F"]),
        ("p.txt", "progeny\tfemale\tmale\nK\tF\tM1,M2\n", ["", "F"]),
        ("p.txt", "index\tsir\tdam\nK\tM\t0\n", ["M", ""]),
        ("p.fam", "f 1 0 0 1 -9\ng 1 0 0 1 -9\ng 2 1 0 1 -9\n", ["g_1", ""]),
    ],
)
def test_pedigrees(name, text, parents, saved):
    assert read_pedigree(saved(text, name)).fillna("").iloc[-1].tolist() == parents


def test_every_file_of_qc_and_cross_is_read_in_the_named_encoding(saved, tmp_path):
    X, y = population(n=30, p=120)
    ids = pd.Index([f"Müller {i}" for i in range(30)], name="id")
    parents = pd.DataFrame({"sire": "Äsop", "dam": [f"Öse {i % 5}" for i in range(30)]}, ids)
    geno, pheno, pedigree = (
        saved(table.set_axis(ids).to_csv(), f"{name}.csv", "cp1252")
        for name, table in {"g": X, "p": y, "parents": parents}.items()
    )
    common = ["--geno", geno, "--encoding", "cp1252", "--out", out := tmp_path / "out"]
    for words in (
        ["qc", "--pheno", pheno, "--pedigree", pedigree],
        ["fit", "--pheno", pheno, "--folds", 0],
        ["cross", out, "--pedigree", pedigree],
    ):
        with pytest.raises(SystemExit, match="0"):
            run(list(map(str, words + common)))
    assert set(pd.read_csv(out / "crosses.csv")["coancestry"]) == {0.125, 0.25}


def test_the_command_line_finds_the_ids_and_takes_the_reading_options(saved, tmp_path, capsys):
    X, y = population(n=30, p=20)[:2]
    ids = [f"Müller {i}" for i in range(30)]
    geno = saved((X + X[::-1].to_numpy()).clip(0, 3).set_axis(ids).to_csv(), "g.csv", "cp1252")
    records = pd.DataFrame({"env": ["N", "S"] * 15, "tag": ids, "y": y.to_numpy()})
    pheno = saved(records.to_csv(index=False), "p.csv", "cp1252")
    fit = ["fit", "--geno", geno, "--pheno", pheno, "--fixed", "env", "--folds", 0]
    fit = list(map(str, [*fit, "--out", tmp_path / "out"]))
    for more, advice in (
        ([], "--encoding"),
        (["--encoding", "klingon"], "not an encoding"),
        (["--encoding", "cp1252"], "--ploidy"),
        ([f"--geno={pheno}"], "--geno takes one file"),
    ):
        with pytest.raises(SystemExit, match="2"):
            run([*fit, *more])
        assert advice in capsys.readouterr().err
    with pytest.raises(SystemExit, match="0"):
        run([*fit, "--encoding", "cp1252", "--ploidy", "4"])
    assert set(pd.read_csv(tmp_path / "out" / "predictions.csv")["id"]) == set(ids)
