"""Hybrids as an estimator's X, through the markers of their parents.

With K for the parents' relationships, hybrids a × b and c × d of two pools covary by

    σ²₁·K(a, c) + σ²₂·K(b, d) + σ²s·K(a, c)·K(b, d):

each pool's general combining ability, and the specific one. In one pool a parent may be on either
side, so K(a, d) and K(b, c) count too, and there is one general variance.
"""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd

from krmmpy.data.dosages import Dosages, store_dosages
from krmmpy.data.duplicates import first_of_each
from krmmpy.data.factors import as_factor
from krmmpy.data.genotypes import Genotypes
from krmmpy.data.labels import ids_in
from krmmpy.data.readers.genotypes import read_genotypes
from krmmpy.kernels.basis import KernelRows
from krmmpy.models.inputs import MarkerLines
from krmmpy.models.pools import HybridBasis, Pool
from krmmpy.models.related import RelatedLines, RelatedPanel
from krmmpy.runtime.errors import InputError, about, note, repeated, some

MOST_CROSSES = 2_000_000


class Hybrids(RelatedLines):
    """The listed hybrids, and every other cross of their parents, as the X of `GBLUP`.

    Parameters
    ----------
    parents : DataFrame or None
        Two columns with each record's parents. Its index names the hybrids; without one, they are
        called "a x b", and a trait without IDs goes by position. None lists no hybrid.
    genotypes, other : Genotypes or DataFrame
        The parents' markers, in one table or in one for each pool. In one table, the columns are
        two pools if no parent is in both.
    untested : bool
        Whether to add the crosses that are not listed.

    Examples
    --------
    >>> import krmmpy as kp
    >>> lines = kp.simulate("Base", seed=1, n_train=20, n_test=5, n_markers=500).X_train
    >>> trial = pd.DataFrame({"a": lines.ids[:10].repeat(2), "b": np.resize(lines.ids[10:15], 20)})
    >>> Hybrids(trial, lines)
    <50 hybrids of 10 × 5 parents>
    """

    origin, copies = "hybrids of genotyped parents", "hybrids have the same parents"

    def __init__(
        self,
        parents: pd.DataFrame | None,
        genotypes: Genotypes | pd.DataFrame,
        other: Genotypes | pd.DataFrame | None = None,
        *,
        untested: bool = True,
    ) -> None:
        files = [_as_read(each) for each in (genotypes, other) if each is not None]
        table = pd.DataFrame(columns=["1", "2"]) if parents is None else pd.DataFrame(parents)
        if table.shape[1] != 2:
            raise InputError(f"Hybrids need two columns of parents, not {some(table)}.")
        self.columns = list(map(str, table))
        labels = np.array([np.asarray(as_factor(own), object) for _, own in table.items()])
        self.pools, pairs = _pools(labels, files)
        known = (pairs >= 0).all(axis=0)
        if len(table) and not known.any():
            raise InputError(
                f"No hybrid has both parents genotyped. The first's are {some(labels[:, 0])}, "
                f"and the genotypes have {some(files[0].ids, 3)}."
            )
        everyone = pd.Index(labels.ravel()).dropna().unique()
        if len(strays := everyone.difference(files[0].ids.append(files[-1].ids), sort=False)):
            note(f"{len(strays)} parents are not genotyped: {some(strays)}.")
        named = ids_in(table.index) if len(table) else None
        names = self._names(pairs[:, known]) if named is None else named[known]
        code, listed = pd.factorize(names)
        self.parents = pairs[:, known][:, np.unique(code, return_index=True)[1]]
        if (mixed := (self.parents[:, code] != pairs[:, known]).any(axis=0)).any():
            raise InputError(f"The hybrids {some(names[mixed].unique())} have several pedigrees.")
        given = pd.Series(labels[0]).astype(str) + " x " + pd.Series(labels[1]).astype(str)
        given = (
            given.fillna("unknown").to_numpy(object) if named is None else named.to_numpy(copy=True)
        )
        given[known] = names
        self.record_ids = pd.Index(given, name="id")
        others = self._unlisted() if untested else np.zeros((2, 0), int)
        self.parents = np.hstack([self.parents, others])
        self.index: pd.Index = listed.append(self._names(others)).rename("id")
        if not self.index.is_unique:
            raise InputError(
                f"{repeated(self.index)} is a listed hybrid, and also another cross. Rename it."
            )

    def _names(self, pairs: np.ndarray) -> pd.Index:
        return self.pools[0].ids[pairs[0]] + " x " + self.pools[-1].ids[pairs[1]]

    def _keys(self, pairs: np.ndarray) -> np.ndarray:
        return pairs[0] * len(self.pools[-1]) + pairs[1]

    def _unlisted(self) -> np.ndarray:
        first, second = len(self.pools[0]), len(self.pools[-1])
        count = first * second if len(self.pools) == 2 else first * (first - 1) // 2
        if count > MOST_CROSSES:
            limit = f"The parents have {count:,} crosses, and at most {MOST_CROSSES:,} are ranked."
            if not self.parents.size:
                raise InputError(f"{limit} List the crosses, or give fewer parents.")
            note(f"{limit} Only the listed hybrids are; list others without a value of the trait.")
            return np.zeros((2, 0), int)
        every = np.indices((first, second)).reshape(2, -1)
        every = every if len(self.pools) == 2 else every[:, every[0] < every[1]]
        return every[:, ~np.isin(self._keys(every), self._keys(self.parents))]

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        return f"<{len(self):,} hybrids of {' × '.join(str(len(p)) for p in self.pools)} parents>"

    def labels(self) -> dict[str, np.ndarray]:
        sides = zip((self.pools[0], self.pools[-1]), self.parents, strict=True)
        return {f"parent{k}": pool.ids.to_numpy()[rows] for k, (pool, rows) in enumerate(sides, 1)}

    def content(self) -> object:
        return self.parents, [pool.dosages.fingerprints() for pool in self.pools]

    def first_rows(self, training: object, rows: np.ndarray) -> np.ndarray:
        return first_of_each(self._keys(self.parents[:, rows]))

    def take(self, rows: np.ndarray) -> "Hybrids":
        part = copy(self)
        part.parents, part.index = self.parents[:, rows], self.index[rows]
        part.ids, part.record_ids = part.index, part.index[:0]
        return part

    def training(self, rows: np.ndarray) -> "tuple[HybridPanel, HybridBasis]":
        parents, pools = self.parents[:, rows], []
        sides = [slice(2)] if len(self.pools) == 1 else [slice(1), slice(1, 2)]
        names = [""] if len(sides) == 1 else self.columns
        for name, side, genotypes in zip(names, sides, self.pools, strict=True):
            used = np.unique(parents[side])
            parents[side] = np.searchsorted(used, parents[side])
            if len(used) > 1:
                with about(f"The parents in {name!r}" if name else "The parents"):
                    markers, dosages = MarkerLines.of(genotypes).training(used)
                pools.append(Pool(name, genotypes.ids[used], dosages, markers))
            else:
                raise InputError(
                    f"Every hybrid has the parent {genotypes.ids[used[0]]!r}. With one tester, fit "
                    "the records to the other parents' genotypes, as those of lines."
                )
        basis = HybridBasis(pools, parents)
        return HybridPanel(basis, self.columns), basis


