"""From a phenotype file and the names of its columns to the table of records."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
from pandas.api.types import is_numeric_dtype

from krmmpy.data.factors import combined, select_terms, term_columns
from krmmpy.data.genotypes import text_labels
from krmmpy.data.joining import Joinable, join_records
from krmmpy.data.readers.pedigree import PARENT_NAMES
from krmmpy.data.readers.phenotypes import find_column, read_phenotypes
from krmmpy.data.readers.spelling import bare
from krmmpy.data.readers.tables import open_table
from krmmpy.data.records import Records
from krmmpy.runtime.errors import InputError, note, some, without_notes
from krmmpy.workflow.unused import has_numbered_levels


@dataclass(frozen=True)
class Phenotypes:
    """A file, and the commands' options about it.

    `set_aside` names columns that are neither traits nor effects, such as a scheme's families.
    """

    path: Path
    traits: Sequence[str] = ()
    environments: Sequence[str] = ()
    fixed: Sequence[str] = ()
    factors: Sequence[str] = ()
    random: Sequence[str] = ()
    spatial: Sequence[str] = ()
    maternal: str | None = None
    parents: Sequence[str] = ()
    precision_columns: Sequence[str] = ()
    se_columns: Sequence[str] = ()
    set_aside: Sequence[str] = ()
    id_column: str | None = None
    missing: Sequence[str] = ()
    real: Sequence[str] = ()
    outliers: str | None = None
    pheno_name: str | None = None
    encoding: str | None = None

    @property
    def every_trait(self) -> bool:
        return [name.lower() for name in self.traits] == ["all"]

    def _read(
        self,
        traits: Sequence[str] | None,
        ids: pd.Index | None = None,
        id_column: str | None = None,
        factors: Sequence[str] = (),
    ) -> pd.DataFrame:
        return read_phenotypes(
            self.path,
            id_column=id_column or self.id_column,
            ids=ids,
            traits=traits,
            factors=factors,
            missing=self.missing,
            real=self.real,
            name=self.pheno_name,
            outliers=self.outliers,
            encoding=self.encoding,
        )

    @cached_property
    def _parents(self) -> list[str]:
        names = [name.strip() for given in self.parents for name in given.split(",")]
        if names and len({name.casefold() for name in names}) != 2:
            raise InputError(f"--parents takes two columns, such as dent,flint, not {some(names)}.")
        if not names:
            return []
        header = open_table(self.path, self.pheno_name, self.encoding).header
        return [find_column(pd.DataFrame(columns=header), name) for name in names]

    @cached_property
    def preview(self) -> pd.DataFrame:
        """The table, with no cell judged. Its IDs are a guess until the lines are known."""
        with without_notes():
            frame = self._by_first_parent(()) if self.parents else self._read(())
        columns(frame, self.traits[self.every_trait :])
        return frame

    def _by_first_parent(self, traits: Sequence[str] | None) -> pd.DataFrame:
        """Hybrids need no column of IDs, so none is guessed and taken from the others."""
        first, second = self._parents
        frame = self._read(traits, id_column=first, factors=[second])
        frame.attrs["roles"][first] = "factor"
        return frame.assign(**{first: pd.Categorical(frame.index)})

    @cached_property
    def _hybrid_names(self) -> pd.Series | None:
        """The file's IDs, if they name the hybrids, under the name of their column."""
        with without_notes():
            guessed = self._read(())
        taken = self.preview.columns.difference([*guessed, self._parents[0]])
        pairs = self.preview.groupby(self._parents, observed=True).ngroup()
        names = pd.Series(guessed.index, name=taken[0] if len(taken) else None)
        in_turn = names.groupby(pairs.to_numpy()).nunique().max() == 1
        distinct = in_turn and names.nunique() == pairs.nunique()
        named = columns(self.preview, self.traits[self.every_trait :])
        return names if names.name not in (None, *named) and (self.id_column or distinct) else None

    def crosses(self) -> pd.DataFrame:
        """Each record's parents."""
        table, names = self.preview[self._parents], self._hybrid_names
        return table.reset_index(drop=True) if names is None else table.set_axis(pd.Index(names))

    def _dam_columns(self, frame: pd.DataFrame) -> list[str]:
        """None if the file lacks it, but it is named as a pedigree's dams are."""
        name = self.maternal
        absent = name is not None and name.casefold() not in frame.columns.str.casefold()
        if name is None or (absent and PARENT_NAMES[1].fullmatch(bare(name))):
            return []
        return [find_column(frame, name)]

    def read(self, ids: pd.Index | None) -> pd.DataFrame:
        """The table. A stray cell matters only in a column that the fit uses."""
        numeric, header = [*self.traits, *self.precision_columns, *self.se_columns], self.preview
        if any("," in name or ":" in name for name in [*numeric, *self.fixed]):
            if not self.parents:  # only the header tells a list or a term from a name
                header = self._read((), ids)
            terms = _split(header, self.fixed)
            slopes = [term for term in terms if ":" not in term or term in header]
            numeric = columns(header, [*numeric[self.every_trait :], *slopes])
        else:
            numeric += self.fixed
        judged = None if self.every_trait or not self.traits else numeric
        if self.parents:
            names = self._hybrid_names
            return self._by_first_parent(judged).drop(columns=[] if names is None else names.name)
        return self._read(judged, ids, factors=self._dam_columns(header))

    def join(self, frame: pd.DataFrame, lines: Joinable) -> tuple[Records, list[str]]:
        """The records, and the columns that play no part in them."""
        places, positions, precisions, errors, aside = (
            columns(frame, names)
            for names in (
                self.environments,
                self.spatial,
                self.precision_columns,
                self.se_columns,
                [*self.set_aside, *self._parents],
            )
        )
        terms = _split(frame, [*self.fixed, *self.factors, *self.random])
        dams = self._dam_columns(frame)
        taken = [name for term in terms for name in term_columns(frame, term)]
        taken += [*precisions, *errors, *places, *positions, *dams, *aside]
        named = [] if self.every_trait else columns(frame, self.traits)
        names = _trait_names(frame, named, taken, self.every_trait)
        unused = [name for name in frame if name not in {*taken, *names}]
        if declared := [name for name in unused if _is_covariate(frame, name)]:
            note(f"The columns {some(declared)} look like fixed effects. To fit one, give --fixed.")
        records = join_records(
            lines,
            dict(frame[names].items()),
            fixed=_fixed_effects(frame, self.fixed, self.factors, places),
            random=select_terms(frame, _split(frame, self.random)),
            environment=combined([frame[name] for name in places], "/") if places else None,
            spatial=frame[positions] if positions else None,
            maternal=frame[dams] if dams else self.maternal is not None,
            sample_weight=_weights(frame, names, precisions, errors, lines.index),
        )
        return records, unused


