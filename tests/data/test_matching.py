import numpy as np
import pandas as pd
import pytest

from krmmpy import Genotypes, InputError, Note
from krmmpy.data.matching import match_markers
from krmmpy.data.readers.assembly import marker_map


def panel(calls, **alleles):
    """Markers by name, each "other/counted", with the same calls at all of them."""
    genotypes = Genotypes.from_frame(pd.DataFrame(dict.fromkeys(alleles, calls)))
    if any(alleles.values()):
        other, counted = zip(*(pair.split("/") for pair in alleles.values()), strict=True)
        genotypes.map = marker_map("1", 1, counted, other)
    return genotypes


def aligned(training, new):
    match = match_markers(training.markers, training.map, np.ones(training.shape[1], bool), new)
    return match.apply(new.dosages).block()


@pytest.mark.parametrize("calls", [[0, 1, 2, np.nan, 0], [0.25, 1, 2, np.nan, 0]])
def test_markers_are_matched_recoded_filled_and_ignored(calls):
    training = panel([0, 1], m1="A/G", m2="A/C", m3="C/T")
    with pytest.warns(Note) as notes:
        values = aligned(training, panel(calls, m3="C/T", m1="G/A", m4="A/G"))
    np.testing.assert_array_equal(values, [2 - np.array(calls), [np.nan] * 5, calls])
    told = " ".join(str(note.message) for note in notes)
    assert all(part in told for part in ("means: 'm2'", "recoded: 'm1'", "ignored: 'm4'"))


@pytest.mark.parametrize(
    ("ours", "theirs", "expected", "remark"),
    [
        ("A/G", "T/C", 0, "other strand"),
        ("A/G", "C/T", 2, "other strand"),
        ("A/G", "A/C", np.nan, "other alleles"),
        ("A/T", "A/T", 0, "A/T or C/G"),
        ("C/G", "G/C", 2, "A/T or C/G"),
        ("A/G", "G/", 2, "recoded"),
        ("A/G", "C/", 2, "other strand"),
        ("/G", "G/", 2, "recoded"),
        ("/G", "/A", 2, "recoded"),
        ("/G", "0/0", np.nan, "other alleles"),
        ("A/AT", "AT/A", 2, "recoded"),
        ("/", "A/G", 0, "taken to count the same"),
        ("/", "G/", np.nan, "show one allele"),
    ],
)
def test_alleles(ours, theirs, expected, remark):
    with pytest.warns(Note) as notes:
        values = aligned(panel([0, 2], m=ours, n="A/G"), panel([0], m=theirs, n="A/G"))
    np.testing.assert_array_equal(values, [[expected], [0]])
    assert any(remark in str(note.message) for note in notes)


def test_numbers_without_alleles_are_taken_as_they_are():
    with pytest.warns(Note, match="come without alleles"):
        assert aligned(panel([0, 2], m="A/G"), panel([2], m="")) == 2


def test_low_overlap_is_refused():
    training = panel([0, 2], a="", b="", c="")
    with pytest.raises(InputError, match="Only 1 of the model's 3"):
        aligned(training, panel([1], a="", d=""))
    with pytest.raises(InputError, match="give these lines as numbers"):
        aligned(training, panel([0], a="A/", b="C/", c="A/G"))
