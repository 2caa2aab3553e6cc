"""A pedigree as an estimator's X, perhaps with the genotypes of some of its members."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from krmmpy.data.genotypes import Genotypes
from krmmpy.data.readers.pedigree import read_pedigree
from krmmpy.data.readers.tables import Source
from krmmpy.kernels.basis import KernelRows, SuppliedBasis
from krmmpy.kernels.pedigree import Descent
from krmmpy.kernels.relationships import as_genotypes, pedigree_ploidy, relate, with_founders
from krmmpy.kernels.single_step import Relationships
from krmmpy.models.inputs import MarkerLines, MarkerPanel
from krmmpy.models.related import RelatedLines, RelatedPanel
from krmmpy.runtime.errors import InputError, note, some

GENETIC = "genetic"


class Pedigree(RelatedLines):
    """Everyone in a pedigree, as the X of `GBLUP`, `TrialModel` or `compare`.

    No matrix of everyone is formed. A fitted model predicts another `Pedigree` too, such as one
    that holds only new offspring: the parents that it knows keep their ancestry.

    Parameters
    ----------
    pedigree : DataFrame or path
        Whatever `read_pedigree` takes.
    genotypes : Genotypes or DataFrame, optional
        Of some members, for single step. A genotyped line that the pedigree lacks is a founder.
    ploidy, inbred, blend
        As in `single_step_matrix`.

    Examples
    --------
    >>> import krmmpy as kp
    >>> herd = pd.DataFrame({"id": [*"cdef"], "sire": [*"aabb"], "dam": [*"wxyz"]})
    >>> model = kp.GBLUP().fit(Pedigree(herd), pd.Series([9.0, 8, 3, 5], [*"cdef"]))
    >>> calves = pd.DataFrame({"id": ["g", "h"], "sire": ["e", "c"], "dam": ["f", "f"]})
    >>> model.rank(Pedigree(calves))["id"].tolist()
    ['c', 'h', 'f', 'g', 'e']
    """

    origin = "pedigree"

    def __init__(
        self,
        pedigree: Source,
        genotypes: Genotypes | pd.DataFrame | None = None,
        *,
        ploidy: int | None = None,
        inbred: bool = False,
        blend: float = 0.05,
    ) -> None:
        table = read_pedigree(pedigree)
        self.genotypes = None if genotypes is None else as_genotypes(genotypes)
        self.table = table if self.genotypes is None else with_founders(table, self.genotypes.ids)
        self.settings = pedigree_ploidy(ploidy, self.genotypes), bool(inbred), blend
        self.index: pd.Index = self.table.index.rename("id")
        self.members = np.arange(len(self.table))

    def __len__(self) -> int:
        return len(self.members)

    def __repr__(self) -> str:
        typed = "" if self.genotypes is None else f", {len(self.genotypes):,} genotyped"
        return f"<Pedigree of {len(self):,} individuals{typed}>"

    @cached_property
    def ancestry(self) -> "Ancestry":
        relationships, markers = relate(self.table, self.genotypes, *self.settings), None
        if self.genotypes is not None:
            markers = MarkerLines.of(self.genotypes).training(np.arange(len(self.genotypes)))[0]
        return Ancestry(self.table.index, relationships, *self.settings[:2], markers)

    def take(self, rows: np.ndarray) -> "Pedigree":
        part = copy(self)
        part.ancestry = self.ancestry
        part.members = self.members[rows]
        part.index = self.index[rows]
        part.ids = part.index
        return part

    def training(self, rows: np.ndarray) -> "tuple[PedigreePanel, PedigreeBasis]":
        basis = PedigreeBasis(self.ancestry, self.members[rows])
        return PedigreePanel(basis), basis

    def content(self) -> object:
        related, genotypes = self.ancestry.relationships, self.genotypes
        calls = None if genotypes is None else genotypes.dosages.fingerprints()
        parents = related.descent.sire, related.descent.dam
        return parents, self.members, related.typed, calls, self.settings

    def dams(self, rows: np.ndarray, named: pd.Categorical | None) -> pd.Categorical:
        """An unknown dam is one of her own, who is related to nobody."""
        dams = self.table["dam"].to_numpy()[self.members[rows]] if named is None else named
        labels = pd.Series(np.asarray(dams, object))
        labels = labels.mask(labels.isin(["0"]) & ("0" not in self.table.index))
        if not labels[rows >= 0].isin(self.table.index).any():
            raise InputError(
                f"The pedigree has none of the dams [{some(labels.dropna().unique(), 3)}]. "
                f"It has {some(self.table.index, 3)}."
            )
        if len(strays := labels[labels.notna() & ~labels.isin(self.table.index)].unique()):
            note(f"{len(strays)} dams are not in the pedigree, and are founders: {some(strays)}.")
        return pd.Categorical(labels.fillna(pd.Series("dam of " + self.index[rows])))


def as_related(X: object) -> RelatedLines | None:
    """X as lines, if it is a `Pedigree`, the result of `read_pedigree`, or `Hybrids`."""
    if isinstance(X, pd.DataFrame) and X.shape[1] == 2 and list(X) == ["sire", "dam"]:
        return Pedigree(X)
    return X if isinstance(X, RelatedLines) else None


@dataclass(frozen=True, eq=False)
class Ancestry:
    """All that is known of how a pedigree's members are related."""

    ids: pd.Index
    relationships: Relationships
    ploidy: int
    inbred: bool
    markers: MarkerPanel | None

    def __post_init__(self) -> None:
        if len(self.ids) != len(self.relationships):
            raise ValueError("The IDs do not fit the pedigree.")

    def with_members(self, table: pd.DataFrame) -> "Ancestry":
        """Add a pedigree's new individuals, after the others. Its parents come first."""
        old, known = self.relationships.descent, self.ids.get_indexer(table.index)
        ids = self.ids.append(table.index[known < 0])
        parents = np.array([ids.get_indexer(table[parent]) for parent in ("sire", "dam")])
        given, earlier = parents[:, known >= 0], np.array([old.sire, old.dam])[:, known[known >= 0]]
        if (changed := ((given >= 0) & (given != earlier) & (given != earlier[::-1])).any(0)).any():
            raise InputError(
                f"{some(table.index[known >= 0][changed])} had other parents when the model was "
                "fitted. Fit it again with the corrected pedigree."
            )
        if len(ids) == len(self.ids):
            return self
        sire, dam = np.hstack([[old.sire, old.dam], parents[:, known < 0]])
        descent = Descent.of(sire, dam, self.ploidy, self.inbred)
        return replace(self, ids=ids, relationships=replace(self.relationships, descent=descent))

    def with_genotypes(self, genotypes: Genotypes, model: str) -> "Ancestry":
        """Add those of members that had none, with the first ones' allele frequencies and scale."""
        related, rows = self.relationships, self.ids.get_indexer(genotypes.ids)
        if self.markers is None or related.genomic is None:
            raise InputError(f"This {model} was fitted without genotypes, so it cannot use any.")
        if not (new := np.flatnonzero(~np.isin(rows, related.typed))).size:
            return self
        aligned = self.markers.align(MarkerLines.of(genotypes), model)(slice(None))
        samples = [*related.genomic.samples, aligned.take_lines(new)]
        genomic, typed = replace(related.genomic, samples=samples), np.r_[related.typed, rows[new]]
        return replace(self, relationships=replace(related, typed=typed, genomic=genomic))


