"""krmmpy simulate"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from krmmpy.cli import options
from krmmpy.cli.options import option
from krmmpy.cli.terminal import show
from krmmpy.runtime.errors import InputError, some
from krmmpy.runtime.files import matching, staged

TRAIT, TRUTH = "yield", "true_values.csv"
SIMULATED = (
    *(f"genotypes.{suffix}" for suffix in ("csv", "bed", "bim", "fam")),
    *("phenotypes.csv", "qtl.csv", "variance_partition.csv", TRUTH),
)
_SCENARIOS = (
    "Additive: Base, S10, S100, S1000. Dominance: D_medium, D_extreme. "
    "Epistasis: E_A, E_C, E_I, E_sparse_product, E_sparse_complementary."
)


def simulate(
    out: Annotated[Path, option("--out", "DIR", "The folder for the files.")],
    scenario: Annotated[str, option("--scenario", "NAME", _SCENARIOS)] = "Base",
    n_train: Annotated[int, option("--n-train", "N", "Lines with phenotypes.")] = 500,
    n_test: Annotated[int, option("--n-test", "N", "Candidates, a generation later.")] = 2000,
    n_markers: Annotated[int, option("--n-markers", "N", "Markers.")] = 5000,
    n_qtl: Annotated[int | None, option("--n-qtl", "N", "QTL, if not the scenario's.")] = None,
    heritability: Annotated[float, option("--heritability", "SHARE", "In the broad sense.")] = 0.5,
    formats: Annotated[
        options.Names, option("--format", "csv|plink", "The genotypes' format, if not both.")
    ] = None,
    seed: options.Seed = None,
) -> None:
    """Write a simulated population and trait, with their true genetic values."""
    from krmmpy.simulation import scenarios

    protect_real_data(out, SIMULATED)
    sizes = {"n_train": n_train, "n_test": n_test, "n_markers": n_markers}
    with staged(out, supersedes=SIMULATED) as scratch:
        result = scenarios.simulate(
            scenario, seed=seed, n_qtl=n_qtl, heritability=heritability, **sizes
        )
        paths = result.write(scratch, formats or ("csv", "plink"), trait=TRAIT)
    show(
        f"Simulated {result.scenario} with seed {result.population.seed}; the trait is {TRAIT}.",
        f"Wrote in {out}: {', '.join(path.name for path in paths)}",
    )


def protect_real_data(folder: Path, replaced: Iterable[str]) -> None:
    """A simulation's files have everyday names, so it replaces only an earlier simulation's."""
    present = [path.relative_to(folder) for path in matching(folder, replaced)]
    if present and not (folder / TRUTH).exists():
        raise InputError(
            f"{folder} holds {some(present)}, which no simulation wrote. Choose another --out."
        )
