"""The traits of van Bergen et al. (2020), and two with a few strong interactions."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from krmmpy.data.genotypes import Genotypes
from krmmpy.runtime.errors import InputError, one_of, positive_number, whole_number
from krmmpy.runtime.memory import check_memory
from krmmpy.simulation.population import (
    N_DAMS,
    N_SIRES,
    Population,
    checked_seed,
    simulate_population,
)
from krmmpy.simulation.result import Simulation
from krmmpy.simulation.traits import COPIES, GeneAction

DOMINANCE_SD = 0.3
PAIRED_MAF = 0.2  # an interaction between rare alleles would be all but absent
PAIRED_ADDITIVE_SD = 0.35


@dataclass(frozen=True)
class Scenario:
    n_qtl: int = 300
    dominance: float = 0.0  # the mean of d / |a|
    form: tuple[int, int, int] | None = None  # all pairs interact, as f(x)·f(z) with this f
    paired: str | None = None  # the QTL are markers, and each interacts with one other


SCENARIOS = {
    "Base": Scenario(),
    "S10": Scenario(10),
    "S100": Scenario(100),
    "S1000": Scenario(1000),
    "D_medium": Scenario(dominance=0.6),
    "D_extreme": Scenario(dominance=1.2),
    "E_A": Scenario(form=(-1, 0, 1)),
    "E_C": Scenario(form=(0, 1, 1)),
    "E_I": Scenario(form=(0, 1, 2)),
    "E_sparse_product": Scenario(10, paired="product"),
    "E_sparse_complementary": Scenario(10, paired="complementary"),
}
PAPER_SCENARIOS = [name for name, scenario in SCENARIOS.items() if not scenario.paired]


def simulate(
    scenario: str = "Base",
    *,
    seed: int | None = None,
    n_train: int = 500,
    n_test: int = 2000,
    n_markers: int = 5000,
    n_sires: int = N_SIRES,
    n_dams: int = N_DAMS,
    n_qtl: int | None = None,
    heritability: float = 0.5,
) -> Simulation:
    """Simulate a livestock population and one trait, y = g + e, whose true g is known.

    Parameters
    ----------
    scenario : str
        Additive: "Base" (300 QTL), "S10", "S100", "S1000". With dominance: "D_medium",
        "D_extreme". With all pairs of QTL interacting: "E_A", "E_C", "E_I". With five
        interacting pairs of markers: "E_sparse_product", "E_sparse_complementary".
    seed : int, optional
        With the same seed and sizes, all scenarios have the same population.
    n_train, n_test : int
        How many lines are sampled from generation 14, and from generation 15.
    n_sires, n_dams : int
        The parents of each generation. Fewer give larger families. The paper states 50 sires;
        the default is calibrated to its accuracies.
    n_qtl : int, optional
        Replaces the scenario's number of QTL.
    heritability : float
        In the broad sense: var(g) / var(y). g has mean 0 and variance 1.

    Examples
    --------
    >>> sim = simulate("S10", seed=1, n_train=100, n_test=50, n_markers=200)
    >>> sim.X_train.shape, sim.y_train.shape, sim.g_test.shape
    ((100, 200), (100,), (50,))
    """
    _, design = _checked(scenario, n_qtl, heritability)
    sizes = {"n_train": n_train, "n_test": n_test, "n_sires": n_sires, "n_dams": n_dams}
    if design.n_qtl > 2000:
        sizes["n_loci"] = design.n_qtl
    population = simulate_population(seed=seed, n_markers=n_markers, **sizes)
    return simulate_trait(population, scenario, n_qtl=n_qtl, heritability=heritability)


def simulate_trait(
    population: Population,
    scenario: str = "Base",
    *,
    seed: int | None = None,
    n_qtl: int | None = None,
    heritability: float = 0.5,
) -> Simulation:
    """Simulate a trait on an existing population, with the options of `simulate`.

    `seed` is the population's unless given. With one seed, the dominance and all-pairs
    scenarios have the QTL and additive effects of "Base", as in the paper.
    """
    name, design = _checked(scenario, n_qtl, heritability)
    seed = population.seed if seed is None else checked_seed(seed)
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    if design.paired:
        action = _paired_action(rng, population.genotypes, design)
    else:
        shared = np.random.default_rng([seed, design.n_qtl])
        qtl = _pick(shared, population.loci, design.n_qtl, 0.0)
        action = _paper_action(rng, qtl, shared.standard_normal(design.n_qtl), design)
    values = action.parts()
    sd = values.sum(axis=1).std(ddof=0)
    if sd < 1e-9:
        raise InputError("All lines have the same genetic value. Simulate more lines or QTL.")
    values = (values - values.mean()) / sd
    values.insert(0, "genetic_value", values.sum(axis=1))
    noise = np.sqrt(1 / heritability - 1) * rng.standard_normal(len(values))
    values.insert(0, "phenotype", values["genetic_value"] + noise)
    return Simulation(name, population, values, _qtl_table(action, sd, bool(design.paired)))


def _checked(scenario: str, n_qtl: int | None, heritability: float) -> tuple[str, Scenario]:
    name = one_of("The scenario", scenario, SCENARIOS)
    design = SCENARIOS[name]
    if n_qtl is not None:
        design = replace(design, n_qtl=whole_number("n_qtl", n_qtl))
    if design.paired and design.n_qtl % 2:
        raise InputError(f"The QTL of {name} come in pairs, so n_qtl must be even.")
    if design.paired or design.form:
        check_memory(32 * design.n_qtl**2, "Epistasis among so many QTL", "Lower n_qtl.")
    if positive_number("heritability", heritability) > 1:
        raise InputError(f"heritability must be at most 1, not {heritability!r}.")
    return name, design


def _pick(rng: np.random.Generator, loci: Genotypes, count: int, min_maf: float) -> Genotypes:
    """Random loci, in random order, among those with at least this minor allele frequency."""
    eligible = np.flatnonzero(np.abs(loci.dosages.summary.mean - 1) <= 1 - 2 * min_maf)
    if len(eligible) < count:
        raise InputError(
            f"The trait needs {count} QTL, but only {len(eligible)} loci can serve. "
            "Lower n_qtl, or simulate more markers or loci."
        )
    chosen = rng.choice(eligible, count, replace=False)
    assert loci.map is not None
    dosages, places = loci.dosages.take_markers(chosen), loci.map.iloc[chosen]
    return replace(loci, dosages=dosages, markers=loci.markers[chosen], map=places)


def _paper_action(
    rng: np.random.Generator, qtl: Genotypes, additive: np.ndarray, design: Scenario
) -> GeneAction:
    m, size = design.n_qtl, np.abs(additive)
    degree = rng.normal(design.dominance, DOMINANCE_SD, m) if design.dominance else 0.0
    action = GeneAction(qtl, additive, degree * size)
    if design.form:
        factors = np.triu(rng.standard_normal((m, m)), 1)
        action.epistasis = (factors + factors.T) * np.sqrt(np.outer(size, size))
        action.forms = np.tile(np.array(design.form, float), (m, 1))
    return action


def _paired_action(rng: np.random.Generator, markers: Genotypes, design: Scenario) -> GeneAction:
    """QTL 0 interacts with QTL 1, QTL 2 with QTL 3, and so on."""
    m = design.n_qtl
    qtl = _pick(rng, markers, m, PAIRED_MAF)
    epistasis = np.kron(np.diag(rng.standard_normal(m // 2)), [[0, 1], [1, 0]])
    mean = qtl.dosages.summary.mean[:, None]
    if design.paired == "product":
        additive, forms = PAIRED_ADDITIVE_SD * rng.standard_normal(m), COPIES - mean
    else:
        additive, forms = np.zeros(m), np.where(mean < 1, COPIES > 0, COPIES < 2).astype(float)
    return GeneAction(qtl, additive, np.zeros(m), epistasis, forms)


def _qtl_table(action: GeneAction, sd: float, paired: bool) -> pd.DataFrame:
    qtl = action.qtl
    assert qtl.map is not None
    table = qtl.map[["chrom", "pos"]].astype({"pos": int}).rename_axis("qtl")
    table["frequency"] = qtl.dosages.summary.mean / 2
    table["additive"], table["dominance"] = action.additive / sd, action.dominance / sd
    if paired and action.epistasis is not None:
        table["partner"] = qtl.markers[np.arange(len(table)) ^ 1]
        table["interaction"] = action.epistasis.sum(axis=1) / sd
    return table
