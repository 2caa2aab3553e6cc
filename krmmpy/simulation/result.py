"""A simulated trait with its population, and their files."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from krmmpy.data.dosages import BLOCK_VALUES
from krmmpy.data.genotypes import Genotypes
from krmmpy.data.writers import write_plink, write_table
from krmmpy.runtime import progress
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.errors import InputError, one_of
from krmmpy.runtime.files import FilePath, staged
from krmmpy.simulation.population import Population

FORMATS = ("csv", "plink")
GENOTYPE_FILES = [f"genotypes.{form}" for form in ("csv", "bed", "bim", "fam")]


@dataclass(eq=False)
class Simulation:
    """What `simulate` returns.

    Attributes
    ----------
    X_train, X_test : Genotypes
        Packed markers. `np.asarray` or `.to_frame()` gives the dosages.
    y_train, y_test, g_train, g_test : pandas.Series
        Phenotypes and true total genetic values, by ID.
    families_train, families_test : pandas.Series
        Each line's sire. `population.lines` also has its dam.
    values : pandas.DataFrame
        Each line's `phenotype` and `genetic_value`, and the parts of the latter: `additive`
        (the breeding value), `dominance` and `epistatic`.
    qtl : pandas.DataFrame
        The causal loci, with their places, allele frequencies and gene action.
    """

    scenario: str
    population: Population
    values: pd.DataFrame
    qtl: pd.DataFrame

    def __repr__(self) -> str:
        return f"<Simulation of {self.scenario} on {self.population!r}>"

    @property
    def X_train(self) -> Genotypes:
        return self.population.X_train

    @property
    def X_test(self) -> Genotypes:
        return self.population.X_test

    @property
    def y_train(self) -> pd.Series:
        return self._of("train", self.values["phenotype"])

    @property
    def y_test(self) -> pd.Series:
        return self._of("test", self.values["phenotype"])

    @property
    def g_train(self) -> pd.Series:
        return self._of("train", self.values["genetic_value"])

    @property
    def g_test(self) -> pd.Series:
        return self._of("test", self.values["genetic_value"])

    @property
    def families_train(self) -> pd.Series:
        return self._of("train", self.population.lines["sire"]).rename("family")

    @property
    def families_test(self) -> pd.Series:
        return self._of("test", self.population.lines["sire"]).rename("family")

    @property
    def variance_partition(self) -> pd.Series:
        """Each part's variance as a share of var(g). Linkage keeps the sum from being just 1."""
        variances = self.values[["additive", "dominance", "epistatic"]].var()
        return (variances / self.values["genetic_value"].var()).round(12).rename("share")

    def _of(self, subset: str, column: pd.Series) -> pd.Series:
        return column[self.population.lines["set"] == subset]

    def write(
        self, folder: FilePath, formats: str | Iterable[str] = FORMATS, *, trait: str = "trait"
    ) -> list[Path]:
        """Write the files into `folder`, all or none, and return their paths.

        All lines' markers go to genotypes.csv ("csv") and genotypes.bed, .bim and .fam
        ("plink"). phenotypes.csv has the training lines' `trait` and `family`. The answers are in
        true_values.csv, qtl.csv and variance_partition.csv. Earlier genotypes files in any of these
        formats are replaced or removed, since they would not match.
        """
        formats = [formats] if isinstance(formats, str) else formats
        formats = {one_of("A format", name, FORMATS) for name in formats}
        if trait in ("", "id", "family"):
            raise InputError(f"The trait cannot be named {trait!r}.")
        tables = {
            "phenotypes": pd.concat([self.y_train.rename(trait), self.families_train], axis=1),
            "true_values": self.population.lines.join(self.values),
            "qtl": self.qtl,
            "variance_partition": self.variance_partition.rename_axis("part"),
        }
        with staged(folder, supersedes=GENOTYPE_FILES) as scratch:
            for name, table in tables.items():
                write_table(table.reset_index(), scratch / f"{name}.csv")
            if "csv" in formats:
                _write_calls(self.population.genotypes, scratch / "genotypes.csv")
            if "plink" in formats:
                write_plink(self.population.genotypes, scratch / "genotypes")
            return sorted(Path(folder, path.name) for path in scratch.iterdir())


def _write_calls(genotypes: Genotypes, path: Path) -> None:
    """Stream complete calls as CSV. Each is one digit, so a row is laid out as an array."""
    n, p = genotypes.shape
    with path.open("wb") as file, progress.task("Writing genotypes", n) as advance:
        file.write(",".join(["id", *genotypes.markers]).encode() + b"\n")
        for lines in spans(n, BLOCK_VALUES // p):
            calls = genotypes.dosages.take_lines(lines).block(dtype=np.float32).astype(np.uint8)
            text = np.full((calls.shape[1], 2 * p), ord(","), np.uint8)
            text[:, 1::2] = calls.T + ord("0")
            for name, row in zip(genotypes.ids[lines], text, strict=True):
                file.write(name.encode() + row.tobytes() + b"\n")
            advance(len(text))