def _as_read(genotypes: Genotypes | pd.DataFrame) -> Genotypes:
    return genotypes if isinstance(genotypes, Genotypes) else read_genotypes(genotypes)


def _pools(labels: np.ndarray, files: list[Genotypes]) -> tuple[list[Genotypes], np.ndarray]:
    """The pools, and 2 × hybrids: each parent's row in its pool, or −1."""
    rows = np.array([[each.ids.get_indexer(side) for side in labels] for each in files])
    if len(files) == 2:
        straight, turned = rows[[0, 1], [0, 1]], rows[[0, 1], [1, 0]]
        if (turned >= 0).all(axis=0).sum() > (straight >= 0).all(axis=0).sum():
            return _pools(labels, files[::-1])
        return files, np.where((straight >= 0).all(axis=0), straight, turned)
    (genotypes,), (pairs,) = files, rows
    sides = [np.unique(side[side >= 0]) for side in pairs]
    if not min(map(len, sides)) or np.intersect1d(sides[0], sides[1]).size:
        return files, np.where((pairs >= 0).all(axis=0), np.sort(pairs, axis=0), pairs)
    if len(unused := genotypes.ids.delete(np.concatenate(sides))):
        note(
            f"{len(unused)} genotyped lines are in no listed hybrid, so their pool is unknown and "
            f"they are left out: {some(unused)}. To rank them, give a file for each pool."
        )
    places = [pd.Index(side).get_indexer(own) for side, own in zip(sides, pairs, strict=True)]
    return [genotypes[side] for side in sides], np.array(places)


