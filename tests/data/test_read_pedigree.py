import pandas as pd
import pytest

import krmmpy as kp

CLEAN = {"007": ["", ""], "7": ["", ""], "Müller 2": ["007", "7"], "=1+1": ["Müller 2", ""]}
FILES = {
    "plain.csv": "id,sire,dam\n007,0,0\n7,0,0\nMüller 2,007,7\n=1+1,Müller 2,0\n",
    "unsorted.csv": "id,sire,dam\n=1+1,Müller 2,NA\nMüller 2,007,7\n",
    "blanks.csv": "Line,Parent1,Parent2\n007,,\n7\nMüller 2,007,7\n=1+1,Müller 2,\n",
    "title.csv": "Crosses\n\nborn;Mother;Father;Animal\n1;7;007;Müller 2\n2;.;Müller 2;=1+1\n",
    "repeats.tsv": "id\tsire\tdam\nMüller 2\t007\t7\nMüller 2\t007\t7\n=1+1\tMüller 2\tunknown\n",
    "no-header.csv": "007,,\n7,,\nMüller 2,007,7\n=1+1,Müller 2,\n",
    "no-header.txt": '"Müller 2" 007 7 2020\n=1+1 "Müller 2" -1 2021\n',
    "numbered.csv": '"","id","sire","dam"\n"1","Müller 2","007","7"\n"2","=1+1","Müller 2",NA\n',
    "row-names.txt": '"sire" "dam"\n"Müller 2" "007" "7"\n"=1+1" "Müller 2" NA\n',
    "plink.fam": "f\tMüller 2\t007\t7\t1\t-9\nf\t=1+1\tMüller 2\t0\t2\t-9\n",
}


@pytest.fixture
def read(tmp_path):
    def parents(text, name="pedigree.csv", **options):
        (tmp_path / name).write_text(text, "utf-8")
        return kp.read_pedigree(tmp_path / name, **options)

    return parents


def as_dict(pedigree):
    return pedigree.fillna("").T.to_dict("list")


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_pedigree(read, name):
    pedigree = read(FILES[name], name)
    assert as_dict(pedigree) == CLEAN
    assert list(pedigree.index[2:]) == ["Müller 2", "=1+1"]
    assert as_dict(kp.read_pedigree(pedigree)) == CLEAN


def test_frames_of_numbers_and_workbooks(tmp_path):
    frame = pd.DataFrame({"animal": [3, 4], "sire": [1, 3], "dam": [2, None]})
    frame.to_excel(tmp_path / "p.xlsx", index=False)
    expected = {"1": ["", ""], "2": ["", ""], "3": ["1", "2"], "4": ["3", ""]}
    for source in frame, frame.set_index("animal"), frame.set_axis(list("abc"), axis=1):
        assert as_dict(kp.read_pedigree(source)) == expected
    with pytest.warns(kp.Note, match="2 parents have no row.*'1', '2'"):
        assert as_dict(kp.read_pedigree(tmp_path / "p.xlsx")) == expected


def test_parents_called_p1_and_p2_are_no_header(read):
    assert as_dict(read("F1,P1,P2\nF2,F1,F1\n"))["F1"] == ["P1", "P2"]


def test_an_id_that_looks_unknown_needs_the_code_to_be_named(read):
    text = "id,sire,dam\nNA,0,0\nB,NA,0\n"
    with pytest.raises(kp.InputError, match="row 2.*'NA' is an ID, and also"):
        read(text)
    assert kp.pedigree_matrix(read(text, missing=0)).loc["B", "NA"] == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "id,sire,dam\nA,C,0\nB,A,0\nC,B,0\n",
            "loop: 'A' is its own ancestor .'A' → 'B' → 'C' → 'A'",
        ),
        ("id,sire,dam\nA,A,A\n", "loop: 'A'"),
        (
            "id,sire,dam\nA,B,C\nA,B,D\n",
            "row 3.*'A' has the parents 'B', 'D', but earlier 'B', 'C'",
        ),
        ("id,sire,dam\nA,B,C\n,B,D\n", "row 3.*the ID is empty"),
        ("id,yield,height\nA,1.5,20\nB,2.5,30\n", "give them the header id, sire, dam"),
        ("id,sire\nA,B\nC,B\n", "two of parents"),
        ("sire,dam,born\nA,B,2020\nC,B,2021\n", "needs a column of individuals"),
        ("Zucht\nVater,Mutter,Tier\nA,B,C\n", "give them the header"),
        ("id,sire,dam\n", "no rows"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(kp.InputError, match=message):
        read(text)