class PedigreeBasis(SuppliedBasis):
    """The training lines, as members of a pedigree."""

    def __init__(self, ancestry: Ancestry, members: np.ndarray) -> None:
        self.ancestry, self.members = ancestry, members

    @property
    def names(self) -> list[str]:
        return [GENETIC]

    def among(self) -> dict[str, np.ndarray]:
        return {GENETIC: self.ancestry.relationships.between(self.members, self.members)}


class PedigreeRows(KernelRows):
    """Some `members` of a pedigree that holds the training one."""

    def __init__(self, basis: PedigreeBasis, ancestry: Ancestry, members: np.ndarray) -> None:
        self._basis, self.relationships, self.members = basis, ancestry.relationships, members
        self.columns = pd.Index(basis.members).get_indexer(members)

    @cached_property
    def matrices(self) -> dict[str, np.ndarray]:  # type: ignore[override]
        if self.relationships.genomic is not self._basis.ancestry.relationships.genomic:
            raise InputError(
                "New genotypes change the relationships among the training lines, and only the "
                "sparse solver can follow that. Fit this model again with them."
            )
        return {GENETIC: self.relationships.between(self.members, self._basis.members)}

    @cached_property
    def diagonals(self) -> dict[str, np.ndarray]:  # type: ignore[override]
        return {GENETIC: self.relationships.diagonal(self.members)}


@dataclass(eq=False)
class PedigreePanel(RelatedPanel):
    basis: PedigreeBasis

    def align(self, lines: object, model: str) -> Callable[[slice], KernelRows]:
        if not isinstance(lines, Pedigree):
            raise InputError(f"This {model} was fitted to a Pedigree, and needs one to predict.")
        ancestry = self.ancestry_with(lines, model)
        members = ancestry.ids.get_indexer(lines.index)
        return lambda batch: PedigreeRows(self.basis, ancestry, members[batch])

    def ancestry_with(self, lines: Pedigree, model: str) -> Ancestry:
        """The training pedigree, with whoever is new among these lines."""
        ancestry = trained = self.basis.ancestry
        if vars(lines).get("ancestry") is not trained:
            if not lines.table.index.isin(trained.ids).any():
                raise InputError(
                    f"The model's pedigree has none of {some(lines.table.index, 3)}. "
                    f"It has {some(trained.ids, 3)}."
                )
            ancestry = trained.with_members(lines.table)
            orphans = lines.table.index[lines.table.isna().all(axis=1)]
            if len(new := orphans.difference(trained.ids, sort=False)):
                note(f"{len(new)} individuals are new to the model, and founders: {some(new)}.")
            if lines.genotypes is not None:
                ancestry = ancestry.with_genotypes(lines.genotypes, model)
        return ancestry
