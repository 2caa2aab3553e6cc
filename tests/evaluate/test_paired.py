import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from krmmpy.evaluate.paired import benjamini_hochberg, paired_tests

SCORES = pd.DataFrame(np.random.default_rng(0).normal([0.5, 0, 0.2], 1, (12, 3)), None, [*"abc"])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_adjusted_p_values_are_scipys_and_skip_missing_tests(p):
    adjusted = benjamini_hochberg([np.nan, *p])
    assert np.isnan(adjusted[0])
    np.testing.assert_allclose(adjusted[1:], stats.false_discovery_control(p), atol=1e-300)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_without_overlap_it_is_the_paired_t_test(alternative):
    table = paired_tests(SCORES, reference="b", alternative=alternative)
    assert table["other"].tolist() == ["a", "c"]
    for row in table.itertuples():
        pair = SCORES["b"], SCORES[row.other]
        assert row.p == pytest.approx(stats.ttest_rel(*pair, alternative=alternative).pvalue)
        assert (row.low, row.high) == pytest.approx(stats.ttest_rel(*pair).confidence_interval())


def test_overlap_keeps_false_differences_near_their_stated_rate():
    # Two models' errors on 90 lines differ by chance alone; 100 splits each test 30 of the lines.
    rng, plain, corrected = np.random.default_rng(1), [], []
    for _ in range(100):
        errors, tested = rng.normal(size=(90, 2)), rng.random((100, 90)).argsort()[:, :30]
        scores = pd.DataFrame(errors[tested].mean(axis=1))
        plain.append(paired_tests(scores)["p"][0] < 0.05)
        corrected.append(paired_tests(scores, overlap=30 / 60)["p"][0] < 0.05)
    assert np.mean(plain) > 0.7 and 0.01 <= np.mean(corrected) <= 0.11


def test_equal_scores_do_not_differ_and_one_split_is_no_test():
    assert paired_tests(SCORES[["a"]].assign(b=SCORES["a"]))["p"][0] == 1
    assert paired_tests(SCORES[:1])["p_adjusted"].isna().all()


def test_rounding_does_not_tell_equal_models_apart():
    scores = pd.Series(np.random.default_rng(0).uniform(0.4, 0.6, 20))
    table = paired_tests(pd.DataFrame({"a": scores * (1 + 1e-9), "b": scores, "c": scores - 1e-3}))
    assert table["p"][0] == 1 and table["p"][1] < 1e-6