@dataclass(eq=False)
class HybridPanel(RelatedPanel):
    basis: HybridBasis
    columns: list[str]  # of the parents, in the user's table

    def _candidates(self, lines: object, model: str) -> tuple[list[Genotypes], np.ndarray]:
        """The hybrids' pools and parents, in the order of the model's pools."""
        if not isinstance(lines, Hybrids):
            raise InputError(f"This {model} was fitted to Hybrids, and needs them to predict.")
        pools, trained = lines.pools, self.basis.pools
        if len(pools) < len(trained):
            raise InputError(
                f"The model has the pools {some(self.columns)}. Give the genotypes of each, or "
                "list crosses in which no parent is on both sides."
            )
        if len(pools) == len(trained) == 2:
            gaps = np.array([[_frequency_gap(own, pool) for pool in trained] for own in pools])
            known = np.array([[own.ids.isin(pool.ids).sum() for pool in trained] for own in pools])
            fit = known if known.any() else -gaps
            if np.trace(fit[::-1]) > np.trace(fit):
                note(f"The first parents are taken as {trained[1].name!r}, which they resemble.")
                return pools[::-1], lines.parents[::-1]
        return pools, lines.parents

    def _aligned(self, pools: list[Genotypes], model: str) -> list[Dosages]:
        trained = self.basis.pools * (len(pools) // len(self.basis.pools))
        return [
            pool.markers.align(MarkerLines.of(own), model)(slice(None))
            for pool, own in zip(trained, pools, strict=True)
        ]

    def align(self, lines: object, model: str) -> Callable[[slice], KernelRows]:
        pools, parents = self._candidates(lines, model)
        dosages, trained = self._aligned(pools, model), self.basis.pools
        if len(dosages) > len(trained):  # two sets of parents from the model's one pool
            parents = parents + np.array([[0], [len(pools[0])]])
            dosages = [store_dosages(np.hstack([each.block() for each in dosages]).T)]
        kinships = [
            p.related(own, len(trained) == 1) for p, own in zip(trained, dosages, strict=True)
        ]
        return lambda batch: self.basis.rows(kinships, parents[:, batch])

    def parents_alone(self, lines: object) -> Iterator[tuple[pd.DataFrame, KernelRows]]:
        """Each pool's parents, as if crossed with an average parent and without a specific part."""
        pools, basis = self._candidates(lines, "model")[0], self.basis
        for k, dosages in enumerate(self._aligned(pools, "model")):
            pool, ids = basis.pools[k % len(basis.pools)], pools[k].ids
            sides = basis.parents if len(basis.pools) == 1 else basis.parents[[k]]
            kinship = pool.related(dosages, False)
            matrices = dict.fromkeys(basis.names, np.zeros((len(ids), sides.shape[1])))
            matrices[pool.term] = kinship.training[:, sides].sum(axis=1)
            diagonals = dict.fromkeys(basis.names, 0 * kinship.own) | {pool.term: kinship.own}
            tested = pd.Series(np.bincount(sides.ravel()), pool.ids).reindex(ids, fill_value=0)
            labels = pd.DataFrame({"parent": ids, "pool": pool.name, "hybrids": tested.to_numpy()})
            yield labels, KernelRows(matrices, diagonals, np.full(len(ids), -1))


def _frequency_gap(genotypes: Genotypes, pool: Pool) -> float:
    """How far their allele frequencies are from the pool's, at the markers that both have."""
    assert pool.markers.names is not None and pool.markers.means is not None
    means = pd.Series(genotypes.dosages.summary.mean, genotypes.markers).reindex(pool.markers.names)
    gaps = (means - pool.markers.means) ** 2
    return float(gaps.fillna(genotypes.ploidy**2).mean())
