"""The models that tests/data/saved-models holds for each released format.

When the format's version is raised, run this file to add a folder. Never rewrite an old one.
"""

import warnings

import numpy as np
import pandas as pd
from support import DATA, population

import krmmpy as kp
from krmmpy.models.catalog import MODELS, make_model
from krmmpy.storage.archive import VERSION

FOLDER = DATA / "saved-models"
SHORT = {"n_iter": 200, "n_draws": 8}


def fitted_models(X, y, kernel):
    fixed = pd.DataFrame({"site": np.resize(["a", "b", "c"], len(y))}, y.index)
    models = {name: make_model(name, seed=1) for name in MODELS} | {
        "gblup-markers": kp.GBLUP(solver="markers"),
        "gblup-iterative": kp.GBLUP(solver="iterative"),
        "rkhs-nystrom": kp.RKHS(solver="nystrom", n_landmarks=10),
        "rkhs-anova": kp.RKHS("anova"),
        "netsparse-published": kp.NetSparse("published", random_state=1),
    }
    for name, model in models.items():
        model.set_params(**{key: SHORT[key] for key in SHORT.keys() & model.get_params()})
        yield name, model.fit(X, y, fixed=fixed)
    yield "gblup-dosages", kp.GBLUP().fit(X.to_frame() * 0.99, y)
    yield (
        "ordinal",
        kp.BayesianRegression(response_type="ordinal", random_state=1, **SHORT).fit(X, y // 2),
    )
    yield "trial", kp.TrialModel().fit(X, y, environment=fixed.site)
    shifts = np.resize([0.9, -0.4, 0.1, -1.2, 0.6, 0.3, -0.2], 2 * len(y))
    plots = pd.concat([y, y]).to_frame("y").assign(site=np.repeat(["a", "b"], len(y)))
    plots = plots.assign(y=plots["y"] + shifts, block=np.resize([1, 2, 3], len(plots)))
    given = {"random": "block", "data": plots}
    yield "plots", kp.GBLUP().fit(X, plots["y"], fixed="site", **given)
    yield "plots-brr", make_model("brr", 1, n_iter=200).fit(X, plots["y"], fixed="site", **given)
    for solver in "exact", "grouped":
        model = kp.TrialModel(covariance="unstructured", solver=solver)
        yield f"trial-{solver}", model.fit(X, plots["y"], environment="site", **given)
    traits = pd.DataFrame({"y": plots["y"], "z": np.roll(shifts, 3) - plots["y"]})
    yield "joint", kp.GBLUP().fit(X, traits.mask(np.eye(len(traits), 2) > 0), **given)
    yield "kernel", kp.GBLUP(kernel="precomputed").fit(kernel, y)
    yield from later_models(X, plots)


def later_models(X, plots):
    plots = plots.assign(row=np.arange(len(plots)) % 8, column=np.arange(len(plots)) // 8)
    y, given = plots["y"] + X.ids.get_indexer(plots.index) % 3, {"data": plots}
    yield "field", kp.GBLUP().fit(X, y + plots["row"] ** 2 / 9, spatial=["row", "column"], **given)
    yield "pedigree", kp.GBLUP().fit(lines_for("pedigree", X), y, random="block", **given)
    yield "single-step", kp.GBLUP().fit(lines_for("single-step", X), y, maternal=True)
    yield "pedigree-trial", kp.TrialModel().fit(lines_for("pedigree", X), y, environment=plots.site)
    yield "hybrids", kp.GBLUP().fit(lines_for("hybrids", X), y)
    traits = pd.DataFrame({"y": y, "z": plots["row"] - y})
    yield "netsparse-backgrounds", kp.NetSparse(random_state=1, **SHORT).fit(X, y)
    yield "joint-bayesb", make_model("bayesb", 1, **SHORT).fit(X, traits, random="block", **given)


def lines_for(name, X):
    """What the model of that name takes."""
    rows = np.arange(len(X))
    parents = pd.DataFrame({"sire": X.ids[rows % 3], "dam": X.ids[3 + rows // 6]}, X.ids)
    if name == "hybrids":
        return kp.Hybrids(parents.assign(dam=X.ids[3 + rows // 3]), X)
    if name.startswith(("pedigree", "single-step")):
        return kp.Pedigree(parents[7:], X[X.ids[::2]] if name == "single-step" else None)
    return kp.genomic_matrix(X) if name == "kernel" else X


def inputs(folder):
    X = kp.read_genotypes(folder / "genotypes.csv", orientation="lines")
    return X, kp.genomic_matrix(X)


if __name__ == "__main__":
    warnings.simplefilter("ignore", kp.Note)
    (folder := FOLDER / str(VERSION)).mkdir(parents=True)
    markers, trait = population(24, 16, missing=0.03, h2=0.8)
    markers.to_csv(folder / "genotypes.csv", index_label="id", float_format="%g")
    X, kernel = inputs(folder)
    tables = {}
    for name, model in fitted_models(X, trait[:20], kernel):
        kp.save(model, folder / f"{name}.krmm")
        tables[name] = model.rank(lines_for(name, X)).set_index("id").loc[X.ids[18:22]]
    expected = pd.concat(tables, names=["model"]).drop(columns=["parent1", "parent2"])
    expected.to_csv(folder / "expected.csv", float_format="%.9g")
