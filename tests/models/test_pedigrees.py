import io

import numpy as np
import pandas as pd
import pytest
import textbook
from hypothesis import given
from hypothesis import strategies as st
from pedigrees import herd, random_pedigree, tabular
from scipy.optimize import minimize
from support import needs_r, population

import krmmpy as kp
from krmmpy.data.joining import join_records
from krmmpy.models.mixed.sparse import PedigreeFit
from krmmpy.models.training import Training
from krmmpy.solvers.sparse_equations import SparseEquations

VALUES = ["prediction", "genetic_value", "se", "reliability"]
PEDIGREE, RECORDS = herd()
ALL = kp.Pedigree(PEDIGREE)
MARKERS = population(80, 200)[0].set_axis(PEDIGREE.index[-160::2])


def by_id(model, X):
    return model.rank(X).set_index("id").drop(columns=["rank", "phenotyped"]).sort_index()


def reloaded(model):
    kp.save(model, file := io.BytesIO())
    return kp.load(file)


def assert_same_fit(ours, X, theirs, K):
    for name in "variance_components_", "fixed_effects_":
        pd.testing.assert_series_equal(
            getattr(ours, name), getattr(theirs, name), rtol=2e-3, atol=1e-4
        )
    pd.testing.assert_frame_equal(by_id(ours, X), by_id(theirs, K), atol=1e-3)


def test_the_sparse_solver_equals_the_dense_one_on_2000_animals():
    pedigree, records = herd(2000)
    X, A, given = kp.Pedigree(pedigree), tabular(pedigree), {"fixed": "sex", "data": records}
    ours = kp.GBLUP().fit(X, records["y"], **given)
    assert ours.solver_ == "sparse"
    assert_same_fit(ours, X, kp.GBLUP(kernel="precomputed").fit(A, records["y"], **given), A)


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("markers", [None, MARKERS], ids=["pedigree", "single step"])
@pytest.mark.parametrize("solver", ["sparse", "exact"])
def test_every_term_is_fitted_as_with_the_matrix(repeats, markers, solver):
    records = herd(records=repeats)[1]
    given = {"fixed": "sex", "random": ["pen", "dam"], "sample_weight": "w", "data": records}
    K = tabular(PEDIGREE) if markers is None else kp.single_step_matrix(PEDIGREE, markers)
    X = kp.Pedigree(PEDIGREE, markers)
    ours = kp.GBLUP(solver=solver).fit(X, records["y"], **given)
    theirs = kp.GBLUP(kernel="precomputed").fit(K, records["y"], **given)
    assert_same_fit(ours, X, theirs, K)
    np.testing.assert_allclose(ours.variance_components_se_, theirs.variance_components_se_, 2e-3)
    left_out = [model.leave_one_out().sort_index() for model in (ours, theirs)]
    pd.testing.assert_frame_equal(*left_out, atol=1e-3)


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([2, 4]))
def test_the_sparse_inverse_is_that_of_the_matrix(seed, typed, ploidy):
    pedigree = random_pedigree(seed)
    markers = population(40, seed=seed)[0][::3] if typed else None
    related = kp.Pedigree(pedigree, markers, ploidy=ploidy).ancestry.relationships
    everyone = np.arange(40)
    H = related.between(everyone, everyone)
    np.testing.assert_allclose(related.precision @ H, np.eye(40), atol=1e-6)
    np.testing.assert_allclose(related.times(np.eye(40)), H, atol=1e-7)
    np.testing.assert_allclose(related.diagonal(everyone), H.diagonal(), atol=1e-7)


def test_selfed_inbred_lines_are_fitted_although_their_matrix_is_singular():
    pedigree, rng = random_pedigree(1, 150), np.random.default_rng(0)
    A = tabular(pedigree, inbred=True)
    y = pd.Series(rng.multivariate_normal(np.zeros(150), A + np.eye(150)), A.index)
    X = kp.Pedigree(pedigree, inbred=True)
    assert_same_fit(kp.GBLUP().fit(X, y), X, kp.GBLUP(kernel="precomputed").fit(A, y), A)


@needs_r
def test_gaston_agrees():
    given = {"fixed": "sex", "random": "dam", "data": RECORDS}
    ours, theirs = (kp.GBLUP(engine=e).fit(ALL, RECORDS["y"], **given) for e in ("native", "r"))
    np.testing.assert_allclose(ours.variance_components_, theirs.variance_components_, rtol=1e-3)
    np.testing.assert_allclose(ours.predict(ALL), theirs.predict(ALL), atol=1e-3)


