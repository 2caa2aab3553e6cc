import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from support import population

import krmmpy as kp
from krmmpy.evaluate import schemes


def trial(seed=0):
    """Replicated records of 20 lines in four families, each in some of three years."""
    rng = np.random.default_rng(seed)
    line, year = rng.integers(20, size=90), rng.integers(2020, 2023, 90)
    return pd.DataFrame({"family": line % 4, "year": year}, [f"L{i}" for i in line])


def pieces(scheme, table):
    splits = [(table.iloc[train], table.iloc[test]) for train, test in scheme.split(table)]
    assert len(splits) == scheme.get_n_splits(table)
    return splits


@given(st.integers(0, 999))
def test_lines_stay_on_one_side_in_any_file_order(seed):
    table = trial(seed)
    for scheme in (
        schemes.LineKFold(3, n_repeats=2, random_state=seed),
        schemes.CV1(random_state=seed),
        schemes.RandomSplits(3, random_state=seed),
        schemes.LeaveFamilyOut(table["family"].groupby(level=0).first()),
    ):
        both = zip(pieces(scheme, table), pieces(scheme, table[::-1]), strict=True)
        for (train, test), (_, again) in both:
            assert len(train) + len(test) == len(table) and len(test)
            assert not set(train.index) & set(test.index)
            assert set(test.index) == set(again.index)


@given(st.integers(0, 999), st.integers(2, 6))
def test_cv2_hides_whole_cells_of_lines_that_train_elsewhere(seed, count):
    table, tested = trial(seed), []
    for train, test in pieces(schemes.CV2(count, environment=table["year"]), table):
        assert set(test.index) <= set(train.index)
        assert not set(test["year"].items()) & set(train["year"].items())
        tested += test["year"].items()
    repeated = table[table.groupby(level=0)["year"].transform("nunique") > 1]
    assert sorted(tested) == sorted(repeated["year"].items())


def test_repeats_differ_and_each_tests_every_line_once():
    tests = [test for _, test in schemes.LineKFold(4, n_repeats=2).split(np.zeros((22, 1)))]
    for repeat in (tests[:4], tests[4:]):
        assert sorted(np.concatenate(repeat)) == list(range(22))
        assert sorted(map(len, repeat)) == [5, 5, 6, 6]
    assert set(tests[0]) != set(tests[4])


def test_the_papers_protocol_is_100_splits_of_two_thirds():
    splits = list(schemes.RandomSplits().split(np.zeros((90, 1))))
    assert {(len(train), len(test)) for train, test in splits} == {(60, 30)}
    assert len({tuple(test) for _, test in splits}) == 100


def test_forward_never_trains_on_the_future():
    table = pd.DataFrame({"year": ["9", "9", "10", "10", "11", "11"]}, [*"abbcad"])
    new = pieces(schemes.ForwardByYear(table["year"]), table)
    every = pieces(schemes.ForwardByYear(table["year"], splits_lines=True), table)
    for splits, expected in ((new, ["ab|c", "abbc|d"]), (every, ["ab|bc", "abbc|ad"])):
        assert ["".join([*a.index, "|", *b.index]) for a, b in splits] == expected


def test_each_environment_is_left_out_whole():
    table = trial()
    splits = pieces(schemes.LeaveEnvironmentOut(table["year"]), table)
    for year, (train, test) in enumerate(splits, 2020):
        assert test.equals(table[table["year"] == year]) and year not in set(train["year"])


def test_given_folds_train_on_unlabelled_records_and_split_lines_only_on_request():
    table = pd.DataFrame({"fold": [1, 2, 2, -1, np.nan]}, [*"aabcd"])
    with pytest.raises(kp.InputError, match="both trains on and tests the lines 'a'"):
        pieces(schemes.GivenFolds(table["fold"]), table)
    splits = schemes.GivenFolds(table["fold"], splits_lines=True).split(table)
    assert [test.tolist() for _, test in splits] == [[0], [1, 2]]


@pytest.mark.parametrize(
    ("scheme", "message"),
    [
        (schemes.LineKFold(1), "at least 2"),
        (schemes.LineKFold(50), "lines are too few for 50"),
        (schemes.RandomSplits(test_size=30), "share of the lines"),
        (schemes.CV2(), "needs each record's environment"),
        (schemes.CV2(environment=trial()["family"]), "several environments"),
        (schemes.LeaveEnvironmentOut(["a"] * 90), "several environments"),
        (schemes.LeaveFamilyOut("family"), "a label for each record"),
        (schemes.LeaveFamilyOut([1, 2]), "2 rows, but 90"),
        (schemes.ForwardByYear(["spring"] * 90), "must be numbers"),
        (schemes.GivenFolds([([0, 1], [1, 2])], splits_lines=True), "also trains on"),
        (schemes.GivenFolds([([0], [90])]), "positions below 90"),
    ],
)
def test_a_scheme_that_cannot_be_followed_says_why(scheme, message):
    with pytest.raises(kp.InputError, match=message):
        pieces(scheme, trial())


def test_scikit_learn_takes_the_schemes():
    X, y = population()
    families = np.arange(60) // 20
    ours = cross_val_score(Ridge(), X, y, cv=schemes.LeaveFamilyOut(families))
    np.testing.assert_allclose(ours, cross_val_score(Ridge(), X, y, cv=3))
    assert len(cross_val_score(kp.GBLUP(), X, y, cv=schemes.LineKFold(3), groups=families)) == 3
