import meioses
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm, truncnorm

import krmmpy as kp
from krmmpy.breeding import progeny
from krmmpy.data.writers import write_plink

pytestmark = pytest.mark.filterwarnings("ignore::krmmpy.runtime.errors.Note")


def programme(inbred, n=80, p=60, seed=0):
    rng = np.random.default_rng(seed)
    places = meioses.genetic_map(rng, p)
    first, second = meioses.haplotypes(rng, 2 * n, places).reshape(2, n, p)
    second = first if inbred else second
    X = pd.DataFrame(first + second, [f"L{i}" for i in range(n)], places["marker"].tolist())
    y = X @ rng.standard_normal(p) + rng.standard_normal(n)
    return X, y, places, (first, second), kp.GBLUP().fit(X, y)


def write_vcf(path, X, places, first, second, extra=""):
    sites = {"#CHROM": places["chrom"], "POS": (places["cM"] * 1e6).astype(int) + 1}
    sites |= {"ID": X.columns, "REF": "A", "ALT": "G", "QUAL": ".", "FILTER": ".", "INFO": "."}
    calls = pd.DataFrame(np.char.add(np.char.add(first.T.astype(str), "|"), second.T.astype(str)))
    table = pd.DataFrame(sites).assign(FORMAT="GT" + ":PS" * bool(extra))
    table = table.join(calls.set_axis(X.index, axis=1) + extra)
    header = '##fileformat=VCFv4.3\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Call">\n'
    path.write_text(header + table.to_csv(sep="\t", index=False))
    return path


@pytest.mark.parametrize("kind", ["dh", "ril", "f1"])
def test_progeny_are_as_simulated_meioses_give_them(kind):
    X, _, places, haplotypes, model = programme(kind != "f1")
    pairs = [("L0", "L1"), ("L2", "L7"), ("L5", "L3")]
    table = kp.crosses(model, X, places, pairs=pairs, progeny=kind, phase=haplotypes[0])
    rng = np.random.default_rng(1)
    for row in table.itertuples():
        one, other = (np.array(haplotypes)[:, X.index.get_loc(name)] for name in row[1:3])
        values = model.predict(meioses.progeny(rng, kind, one, other, places, 12_000))
        assert row.sd == pytest.approx(values.std(), rel=0.03)
        assert row.mean == pytest.approx(values.mean(), abs=0.04 * row.sd)


@given(st.integers(0, 100), st.sampled_from(["dh", "ril"]), st.sampled_from([7, 2**21]))
def test_the_running_sums_are_the_quadratic_form(seed, kind, block):
    X, _, places, _, model = programme(True, 12, 25, seed)
    gaps = np.abs(np.subtract.outer(*[places["cM"].to_numpy()] * 2))
    r = np.where(np.equal.outer(*[places["chrom"].to_numpy()] * 2), -np.expm1(-gaps / 50) / 2, 0.5)
    correlations = 1 - 2 * (r if kind == "dh" else 2 * r / (1 + 2 * r))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(progeny, "_BLOCK", block * len(X))
        table = kp.crosses(model, X, places, progeny=kind)
    u = (X.loc[table["parent1"]].to_numpy() - X.loc[table["parent2"]].to_numpy()) / 2
    u *= model.marker_effects_.to_numpy()
    assert len(table) == 66
    np.testing.assert_allclose(table["sd"] ** 2, ((u @ correlations) * u).sum(1), 2e-3, 1e-9)


