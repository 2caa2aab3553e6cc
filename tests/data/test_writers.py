import bed_reader
import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import population

from krmmpy import Genotypes, InputError, read_genotypes, read_phenotypes
from krmmpy.data.writers import write_plink, write_table

IDS = ["=1+1", "007", "-x", "@a", "'=b", "'c", "<b>x</b>", 'a");stop("', "Müller, 2", "NA"]
TABLE = pd.DataFrame({"=y": np.linspace(-2.5, 2, 10)}, pd.Index(IDS, name="id"))


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx"])
def test_text_comes_back_as_it_was(name, tmp_path):
    write_table(TABLE, tmp_path / name)
    pd.testing.assert_frame_equal(read_phenotypes(tmp_path / name), TABLE)
    write_table(TABLE * 0, tmp_path / name)
    assert list(read_genotypes(tmp_path / name).ids) == IDS


def test_no_text_is_a_formula_and_no_number_is_escaped(tmp_path):
    write_table(TABLE.reset_index(), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text("utf-8").startswith("id,'=y\n'=1+1,-2.5\n007,-2.0\n")
    write_table(TABLE, tmp_path / "t.xlsx")
    ids, values = openpyxl.load_workbook(tmp_path / "t.xlsx").active.columns
    assert {cell.data_type for cell in (*ids, values[0])} == {"s"}
    assert {cell.data_type for cell in values[1:]} == {"n"}


def test_a_refused_table_leaves_the_earlier_file(tmp_path):
    write_table(TABLE, path := tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="control characters"):
        write_table(TABLE.rename(index={"007": "\x01"}), path)
    assert list(tmp_path.iterdir()) == [path] and list(read_phenotypes(path).index) == IDS


@pytest.mark.parametrize("n", [8, 9, 11])
def test_plink_files_as_another_reader_sees_them(n, tmp_path):
    X = population(n=n, p=7, missing=0.1)[0]
    write_plink(Genotypes.from_frame(X), tmp_path / "a.b")
    with bed_reader.open_bed(tmp_path / "a.b.bed") as bed:
        np.testing.assert_array_equal(bed.read(), X)
        assert list(bed.iid) == list(X.index) and list(bed.sid) == list(X)
    pd.testing.assert_frame_equal(read_genotypes(tmp_path / "a.b").to_frame(), X)


def test_plink_holds_only_hard_calls(tmp_path):
    with pytest.raises(InputError, match="hard calls"):
        write_plink(Genotypes.from_frame(population()[0] / 3), tmp_path / "g")
    assert not list(tmp_path.iterdir())
