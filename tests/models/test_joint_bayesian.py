import io

import numpy as np
import pandas as pd
import pytest
from several_traits import GENETIC, by_line, traits
from support import population

import krmmpy as kp


def bayesian(prior="BRR", **settings):
    return kp.BayesianRegression(prior, random_state=1, **settings)


@pytest.mark.parametrize("repeats", [1, 3])
def test_the_ridge_prior_is_close_to_reml(repeats):
    X, Y, data, _ = traits(n=250, gaps=0.2, repeats=repeats)
    Y = Y * [1, 1000, 0.01] + data[["age"]].to_numpy()
    given = {"fixed": "age", "sample_weight": "weight", "data": data}
    given |= {"random": "block"} if repeats > 1 else {}
    model, reml = bayesian().fit(X, Y, **given), kp.GBLUP().fit(X, Y, **given)
    assert (np.abs(model.predict(X) - reml.predict(X)) / reml.predict(X).std(axis=0)).mean() < 0.1
    np.testing.assert_allclose(model.h2_, reml.h2_, atol=0.06)
    np.testing.assert_allclose(model.genetic_correlations_, reml.genetic_correlations_, atol=0.15)
    ratios = by_line(model, X, "se").mean(axis=0) / by_line(reml, X, "se").mean(axis=0)
    np.testing.assert_allclose(ratios, 1, atol=0.15)
    np.testing.assert_allclose(
        model.fixed_effects_.loc["age"], reml.fixed_effects_.loc["age"], 0.05, 10
    )
    assert list(model.rank(X)) == list(reml.rank(X))


def test_a_cheap_trait_finds_the_loci_of_a_costly_one():
    X, rng = population(300, 400)[0], np.random.default_rng(0)
    true = (X.iloc[:, :6] - 1) @ rng.choice([-1, 1], 6) / 1.6
    Y = pd.DataFrame({"costly": true + 1.5 * rng.normal(size=300), "cheap": -true})
    Y["cheap"] += 0.6 * rng.normal(size=300)
    Y.iloc[100:, 0] = np.nan
    model = bayesian("BayesB").fit(X, Y)
    alone = bayesian("BayesB").fit(X, Y["costly"]).predict(X)
    found = model.predict(X)[:, 0], kp.GBLUP().fit(X, Y).predict(X)[:, 0], alone
    joint, dense, single = (np.corrcoef(values, true)[0, 1] for values in found)
    assert joint > max(dense + 0.03, single + 0.2)
    assert model.genetic_correlations_.iloc[0, 1] < -0.8
    assert set(model.inclusion_probabilities_["costly"].nlargest(6).index) == set(X.columns[:6])


@pytest.mark.parametrize("prior", ["BayesA", "BayesC"])
def test_it_saves_selects_and_validates(prior):
    X, Y, data, _ = traits(gaps=0.2, repeats=2, genetic=GENETIC[:2, :2])
    Y.loc[Y.index[:4], "a"] = np.nan
    model = bayesian(prior, effects="AD", n_iter=400).fit(X, Y, random="block", data=data)
    kp.save(model, file := io.BytesIO())
    table = model.rank(X)
    pd.testing.assert_frame_equal(kp.load(io.BytesIO(file.getvalue())).rank(X), table)
    lacking = table.set_index("id").loc[Y.index[:4]]
    assert (lacking["line_value[a]"] == lacking["genetic_value[a]"]).all()
    assert (lacking["line_value[b]"] != lacking["genetic_value[b]"]).any()
    assert kp.select(table, {"a": 1, "b": 1}).table["index_se"].gt(0).all()
    pytest.importorskip("arviz")
    assert "h2[a]" in model.to_arviz().posterior


def test_what_has_no_joint_sampler_is_refused():
    X, Y, *_ = traits()
    for model in bayesian("BL"), bayesian(response_type="ordinal"), bayesian(engine="r"):
        with pytest.raises(kp.InputError, match="A joint fit"):
            model.fit(X, Y)
    with pytest.raises(kp.InputError, match="covariance"):
        kp.JointModel(bayesian(), covariance="fa1").fit(X, Y)
    with pytest.raises(kp.InputError, match="a copy, a multiple"):
        bayesian().fit(X, Y.assign(d=2 * Y["a"]))
