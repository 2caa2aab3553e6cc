import numpy as np
import pandas as pd
import pytest
import textbook
from support import field, population

import krmmpy as kp
from krmmpy.data.joining import join_records, usable
from krmmpy.models.catalog import make_model
from krmmpy.models.fields import plots_of

X, G = population(150, 200, h2=1)
PLOTS = field(G, 16, 12)
POSITION = {"spatial": ["row", "col"]}


def fit(plots, model=None, **given):
    return (model or kp.GBLUP()).fit(X, plots["y"], data=plots, **(POSITION | given))


def accuracy(model):
    return np.corrcoef(model.predict(X), G)[0, 1]


def test_the_whole_model_is_the_textbooks():
    model, lines = fit(PLOTS), kp.GBLUP().lines_of(X)
    plots = plots_of(usable(join_records(lines, {"y": PLOTS["y"]}, data=PLOTS, **POSITION), lines))
    M, y = (
        (X - X.loc[PLOTS.index.unique()].mean()).loc[PLOTS.index].to_numpy(),
        PLOTS["y"].to_numpy(),
    )
    M = M[:, M.std(axis=0) > 0]
    parts = [M @ M.T, *((term.design @ term.design.T).toarray() for term in plots.terms)]
    parts, ones = [*parts, np.eye(len(y))], np.ones((len(y), 1))
    variances = textbook.reml(parts, ones, y)
    expected = variances[1:] * [*(term.covariance.kernel_variance for term in plots.terms), 1]
    np.testing.assert_allclose(model.variance_components_[1:], expected, rtol=0.02, atol=2e-3)
    in_the_field = model.variance_components_.filter(like="field").sum()
    assert in_the_field == pytest.approx(PLOTS["trend"].var(), rel=0.2)
    solved = textbook.projection(np.tensordot(variances, parts, 1), ones) @ y
    trend = np.tensordot(variances[2:-1], parts[2:-1], 1) @ solved
    np.testing.assert_allclose(model.fields_["trend"], trend, atol=5e-3)
    assert np.corrcoef(trend, PLOTS["trend"])[0, 1] > 0.95


@pytest.mark.parametrize(
    "model",
    [
        kp.GBLUP(),
        kp.GBLUP(solver="iterative"),
        kp.RKHS(),
        kp.SVR(),
        make_model("bayesb", 1, n_iter=500),
    ],
    ids=repr,
)
def test_every_model_sees_through_a_trend(model):
    flat = accuracy(fit(PLOTS.assign(y=PLOTS["y"] - PLOTS["trend"]), model, spatial=None))
    assert accuracy(fit(PLOTS, model, spatial=None)) < flat - 0.08
    assert accuracy(fit(PLOTS, model)) > flat - 0.04


def test_an_ensemble_has_the_trend_of_its_members():
    model = fit(PLOTS, kp.Ensemble(("gblup", "rkhs")))
    trends = np.transpose([fit(PLOTS, one).fields_["trend"] for one in (kp.GBLUP(), kp.RKHS())])
    np.testing.assert_allclose(model.results()["fields"]["trend"], trends.mean(axis=1), atol=0.02)


SITES = pd.concat([PLOTS.assign(site="a"), field(G + 5, 10, 18, seed=1).assign(site="b")])


@pytest.mark.parametrize(
    ("model", "given"),
    [(kp.TrialModel(), {"environment": "site"}), (None, {"spatial": ["row", "col", "site"]})],
)
def test_each_field_has_its_own_surface_and_level(model, given):
    sites = SITES.sample(frac=1, random_state=0)
    model = fit(sites, model, **given)
    for name, own in model.fields_.assign(true=sites["trend"].to_numpy()).groupby("field"):
        assert own["trend"].corr(own["true"]) > 0.93, name
    assert model.variance_components_["residual"] == pytest.approx(0.36, abs=0.12)


def test_traits_with_gaps_are_fitted_jointly():
    Y = PLOTS[["y"]].assign(z=PLOTS["y"] - 2 * PLOTS["trend"])
    Y["z"] += np.random.default_rng(0).normal(size=len(Y))
    model = kp.GBLUP().fit(X, Y.mask(np.eye(len(Y), 2) > 0), data=PLOTS, **POSITION)
    assert model.genetic_correlations_.iloc[0, 1] > 0.9
    assert model.fields_.groupby("trait").size().tolist() == [len(Y) - 1] * 2


def test_a_pedigree_takes_a_surface():
    family = np.arange(150) // 5
    parents = pd.DataFrame({"sire": 100 + family, "dam": 200 + family}, X.index)
    ours, theirs = (
        kp.GBLUP(solver=solver).fit(kp.Pedigree(parents), PLOTS["y"], data=PLOTS, **POSITION)
        for solver in ("sparse", "exact")
    )
    pd.testing.assert_frame_equal(ours.fields_, theirs.fields_, atol=5e-3)


def test_a_comparison_gives_the_trend_no_say():
    scores = [
        kp.compare("gblup", X, PLOTS["y"], data=PLOTS, **given).scores["ability"].mean()
        for given in ({}, POSITION)
    ]
    assert scores[1] > scores[0] + 0.1


def test_units_order_and_axes_do_not_matter():
    other = PLOTS.assign(row=2.5 * PLOTS["col"] + 100, col=-PLOTS["row"])[::-1]
    np.testing.assert_allclose(fit(other).predict(X), fit(PLOTS).predict(X), atol=0.01)


@pytest.mark.parametrize("shape", [(1, 150), (2, 80), (3, 5), (75, 3)])
def test_narrow_and_small_fields_are_fitted(shape):
    assert np.isfinite(fit(field(G, *shape)).rank(X)["se"]).all()


def test_a_plot_without_a_position_is_left_out():
    with pytest.warns(kp.Note, match="1 records lack a value of 'row'"):
        model = fit(PLOTS.assign(row=PLOTS["row"].mask(np.arange(len(PLOTS)) == 3)))
    assert model.n_records_ == len(PLOTS) - 1


def test_bad_input_is_named():
    ordinal = kp.BayesianRegression(response_type="ordinal")
    for message, attempt in {
        "Two plots lie at row 1, column 2: 'L.*FIELD": lambda: fit(SITES),
        "column 2 of 'a'": lambda: fit(
            SITES.replace({"col": {1: 2}}), spatial=["row", "col", "site"]
        ),
        "must be numbers, but 'row' holds 'A'": lambda: fit(PLOTS.assign(row="A")),
        "row and column": lambda: fit(PLOTS, spatial="row"),
        "takes no surface": lambda: fit(PLOTS.assign(y=PLOTS["y"] // 3), ordinal),
        'engine="native"': lambda: fit(PLOTS, kp.GBLUP(engine="r")),
    }.items():
        with pytest.raises(kp.InputError, match=message):
            attempt()