def test_maternal_effects_are_the_textbooks():
    pedigree, records = herd(500, seed=2)
    X, A, y = kp.Pedigree(pedigree), tabular(pedigree), records["y"].to_numpy()
    model = kp.GBLUP().fit(X, records["y"], maternal=records["dam"])
    Z, M = (np.eye(500)[A.index.get_indexer(ids)] for ids in (records.index, records["dam"]))
    A, ones = A.to_numpy(), np.ones((len(y), 1))
    parts = [Z @ A @ Z.T, M @ A @ M.T, Z @ A @ M.T + M @ A @ Z.T, M @ M.T, np.eye(len(y))]
    bounds = [(0.05, None), (0.05, None), (-0.6, 0.1), (0, None), (0.1, None)]
    best = minimize(
        lambda v: -textbook.log_likelihood(v, parts, ones, y),
        [1, 1, 0, 1, 1],
        bounds=bounds,
        tol=1e-12,
    )
    direct, maternal, shared, permanent, residual = best.x
    spread = parts[0].diagonal().mean() - parts[0].mean()
    expected = [spread * direct, spread * maternal, permanent, residual]
    np.testing.assert_allclose(model.variance_components_, expected, atol=2e-3)
    total = sum(expected) + spread * shared
    found = [spread * shared, shared / np.sqrt(direct * maternal), expected[1] / total]
    np.testing.assert_allclose(model.maternal_["value"], found, atol=2e-3)
    assert model.h2_ == pytest.approx(expected[0] / total, abs=1e-3)

    P, table = textbook.projection(np.tensordot(best.x, parts, 1), ones), by_id(model, X)
    table = table.loc[pedigree.index]
    working = np.array([part @ P @ y for part in parts])
    errors = np.sqrt(np.linalg.inv(working @ P @ working.T / 2).diagonal())
    assert model.maternal_.loc["covariance", "se"] == pytest.approx(spread * errors[2], rel=0.01)
    assert model.variance_components_se_["maternal"] == pytest.approx(spread * errors[1], rel=0.01)
    for (value, se), own, covariance in (
        (["genetic_value", "se"], direct, A @ (direct * Z + shared * M).T),
        (["maternal_value", "maternal_se"], maternal, A @ (shared * Z + maternal * M).T),
    ):
        np.testing.assert_allclose(table[value], covariance @ P @ y, atol=5e-3)
        variances = (own * A - covariance @ P @ covariance.T).diagonal()
        np.testing.assert_allclose(table[se], np.sqrt(variances), atol=5e-3)


def test_the_score_is_the_likelihoods_slope():
    records = herd(records=2)[1]
    given = {"environment": records["sex"], "sample_weight": records["w"], "maternal": True}
    training = Training.of(ALL, join_records(ALL, {"y": records["y"]}, **given))
    model = PedigreeFit(training.lines, training.plots).equations.model
    at = np.array([-0.4, 0.8, 0.5, 0.3, 0.6, 1.1, 0.9])
    heights = [
        [SparseEquations(model, at + sign * step).log_likelihood for sign in (1, -1)]
        for step in 1e-5 * np.eye(len(at))
    ]
    score = SparseEquations(model, at).derivatives()[0]
    np.testing.assert_allclose(score, np.subtract(*np.transpose(heights)) / 2e-5, atol=1e-5)


def test_an_unknown_dam_is_a_founder_of_her_own():
    orphans = RECORDS.index[:30]
    unknown = kp.GBLUP().fit(ALL, RECORDS["y"], maternal=RECORDS["dam"].drop(orphans))
    strangers = RECORDS["dam"].mask(RECORDS.index.isin(orphans), "foster " + RECORDS.index)
    more = kp.Pedigree(PEDIGREE.reindex([*PEDIGREE.index, *strangers[:30]]))
    named = kp.GBLUP().fit(more, RECORDS["y"], maternal=strangers)
    assert unknown.n_records_ == len(RECORDS)
    pd.testing.assert_frame_equal(by_id(unknown, ALL), by_id(named, ALL), atol=1e-5)


YOUNG = pd.DataFrame(
    {"sire": ["A250", "N1", "A255"], "dam": ["A290", "A291", "X"]}, ["N1", "N2", "N3"]
)
TWO = RECORDS[["y"]].assign(z=RECORDS["y"] * RECORDS["w"] + RECORDS["pen"])


@pytest.mark.parametrize("markers", [None, MARKERS], ids=["pedigree", "single step"])
@pytest.mark.parametrize(
    ("model", "y", "given"),
    [
        (kp.GBLUP(), RECORDS["y"], {}),
        (kp.GBLUP(), RECORDS["y"], {"maternal": True}),
        (kp.GBLUP(), TWO, {}),
        (kp.TrialModel(), RECORDS["y"], {"environment": RECORDS["sex"]}),
    ],
)
def test_a_saved_model_predicts_new_offspring_as_a_fit_with_them_does(markers, model, y, given):
    saved = reloaded(model.fit(kp.Pedigree(PEDIGREE, markers), y, **given))
    with pytest.warns(kp.Note, match="new to the model.*'X'"):
        found = saved.rank(kp.Pedigree(YOUNG)).set_index("id")
    whole = kp.Pedigree(pd.concat([PEDIGREE, YOUNG]), markers)
    expected = model.fit(whole, y, **given).rank(whole).set_index("id").loc[found.index]
    kept = [name for name in found if not name.startswith("rank")]
    pd.testing.assert_frame_equal(found[kept], expected[kept], atol=1e-4)