@pytest.mark.parametrize("ploidy", [2, 4])
def test_without_phase_each_marker_segregates_alone(ploidy):
    rng = np.random.default_rng(0)
    X = rng.binomial(ploidy, 0.5, (60, 30))
    model = kp.GBLUP().fit(X, X @ rng.standard_normal(30))
    with pytest.warns(kp.Note, match="100% of the heterozygous calls have no phase"):
        (sd,) = kp.crosses(model, X, pairs=[(0, 1)])["sd"]
    offspring = sum(rng.hypergeometric(x, ploidy - x, ploidy // 2, (20_000, 30)) for x in X[:2])
    assert sd == pytest.approx(model.predict(offspring).std(), rel=0.02)


def test_usefulness_follows_the_direction_and_the_selected_share():
    X, y, places, _, model = programme(True)
    table = kp.crosses(model, X, places, selected=0.05)
    assert table.columns.tolist() == [
        "parent1",
        "parent2",
        "mean",
        "sd",
        "usefulness",
        "coancestry",
    ]
    intensity = truncnorm.mean(norm.isf(0.05), np.inf)
    np.testing.assert_allclose(table["usefulness"], table["mean"] + intensity * table["sd"])
    assert table["usefulness"].is_monotonic_decreasing
    pd.testing.assert_frame_equal(kp.crosses(model, X, places, selected=0.05, top=9), table[:9])
    lower = kp.crosses(kp.GBLUP().fit(X, -y, lower_is_better=True), X, places, selected=0.05)
    np.testing.assert_allclose(lower["usefulness"], -table["usefulness"], atol=1e-5)


def test_coancestry_is_the_share_of_heterozygosity_lost():
    X, _, places, _, model = programme(False)
    table, f = kp.crosses(model, X, pairs=[("L0", "L1"), ("L2", "L2")]), X / 2
    one, other = (f.loc[table[name]].to_numpy() for name in ("parent1", "parent2"))
    expected = 1 - (one + other - 2 * one * other).sum(1) / (2 * f.mean() @ (1 - f.mean()))
    np.testing.assert_allclose(table["coancestry"], expected)


def test_the_coding_and_the_markers_order_do_not_matter():
    X, y, places, _, model = programme(True)
    expected = kp.crosses(model, X, places, top=30).drop(columns=["parent1", "parent2"])
    for coded in X / 2, X - 1, 2 - X:
        found = kp.crosses(kp.GBLUP().fit(coded, y), coded.iloc[:, ::-1], places[::-1], top=30)
        np.testing.assert_allclose(found[expected.columns], expected, atol=1e-5)


def test_an_index_works_as_one_trait(tmp_path):
    X, y, places, _, model = programme(True)
    other = kp.GBLUP().fit(X, X.iloc[:, :9].sum(axis=1) + y / 9, lower_is_better=True)
    kp.save(other, tmp_path / "b.krmm")
    models, weights = {"a": model, "b": tmp_path / "b.krmm"}, {"a": 2, "b": 3}
    found = kp.crosses(models, X, places, weights=weights, scale="units")
    model.marker_effects_ = 2 * model.marker_effects_ - 3 * other.marker_effects_
    alone = kp.crosses(model, X, places, pairs=found[:20]).set_index(["parent1", "parent2"])
    first = found[:20].set_index(["parent1", "parent2"])
    np.testing.assert_allclose(first["sd"], alone["sd"][first.index])
    index = pd.Series(2 * model.predict(X) - 3 * other.predict(X), X.index)
    means = (index[found["parent1"]].to_numpy() + index[found["parent2"]].to_numpy()) / 2
    np.testing.assert_allclose(found["mean"], means - index.mean(), atol=1e-9)


def test_a_joint_model_gives_each_trait():
    X, y, places, *_ = programme(True)
    joint = kp.GBLUP().fit(
        X, pd.DataFrame({"a": y, "b": X.iloc[:, :9].sum(axis=1) + y[::-1].values})
    )
    found = kp.crosses(joint, X, places, weights={"b": 1}, scale="units")
    np.testing.assert_allclose(found["sd"], kp.crosses(joint.traits_["b"], X, places)["sd"])


def test_a_vcf_gives_its_phase_and_positions(tmp_path):
    pytest.importorskip("cyvcf2")
    X, y, places, (first, second), _ = programme(False)
    vcf = write_vcf(tmp_path / "parents.vcf", X, places, first, second)
    model = kp.GBLUP().fit(kp.read_genotypes(vcf), y)
    expected = kp.crosses(model, X, places, phase=pd.DataFrame(second, X.index, X.columns)[::-1])
    with pytest.warns(kp.Note, match="1 cM to a megabase"):
        np.testing.assert_allclose(kp.crosses(model, vcf)["sd"], expected["sd"], 1e-5)
    swapped = write_vcf(tmp_path / "swapped.vcf", X, places, 1 - first, 1 - second)
    swapped.write_text(swapped.read_text().replace("\tA\tG\t", "\tG\tA\t"))
    np.testing.assert_allclose(kp.crosses(model, swapped)["sd"], expected["sd"], 1e-5)
    with pytest.warns(kp.Note, match="100% of the heterozygous calls have no phase"):
        kp.crosses(model, write_vcf(tmp_path / "blocks.vcf", X, places, first, second, ":7"))


@pytest.mark.parametrize("unit", [1, 100])
def test_plinks_genetic_positions_are_used(tmp_path, unit):
    X, y, places, _, model = programme(True)
    genotypes = kp.Genotypes.from_frame(X)
    genotypes.map = kp.read_map(places).assign(counted="A", other="C")
    genotypes.map = genotypes.map.assign(pos=np.arange(60) * 1e6, cM=genotypes.map["cM"] / unit)
    write_plink(genotypes, tmp_path / "lines")
    expected = kp.crosses(model, X, places)["sd"]
    np.testing.assert_allclose(kp.crosses(model, tmp_path / "lines.bed")["sd"], expected, 1e-5)
    np.testing.assert_allclose(kp.crosses(model, X, tmp_path / "lines.bim")["sd"], expected, 1e-5)


def test_what_is_assumed_without_a_map_is_said():
    X, _, places, _, model = programme(True)
    with pytest.warns(kp.Note, match="There is no map"):
        found = kp.crosses(model, X)
    with pytest.warns(kp.Note, match="58 markers have no position"):
        apart = kp.crosses(model, X, places[:2].assign(chrom=[1, 2]))
    np.testing.assert_allclose(found["sd"], apart["sd"])


def test_only_unlike_sexes_are_paired():
    X, *_, model = programme(False, n=10)
    table = kp.crosses(model, X, sex=pd.Series([*"MMMFFFFFFF"], X.index))
    assert len(table) == 21 and set(table["parent1"]) == {"L0", "L1", "L2"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": [("L0", "nobody")]}, "not among the parents: 'nobody'"),
        ({"pairs": [("L0", "L1", "L2")]}, "two columns"),
        ({"selected": 10}, "at most 1"),
        ({"progeny": "f2"}, "progeny"),
        ({"phase": np.full((80, 60), 2)}, "hold 0, 1 or NaN"),
        ({"sex": {"L0": 1}}, "must be M or F"),
        ({"top": 0}, "top"),
    ],
)
def test_bad_input_is_named(options, message):
    X, *_, model = programme(False)
    with pytest.raises(kp.InputError, match=message):
        kp.crosses(model, X, **options)


def test_a_model_without_marker_effects_is_refused():
    X, y, *_ = programme(True)
    with pytest.raises(kp.InputError, match="This RKHS has no marker effects"):
        kp.crosses(kp.RKHS().fit(X, y), X)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("marker,chrom\na,1\n", "needs the columns"),
        ("marker,chrom,cM\na,1,2\na,1,3\n", "several rows"),
        ("marker,chrom,cM\na,1,2\nb,1,x\n", "row 3.*'x' is no position"),
        ("marker,chrom,cM\na,1,25000000\n", "base pairs"),
        ("marker,chrom,pos\na,1,12.5\n", "call the column cM"),
    ],
)
def test_a_faulty_map_is_named(tmp_path, text, message):
    (tmp_path / "map.csv").write_text(text)
    with pytest.raises(kp.InputError, match=message):
        kp.read_map(tmp_path / "map.csv")
