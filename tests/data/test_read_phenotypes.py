from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import needs_r, run_r

from krmmpy import InputError, Note, read_kernel, read_phenotypes
from krmmpy.data.readers import columns
from krmmpy.data.readers.phenotypes import find_column
from krmmpy.data.readers.robjects import read_r_object
from krmmpy.data.readers.tables import open_table

MAIZE = Path(__file__).parents[3] / "shared" / "data" / "maize"
IDS = ["007", "7", "1E5", "33-16", "NA", "Müller 2"]
CLEAN = "line,site,yield\n007,N,4.25\n7,N,5\n1E5,S,\n33-16,S,-3.5\nNA,S,NA\nMüller 2,N,1250.5\n"
EXPECTED = pd.DataFrame(
    {"site": pd.Categorical(list("NNSSSN")), "yield": [4.25, 5, np.nan, -3.5, np.nan, 1250.5]},
    pd.Index(IDS, name="id"),
)


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "p.csv").write_bytes(text.encode(encoding))
        return tmp_path / "p.csv"

    return save


def column(*cells, sep=","):
    return f"id{sep}y\n" + "".join(f"L{i}{sep}{cell}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
        CLEAN.replace(",", "\t").replace(".", ",").replace("1250", "1\u00a0250"),
        CLEAN.replace("1250.5", '"1,250.5"').replace("-3", "−3"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Yield trial 2024\n" + CLEAN,
        "Yield trial,,\nExported:,today,\n,,\n" + CLEAN,
        "Trial 12, Ames, Iowa\n\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace(",", "\t").replace("\n", "\t\n"),
        CLEAN.replace("\n", "\t\n"),
        CLEAN.replace(",", " , ").replace("ü", "u\u0308"),
        "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())),
    ],
)
def test_files_as_people_save_them(text, saved):
    pd.testing.assert_frame_equal(read_phenotypes(saved(text)), EXPECTED)


def test_frames_and_workbooks(tmp_path):
    for frame in (EXPECTED, EXPECTED.reset_index(), EXPECTED.rename_axis(None)):
        pd.testing.assert_frame_equal(read_phenotypes(frame), EXPECTED)
    with pd.ExcelWriter(path := tmp_path / "p.xlsx") as book:
        pd.DataFrame({"About": ["a trial"]}).to_excel(book, sheet_name="notes", index=False)
        EXPECTED.to_excel(book, sheet_name="2024", startrow=2, startcol=1)
        EXPECTED[:2].to_excel(book, sheet_name="2025")
    with pytest.warns(Note, match="'2024'.*--pheno-name"):
        pd.testing.assert_frame_equal(read_phenotypes(path), EXPECTED)
    assert len(read_phenotypes(path, name="2025")) == 2


def test_an_id_shown_with_leading_zeros_keeps_them(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "y"], [7, 1.234], [7, 2.345]):
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "p.xlsx")
    assert read_phenotypes(tmp_path / "p.xlsx")["y"].to_dict() == {"007": 1.234, "7": 2.345}


@needs_r
def test_what_r_saves(tmp_path):
    run_r(
        f"""d <- data.frame(gid = c("007", "NA"), rep = factor(2:1, 2:1), y = c(1.234, NA))
        saveRDS(d, "{tmp_path.as_posix()}/p.rds"); write.table(d, "{tmp_path.as_posix()}/p.txt")
        fit <- structure(list(mu = 1.5, b = c(1, 2)), class = "BGLR")
        save(fit, file = "{tmp_path.as_posix()}/fit.RData"); list(done = 1)"""
    )
    for name in ("p.txt", "p.rds"):
        frame = read_phenotypes(tmp_path / name)
        assert list(frame.index) == ["007", "NA"] and list(frame) == ["rep", "y"]
        np.testing.assert_array_equal(frame["y"], [1.234, np.nan])
    assert list(frame["rep"].cat.categories) == ["2", "1"]
    assert read_r_object(tmp_path / "fit.RData")["b"].tolist() == [1, 2]