def _split(frame: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """A name may be a list with commas."""
    parts = (part for name in names for part in ([name] if name in frame else name.split(",")))
    return [part if part in frame else part.strip() for part in parts]


def columns(frame: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """The columns that these names mean."""
    return [find_column(frame, name) for name in _split(frame, names)]


def _trait_names(frame: pd.DataFrame, named: list[str], taken: list[str], every: bool) -> list[str]:
    for name in named:
        if name in taken:
            raise InputError(f"{name!r} cannot be both a trait and a fixed effect or weight.")
        if not is_numeric_dtype(frame[name]):
            raise InputError(
                f"The trait {name!r} holds text: {some(frame[name].dropna().unique())}."
            )
    if named:
        return list(dict.fromkeys(named))
    others = frame.columns.difference(taken, sort=False)
    names = [n for n in others if is_numeric_dtype(frame[n]) and not _is_covariate(frame, n)]
    if not names:
        raise InputError(f"No column of numbers is left to be a trait, among {some(frame, 20)}.")
    if len(names) > 1 and not every:
        raise InputError(f"Choose with --trait among {some(names, 20)}, or give --trait all.")
    return names


def _is_covariate(frame: pd.DataFrame, name: str) -> bool:
    """Whether a TASSEL file declares the column to be one."""
    return frame.attrs["roles"][name] == "covariate"


def _fixed_effects(
    frame: pd.DataFrame, fixed: Sequence[str], factors: Sequence[str], environments: list[str]
) -> pd.DataFrame:
    levels = select_terms(frame, _split(frame, factors)).astype("category")
    effects = select_terms(frame, _split(frame, fixed))
    for name, column in levels.items():
        effects[name] = column.array
    effects = effects.drop(columns=environments, errors="ignore")
    for name, column in effects.items():
        if has_numbered_levels(column) and column.nunique() > 2:
            numbers = some(text_labels(column.dropna().drop_duplicates().sort_values()))
            note(
                f"The fixed effect {name!r} is fitted as a slope. If {numbers} are levels, such as "
                "years or blocks, name it with --factor."
            )
    return effects


def _weights(
    frame: pd.DataFrame, traits: list[str], precisions: list[str], errors: list[str], ids: pd.Index
) -> pd.DataFrame | None:
    """Each trait's precisions: a column as it is, or one over its squared standard errors."""
    if precisions and errors:
        raise InputError("Give --precision-column or --se-column, not both.")
    names = errors or (precisions * len(traits) if len(precisions) == 1 else precisions)
    if names and len(names) != len(traits):
        raise InputError(
            f"Give one {'--se-column' if errors else '--precision-column'} for each trait, in the "
            f"same order. The traits are {some(traits)}; the columns are {some(names)}."
        )
    weights = {}
    for trait, name in zip(traits, names, strict=False):
        values = pd.to_numeric(frame[name].astype(object), errors="coerce")
        valid = values > 0 if errors else values >= 0
        if (bad := frame[trait].notna() & frame.index.isin(ids) & ~valid).any():
            raise InputError(
                f"The column {name!r} needs a {'positive' if errors else 'non-negative'} number "
                f"for every record of {trait!r}, but lacks one for {some(frame.index[bad])}."
            )
        weights[trait] = (values**-2.0 if errors else values).array
    return pd.DataFrame(weights) if weights else None
