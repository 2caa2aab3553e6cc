import numpy as np
import pandas as pd
import pytest
from support import population

import krmmpy as kp
from krmmpy.workflow import validation
from krmmpy.workflow.study import Trait
from krmmpy.workflow.validation import validate


def validated(X, y, model=None, fixed=None, **options):
    genotypes, trait = kp.Genotypes.from_frame(X), Trait("y", y, fixed)
    model = (model or kp.GBLUP()).fit(genotypes, y, fixed=fixed)
    return validate(model, genotypes, trait, **options)


def test_fixed_effects_neither_earn_nor_cost_the_markers_credit():
    X, y = population(200, h2=0.9)
    site = pd.DataFrame({"site": (np.arange(200) // 50).astype(str)}, X.index)
    shift = 100 * site["site"].astype(int)
    noises = shift.to_numpy() + np.random.default_rng(1).standard_normal((20, 200))
    assert validated(X, shift).ability > 0.4  # families share a site
    results = [validated(X, pd.Series(noise, X.index), fixed=site) for noise in noises]
    assert abs(np.mean([result.ability for result in results])) < 0.08
    assert sum(result.interval[0] > 0 for result in results) <= 2
    plain = validated(X, y).ability
    assert validated(X, y + shift, fixed=site).ability == pytest.approx(plain, abs=0.03)


def test_many_lines_get_a_cheaper_method_unless_folds_are_given(monkeypatch):
    X, y = population(200, h2=0.9)
    monkeypatch.setattr(validation, "SMALL", 100)
    quick, full = validated(X, y), validated(X, y, folds=20)
    assert "leave-one-out" in quick.method and "20-fold" in full.method
    assert quick.ability == pytest.approx(full.ability, abs=0.05)
    held_out = validated(X, y, kp.SVR())
    assert held_out.method == "one held-out set of 40 lines" and len(held_out.lines) == 40


def test_too_few_lines_skip_validation_with_a_note():
    with pytest.warns(kp.Note, match="Validation was skipped"):
        assert validated(*population(4)) is None