def test_tassel_headers(saved):
    frame = read_phenotypes(saved("<Trait>\tEarHT\tdpoll\t\r\n811\t59.5\t-999\r\n33-16\t64\t7\r\n"))
    np.testing.assert_array_equal(frame, [[59.5, np.nan], [64, 7]])
    text = "<Phenotype>\t\t\t\ntaxa\tfactor\tdata\tcovariate\nTaxa\trep\ty\tQ1\n"
    frame = read_phenotypes(saved(text + "a\t1\t-999\t0.5\na\t2\t3\t0.5\n"))
    assert frame.attrs["roles"] == {"rep": "factor", "y": "data", "Q1": "covariate"}
    assert list(frame["rep"]) == ["1", "2"] and frame["y"].isna().tolist() == [True, False]


@pytest.mark.parametrize("code", [-9, -99, -999, -9999])
def test_a_far_code_must_be_declared(code, saved):
    path = saved(column(4.5, f"{code}.0", 60))
    with pytest.raises(InputError, match=f"row 3.*--missing={code}.*--real={code}"):
        read_phenotypes(path)
    assert read_phenotypes(path, missing=[str(code)])["y"].isna().tolist() == [False, True, False]
    assert read_phenotypes(path, real=code)["y"].iloc[1] == code


def test_minus_nine_among_like_values_is_real(saved):
    assert read_phenotypes(saved(column(-7, -9, 3, 8)))["y"].min() == -9


