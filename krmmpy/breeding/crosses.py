"""What to expect of the progeny of each cross."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.special import ndtri

from krmmpy.breeding.coancestry import marker_coancestry
from krmmpy.breeding.linkage import Linkage
from krmmpy.breeding.parents import FEMALE, ByLine, Index, Markers, Models, rows_of, sexes_of
from krmmpy.breeding.phase import Phase
from krmmpy.breeding.progeny import Segregation, kind_of_progeny
from krmmpy.data.genotypes import Genotypes, text_labels
from krmmpy.data.readers.genetic_map import read_map, with_positions
from krmmpy.data.readers.genotypes import read_genotypes
from krmmpy.data.readers.tables import Source
from krmmpy.models.markers import marker_effects
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.errors import InputError, positive_number, whole_number
from krmmpy.runtime.files import FilePath
from krmmpy.runtime.memory import check_memory

Parents: TypeAlias = Genotypes | pd.DataFrame | np.ndarray | FilePath
_PAIRS_AT_ONCE = 2**20


def crosses(
    model: Models,
    parents: Parents,
    genetic_map: Source | None = None,
    *,
    pairs: pd.DataFrame | Iterable[tuple[object, object]] | None = None,
    progeny: str = "auto",
    selected: float = 0.1,
    phase: pd.DataFrame | np.ndarray | None = None,
    cm_per_mb: float = 1.0,
    sex: ByLine | None = None,
    top: int | None = None,
    weights: Mapping[str, float] | None = None,
    directions: Mapping[str, str] | None = None,
    scale: str = "sd",
) -> pd.DataFrame:
    """The mean, standard deviation and usefulness of the progeny of crosses, best first.

    Usefulness is mean + i·sd, the mean of the progeny that selection of intensity i keeps.

    Parameters
    ----------
    model : fitted estimator, path, list or dict
        With marker effects: a model, a saved one, a folder of `krmmpy fit`, or several of these.
    parents : Genotypes, DataFrame or path
        The candidates. A phased VCF file also gives their phase.
    genetic_map : DataFrame or path, optional
        With the columns `marker`, `chrom` and `cM`. By default, the positions that came with the
        model's or the parents' genotypes.
    pairs : DataFrame or list of pairs, optional
        The crosses, as two columns of IDs; by default, every pair of parents.
    progeny : "auto", "dh", "ril" or "f1"
        Doubled haploids or recombinant inbreds of the F1, or the parents' own offspring.
        By default "dh" if the parents are inbred, and otherwise "f1".
    selected : float
        The share of the progeny that will be kept, which sets i.
    phase : DataFrame or array, optional
        Like `parents`, but with the copies (0 or 1) of the counted allele on the first haplotype.
    cm_per_mb : float
        For physical positions, where there are no genetic ones.
    sex : Series or dict, optional
        "M" or "F" by ID. Only those of unlike sex are then paired, with the male as `parent1`.
    top : int, optional
        Give only so many of the best crosses.
    weights, directions, scale
        An index of several traits, as in `select`.

    Returns
    -------
    DataFrame
        `parent1`, `parent2`, `mean`, `sd`, `usefulness` and `coancestry`.

    Examples
    --------
    >>> import krmmpy as kp
    >>> lines = pd.DataFrame({"a": [2, 0, 2, 0], "b": [0, 2, 2, 0]}, index=[*"PQRS"])
    >>> model = kp.GBLUP().fit(lines, lines.sum(axis=1) + [0.01, 0, 0, 0])
    >>> places = pd.DataFrame({"marker": ["a", "b"], "chrom": 1, "cM": [0, 10]})
    >>> table = crosses(model, lines, places, pairs=[("P", "Q"), ("R", "S")])
    >>> table[["parent1", "mean", "sd"]].round(1).to_numpy().tolist()
    [['R', 2.0, 1.9], ['P', 2.0, 0.6]]
    """
    source, parents = parents, read_parents(parents)
    index = Index.of(model, parents, weights, directions, scale)
    options = Progeny(progeny, selected, genetic_map, cm_per_mb)
    everyone = np.arange(len(index.values))
    phased = Phase(source if phase is None else phase, parents, phase is not None)
    if pairs is None:
        found = Crosses.of(index, parents, everyone, options, phased)
        return found.every(sexes_of(sex, found.ids), top)
    rows, ends = np.unique(pair_rows(index.values.index, pairs), return_inverse=True)
    return Crosses.of(index, parents, rows, options, phased).listed(ends.reshape(2, -1), top)


def read_parents(parents: Parents) -> Genotypes | pd.DataFrame | np.ndarray:
    return read_genotypes(parents) if isinstance(parents, str | os.PathLike) else parents


def pair_rows(ids: pd.Index, pairs: pd.DataFrame | Iterable[tuple[object, object]]) -> np.ndarray:
    """2 × crosses."""
    table = pd.DataFrame(pairs if isinstance(pairs, pd.DataFrame | np.ndarray) else list(pairs))
    if {"parent1", "parent2"} <= set(table):
        table = table[["parent1", "parent2"]]
    if table.shape[1] != 2 or table.empty:
        raise InputError("pairs must have a row for each cross, and two columns of IDs.")
    return np.array([rows_of(ids, column) for _, column in table.items()])


@dataclass(frozen=True)
class Progeny:
    """The arguments of `crosses` that describe them."""

    kind: str = "auto"
    selected: float = 0.1
    genetic_map: Source | None = None
    cm_per_mb: float = 1.0

    @property
    def intensity(self) -> float:
        if positive_number("The selected share", self.selected) > 1:
            raise InputError(f"The selected share must be at most 1, not {self.selected!r}.")
        return float(np.exp(-(ndtri(self.selected) ** 2) / 2) / np.sqrt(2 * np.pi) / self.selected)

    def linkage(self, markers: Markers, parents: object) -> Linkage:
        panel, count = markers.panel, len(markers.panel.used)
        names, places = text_labels(range(count)) if panel.names is None else panel.names, panel.map
        if self.genetic_map is not None:
            places = with_positions(places, names, read_map(self.genetic_map))
        elif isinstance(parents, Genotypes) and parents.map is not None:
            theirs = parents.map.set_axis(parents.markers).reindex(names).fillna({"chrom": ""})
            places = max(places, theirs, key=_detail)
        return Linkage.of(places, count, positive_number("cm_per_mb", self.cm_per_mb))


def _detail(places: pd.DataFrame | None) -> tuple[int, ...]:
    return () if places is None else tuple(places.reindex(columns=["cM", "pos"]).count())


@dataclass(frozen=True)
class Crosses:
    """All that any cross among some parents needs."""

    values: pd.Series
    sign: int
    intensity: float
    segregation: Segregation
    coancestry: np.ndarray

    @classmethod
    def of(
        cls,
        index: Index,
        parents: object,
        rows: np.ndarray,
        progeny: Progeny,
        phase: Phase,
        coancestry: np.ndarray | None = None,
    ) -> "Crosses":
        """Among these rows of the parents. Their `coancestry` is by default the markers'."""
        for model in index.models.values():
            marker_effects(model)  # refuses a model without them
        intensity, markers = progeny.intensity, Markers.of(index, parents).take(rows)
        kind = kind_of_progeny(progeny.kind, markers)
        phased = phase.at(markers) if kind == "f1" else None
        if kind == "f1" and phased is None:  # the map would then change nothing
            linkage = Linkage(np.arange(len(markers.panel.used)), np.zeros(len(markers.panel.used)))
        else:
            linkage = progeny.linkage(markers, parents)
        coancestry = marker_coancestry(markers) if coancestry is None else coancestry
        phased = phased and phased.take_lines(rows)
        segregation = Segregation.of(markers, markers.effects(index), linkage, kind, phased)
        return cls(index.values.iloc[rows], index.sign, intensity, segregation, coancestry)

    @property
    def ids(self) -> pd.Index:
        return self.values.index

    def listed(self, pairs: np.ndarray, top: int | None = None) -> pd.DataFrame:
        """`pairs` is 2 × crosses."""
        first, second = self._best(pairs, top)
        mean, sd = self._moments(first, second)
        return pd.DataFrame(
            {
                "parent1": self.ids[first],
                "parent2": self.ids[second],
                "mean": mean,
                "sd": sd,
                "usefulness": mean + self.sign * self.intensity * sd,
                "coancestry": self.coancestry[first, second],
            }
        )

    def every(self, sexes: np.ndarray, top: int | None) -> pd.DataFrame:
        if (n := len(sexes)) < 2:
            raise InputError("A cross needs two parents.")
        if top is None:
            check_memory(80.0 * n**2, f"Listing all crosses of {n:,} parents", "Give top (--top).")
        kept = [self._best(pairs, top) if top else pairs for pairs in _all_pairs(sexes)]
        return self.listed(np.hstack(kept), top)

    def _moments(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self.values.to_numpy()
        return (values[first] + values[second]) / 2, self.segregation.deviations(first, second)

    def _best(self, pairs: np.ndarray, top: int | None) -> np.ndarray:
        mean, sd = self._moments(*pairs)
        order = np.argsort(-self.sign * mean - self.intensity * sd, kind="stable")
        return pairs[:, order[: None if top is None else whole_number("top", top)]]


def _all_pairs(sexes: np.ndarray) -> Iterator[np.ndarray]:
    everyone = np.arange(len(sexes))
    for rows in spans(len(sexes), _PAIRS_AT_ONCE // len(sexes)):
        if sexes.any():
            allowed = (sexes[rows, None] != FEMALE) & (sexes == FEMALE)
        else:
            allowed = everyone[rows, None] < everyone
        first, second = np.nonzero(allowed)
        yield np.array([first + rows.start, second])