def test_new_genotypes_inform_the_offspring_and_their_relatives():
    model = reloaded(kp.GBLUP().fit(kp.Pedigree(PEDIGREE, MARKERS), RECORDS["y"]))
    new = population(3, 200, seed=5)[0].set_axis(YOUNG.index)
    whole = pd.concat([PEDIGREE, YOUNG]).reindex([*PEDIGREE.index, "X", *YOUNG.index])
    A, typed = tabular(whole), [*MARKERS.index, *new.index]
    A22, old = A.loc[typed, typed].to_numpy(), slice(len(MARKERS))
    M = (pd.concat([MARKERS, new]) - MARKERS.mean()).loc[:, MARKERS.std() > 0].to_numpy()
    G = M @ M.T
    G *= (A22[old, old].diagonal().mean() - A22[old, old].mean()) / G[old, old].diagonal().mean()
    B = np.linalg.solve(A22, A.loc[typed])
    H = A.to_numpy() + 0.95 * B.T @ (G + A22[old, old].mean() - A22) @ B
    Z = np.eye(len(H))[whole.index.get_indexer(RECORDS.index)]
    direct, residual = model.predictor_.variances[0], model.variance_components_["residual"]
    noise, ones = residual * np.eye(len(Z)), np.ones((len(Z), 1))
    _, values, errors = textbook.blup(direct * H, Z, noise, ones, RECORDS["y"].to_numpy())
    found = by_id(model, kp.Pedigree(whole, new.iloc[:, ::-1])).loc[whole.index]
    np.testing.assert_allclose(
        found[["genetic_value", "se"]], np.c_[values, errors**0.5], atol=1e-7
    )


def test_a_table_from_read_pedigree_is_a_pedigree():
    table = kp.read_pedigree(PEDIGREE)
    expected = kp.GBLUP().fit(ALL, RECORDS["y"]).rank(ALL)
    pd.testing.assert_frame_equal(kp.GBLUP().fit(table, RECORDS["y"]).rank(table), expected)
    assert kp.compare("gblup", table, RECORDS["y"]).scores["ability"].mean() > 0.1


def test_bad_input_is_named():
    y, typed = RECORDS["y"], kp.Pedigree(PEDIGREE, MARKERS)
    model, dense = kp.GBLUP().fit(ALL, y), kp.GBLUP(solver="exact").fit(typed, y)
    new = population(3, 200, seed=5)[0].set_axis(YOUNG.index)
    changed = pd.DataFrame({"sire": ["A200"], "dam": ["A201"]}, ["A299"])
    for message, attempt in {
        "'A299' had other parents": lambda: model.rank(kp.Pedigree(changed)),
        "has none of": lambda: model.rank(kp.Pedigree(random_pedigree(0))),
        "needs one to predict": lambda: model.rank(MARKERS),
        "fitted without genotypes": lambda: model.rank(typed),
        "only the sparse solver": lambda: dense.rank(kp.Pedigree(YOUNG, new)),
        "needs markers": lambda: kp.SVR().fit(ALL, y),
        "need a pedigree": lambda: kp.GBLUP().fit(MARKERS, y, maternal=RECORDS["dam"]),
        "none of the dams": lambda: kp.GBLUP().fit(ALL, y, maternal=RECORDS["pen"]),
        "Only GBLUP of one trait": lambda: kp.GBLUP().fit(ALL, TWO, maternal=True),
        'need solver="sparse"': lambda: kp.GBLUP(solver="exact").fit(ALL, y, maternal=True),
        "no inverse": lambda: kp.GBLUP().fit(kp.Pedigree(PEDIGREE, MARKERS, blend=0), y),
        "need markers": lambda: kp.GBLUP("AD").fit(ALL, y),
    }.items():
        with pytest.raises(kp.InputError, match=message):
            attempt()


def test_without_cvxopt_a_pedigree_is_solved_densely(monkeypatch):
    pedigree, records = herd(200)
    X = kp.Pedigree(pedigree)
    usual = kp.GBLUP().fit(X, records["y"])
    monkeypatch.setattr("krmmpy.models.mixed.estimator.HAS_CHOLMOD", False)
    dense = kp.GBLUP().fit(X, records["y"])
    assert (usual.solver_, dense.solver_) == ("sparse", "exact")
    assert_same_fit(usual, X, dense, X)