def test_a_stray_cell_is_an_error_only_in_the_traits(saved):
    path = saved("id,y,z,w\n\na,1,1,-999\nb,12.3?,2,1\nc,3,3,2\n")
    with pytest.raises(InputError, match=r"p.csv, row 4, column 'y': '12.3\?'"):
        read_phenotypes(path, traits="Y")
    assert read_phenotypes(path, traits=["z"])["z"].tolist() == [1, 2, 3]
    assert read_phenotypes(path, missing=["12.3?", -999]).count().tolist() == [2, 3, 2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (column("1,234", "2,345", sep=";"), [1.234, 2.345]),
        (column("1.234", "2.345", sep="\t"), [1.234, 2.345]),
        (column("1.234", "980,5", sep=";"), [1234, 980.5]),
        ('id,y,plots\na,1.234,"1,2"\nb,2.345,"3,4"\n', [1.234, 2.345]),
    ],
)
def test_decimal_marks(text, expected, saved):
    assert read_phenotypes(saved(text))["y"].tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (column("1,234", "2,345", sep="\t"), "could be 1234 or 1.234"),
        (column("1.234", "2.345", sep=";"), "could be 1.234 or 1234"),
        (column("1,5", "2,25", "2.345", sep=";"), "row 4.*'2.345'"),
        (column("1,5", "2,5"), "row 2: 3 cells.*decimal comma"),
        (column(1, "inf", 2), "row 3.*'inf'"),
        ("a,1.5\nb,2.5\n", "no header"),
        ("id,y,y\na,1,2\n", "several columns named 'y'"),
        ("id,y\n,1\nb,2\n", "row 2.*ID is empty"),
        ('id,y\na,1\n"b,2\nc,3\n', "row 3: a quotation mark"),
    ],
)
def test_ambiguous_and_faulty_files(text, message, saved):
    with pytest.raises(InputError, match=message):
        read_phenotypes(saved(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_as_the_cause(encoding, saved):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read_phenotypes(saved(CLEAN, encoding))


def test_choosing_columns(saved):
    path = saved("plot,Genotype,Yield\n1,a,2\n2,a,3\n")
    with pytest.warns(Note, match="--id-column"):
        assert list(read_phenotypes(path).index) == ["a", "a"]
    frame = read_phenotypes(path, id_column="PLOT")
    assert list(frame.index) == ["1", "2"] and find_column(frame, "yield") == "Yield"
    with pytest.raises(InputError, match="Did you mean 'Yield'"):
        find_column(frame, "yeild")
    with pytest.raises(InputError, match="letter case"):
        find_column(pd.DataFrame(columns=["ab", "AB"]), "Ab")


def test_cells_are_text(saved):
    cells = columns.read_columns(open_table(saved("Pedigree\nid;sire;dam\n007;0;NA\n\nb;007;\n")))
    assert cells.to_dict("split") == {
        "index": [3, 5],
        "columns": ["id", "sire", "dam"],
        "data": [["007", "0", "NA"], ["b", "007", ""]],
    }


@pytest.mark.parametrize(
    "text",
    [
        ",007,7,c\n007,2,0.5,0\n7,0.5,1,0\nc,0,0,3\n",
        "id;c;7;007\n007;0;0,5;2\n7;0;1;0,5\nc;3;0;0\n",
        "3\t\t\t\n007\t2\t0.5\t0\n7\t0.5\t1\t0\nc\t0\t0\t3\n",
        "##Matrix_Type=Centered_IBS\n3\n007\t2\t0.5\t0\n7\t0.5\t1\t0\nc\t0\t0\t3\n",
    ],
)
def test_kernels(text, saved):
    ids = ["007", "7", "c"]
    expected = pd.DataFrame([[2, 0.5, 0], [0.5, 1, 0], [0, 0, 3]], ids, ids, dtype=float)
    pd.testing.assert_frame_equal(read_kernel(saved(text)), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\na,1,0\n", "square"),
        (",a,b\na,1,0\nc,0,1\n", "same IDs"),
        (",a,b\na,1,NA\nb,0,1\n", "row 2, column 'b'"),
    ],
)
def test_faulty_kernels(text, message, saved):
    with pytest.raises(InputError, match=message):
        read_kernel(saved(text))


@pytest.mark.skipif(not MAIZE.exists(), reason="third-party files are absent")
def test_maize():
    assert read_phenotypes(MAIZE / "mdp_traits.txt").count().tolist() == [299, 297, 266]
    assert read_phenotypes(MAIZE / "mdp_phenotype.txt").attrs["roles"]["location"] == "factor"
    kinship = read_kernel(MAIZE / "mdp_kinship.txt")
    assert kinship.shape == (277, 277) and kinship.loc["33-16", "38-11"] == 0.181608


def test_short_rows_and_cells_of_several_lines(saved):
    assert read_phenotypes(saved("id,y,z\na,1,2\nb,3\nc,4,5\n")).count().tolist() == [3, 2]
    frame = read_phenotypes(saved('id,"y\n(t/ha)",notes\na,1,"wet, lodged\nresown"\nb,2,\n'))
    assert frame["y\n(t/ha)"].tolist() == [1, 2] and frame["notes"].iloc[0] == "wet, lodged\nresown"


CELLS = [
    "1.5",
    "1,5",
    "1.234",
    "1,234",
    "7",
    "007",
    "2e-3",
    "1.250,5",
    "NA",
    "",
    "inf",
    "x",
    "TRUE",
]


@given(
    st.sampled_from(",;\t "),
    st.sampled_from(["0.1234567890123456", "0,5", "3"]),
    st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=3),
)
def test_the_quick_parser_agrees_with_reading_row_by_row(tmp_path_factory, sep, usual, rows):
    rows = [["id", "y", "z"], *[["007", usual, usual]] * 70, *[["NA", *row] for row in rows]]
    path = tmp_path_factory.mktemp("quick") / "p.csv"
    path.write_text("\n".join(sep.join(f'"{cell}"' for cell in row) for row in rows))

    def outcome():
        try:
            frame = read_phenotypes(path)
        except InputError as error:
            return str(error)
        return frame.to_csv(), frame.attrs

    quick = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "_parsed_columns", lambda table, wanted: None)
        assert quick == outcome()


def test_ids_that_look_like_measurements_stay_text(saved):
    for header, chosen in (("y,Line", None), ("y,tag", "TAG"), (",tag", "tag")):
        path = saved(f"{header},z\n1,1.10,1.5\n2,1.1,2.5\n")
        assert list(read_phenotypes(path, id_column=chosen).index) == ["1.10", "1.1"]
