import itertools

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import krmmpy as kp
from krmmpy.simulation.population import simulate_population
from krmmpy.simulation.scenarios import SCENARIOS, simulate_trait
from krmmpy.simulation.traits import GeneAction

SMALL = {"n_train": 61, "n_test": 30, "n_markers": 103, "n_dams": 40}


@pytest.fixture(scope="module")
def paper():
    return simulate_population(seed=1)


def test_the_papers_sizes_and_an_even_marker_spectrum(paper):
    assert paper.X_train.shape == (500, 5000) and paper.X_test.shape == (2000, 5000)
    assert paper.lines.groupby("set")["sire"].nunique().tolist() == [15, 15]
    counts, _ = np.histogram(paper.genotypes.dosages.summary.mean, 5, (0, 2))
    np.testing.assert_allclose(counts, 1000, rtol=0.2)
    by_chromosome = paper.genotypes.map.groupby("chrom")["pos"]
    assert (by_chromosome.size() == 500).all() and by_chromosome.diff().min() > 0


def test_offspring_inherit_from_their_stated_parents():
    population = simulate_population(seed=2, **{**SMALL, "n_train": 400})
    X, young = population.genotypes.to_frame(), population.lines.query("set == 'test'")
    sire, dam, child = (X.loc[ids].to_numpy() for ids in (young["sire"], young["dam"], young.index))
    assert (child >= sire // 2 + dam // 2).all()
    assert (child <= np.ceil(sire / 2) + np.ceil(dam / 2)).all()


def test_linkage_disequilibrium_decays_with_distance(paper):
    X = np.asarray(paper.X_test)[:, :500]
    r2 = np.corrcoef(X[:, X.std(axis=0) > 0.3].T) ** 2
    near, middle, far = (np.diagonal(r2, lag).mean() for lag in (1, 20, 200))
    assert near > 2 * middle > 4 * far


@pytest.mark.parametrize(
    ("scenario", "shares"),
    [
        ("Base", (1, 0, 0)),
        ("D_medium", (0.854, 0.161, 0)),
        ("D_extreme", (0.636, 0.386, 0)),
        ("E_A", (0.657, 0, 0.366)),
        ("E_C", (0.658, 0.225, 0.116)),
        ("E_I", (0.896, 0, 0.127)),
    ],
)
def test_variance_shares_are_near_table_1(paper, scenario, shares):
    found = sum(simulate_trait(paper, scenario, seed=s).variance_partition for s in range(5)) / 5
    np.testing.assert_allclose(found, shares, atol=0.1)
    np.testing.assert_array_equal(found == 0, np.equal(shares, 0))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_scenario_has_its_heritability(paper, scenario):
    sim = simulate_trait(paper, scenario, heritability=0.3)
    g, y = sim.values["genetic_value"], sim.values["phenotype"]
    assert (g.mean(), g.var(ddof=0)) == pytest.approx((0, 1))
    assert g.var() / y.var() == pytest.approx(0.3, abs=0.03)
    assert len(sim.qtl) == SCENARIOS[scenario].n_qtl
    assert sim.y_train.index.equals(sim.X_train.ids) and sim.g_test.index.equals(sim.X_test.ids)


def test_parts_add_up_to_the_gene_action_and_are_orthogonal():
    rng = np.random.default_rng(0)
    X = np.array(list(itertools.product([0, 1, 1, 2], [0, 0, 0, 1, 2], [0, 2, 2], [1])))
    a, d, forms = rng.standard_normal(4), rng.standard_normal(4), rng.standard_normal((4, 3))
    upper = np.triu(rng.standard_normal((4, 4)), 1)
    parts = GeneAction(
        kp.Genotypes.from_frame(pd.DataFrame(X)), a, d, upper + upper.T, forms
    ).parts()
    f = forms[np.arange(4), X]
    g = X @ a + (X == 1) @ d + np.einsum("ik,kl,il->i", f, upper, f)
    np.testing.assert_allclose(parts.sum(axis=1), g - g.mean(), atol=1e-12)
    np.testing.assert_allclose(parts.corr(), np.eye(3), atol=1e-12)
    np.testing.assert_allclose(parts["additive"], X @ np.linalg.lstsq(X, g)[0] - g.mean())


def test_the_qtl_table_gives_the_true_values(paper):
    sim = simulate_trait(paper, "D_extreme")
    X = paper.loci.to_frame()[sim.qtl.index]
    g = X @ sim.qtl["additive"] + (X == 1).astype(float) @ sim.qtl["dominance"]
    np.testing.assert_allclose(g - g.mean(), sim.values["genetic_value"], atol=1e-10)
    base = simulate_trait(paper).qtl
    assert base.index.equals(sim.qtl.index)
    assert base["additive"].corr(sim.qtl["additive"]) == pytest.approx(1)


@pytest.mark.parametrize("form", ["product", "complementary"])
def test_sparse_epistasis_is_between_five_pairs_of_markers(paper, form):
    sim = simulate_trait(paper, f"E_sparse_{form}")
    qtl, X = sim.qtl, paper.genotypes.to_frame()[sim.qtl.index]
    minor = X.where(np.tile(X.mean() < 1, (len(X), 1)), 2 - X)
    f = X - X.mean() if form == "product" else (minor > 0) * 1.0
    g = X @ qtl["additive"] + (f * f[qtl["partner"]].to_numpy()) @ qtl["interaction"] / 2
    np.testing.assert_allclose(g - g.mean(), sim.values["genetic_value"], atol=1e-10)


def test_a_seed_repeats_on_any_threads_and_shares_its_population():
    sim = kp.simulate("S10", **SMALL)
    with threadpool_limits(2):
        again = simulate_trait(simulate_population(seed=sim.population.seed, **SMALL), "s10")
    np.testing.assert_array_equal(sim.X_test, again.X_test)
    pd.testing.assert_frame_equal(sim.values, again.values)
    assert not np.array_equal(kp.simulate("S10", **SMALL).X_test, sim.X_test)


def test_the_smallest_and_largest_requests():
    sim = kp.simulate(seed=1, n_train=5, n_test=0, n_markers=1, n_qtl=2500, heritability=1)
    assert sim.X_train.shape == (5, 1) and sim.X_test.shape == (0, 1) and len(sim.qtl) == 2500
    np.testing.assert_array_equal(sim.y_train, sim.g_train)


def test_files_read_back(tmp_path):
    sim = kp.simulate("E_C", seed=1, **SMALL)
    assert sim.write(tmp_path, trait="yield") == sorted(tmp_path.iterdir())
    for name in ("genotypes.csv", "genotypes.bed"):
        read = kp.read_genotypes(tmp_path / name).to_frame()
        pd.testing.assert_frame_equal(read, sim.population.genotypes.to_frame(), check_names=False)
    phenotypes = kp.read_phenotypes(tmp_path / "phenotypes.csv")
    np.testing.assert_allclose(phenotypes["yield"], sim.y_train)
    assert phenotypes["family"].tolist() == sim.families_train.tolist()
    truth = pd.read_csv(tmp_path / "true_values.csv", index_col="id")
    np.testing.assert_allclose(truth.loc[sim.g_test.index, "genetic_value"], sim.g_test)


def test_a_second_run_leaves_no_genotypes_of_the_first(tmp_path):
    kp.simulate(seed=1, **SMALL).write(tmp_path)
    kp.simulate(seed=2, **SMALL).write(tmp_path, "csv")
    assert [path.name for path in tmp_path.glob("genotypes.*")] == ["genotypes.csv"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scenario": "S5"}, "scenario must be one of"),
        ({"n_train": 1}, "n_train"),
        ({"seed": -1}, "seed"),
        ({"heritability": 50}, "at most 1"),
        ({"n_sires": 50}, "need as many dams"),
        ({"scenario": "E_sparse_product", "n_qtl": 3}, "must be even"),
        ({"scenario": "E_sparse_product", "n_markers": 5}, "needs 10 QTL"),
        ({"n_train": 10**8, "n_markers": 10**6}, "GB of memory"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(kp.InputError, match=message):
        kp.simulate(**{**SMALL, **settings})
