"""From the user's files and column names to genotypes and each trait's records."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from krmmpy.data.genotypes import Genotypes, text_labels
from krmmpy.data.readers.genotypes import read_genotypes
from krmmpy.data.readers.phenotypes import find_column, read_phenotypes
from krmmpy.evaluate.folds import sharing_products
from krmmpy.runtime import progress
from krmmpy.runtime.errors import InputError, note, some
from krmmpy.workflow.notes import collecting

SMALL = 3000  # up to this many lines, refits are cheap and lines × lines products are worth keeping


@dataclass(frozen=True)
class Trait:
    """One trait's records, indexed by ID, with their fixed effects and precisions."""

    name: str
    y: pd.Series
    fixed: pd.DataFrame | None = None
    weights: pd.Series | None = None

    @property
    def fit_options(self) -> dict[str, Any]:
        return {"fixed": self.fixed, "sample_weight": self.weights}


@dataclass(frozen=True)
class Study:
    """What was read. `every_trait` is set when the user named none in particular."""

    geno: Path
    pheno: Path
    genotypes: Genotypes
    phenotypes: pd.DataFrame
    traits: list[Trait]
    every_trait: bool
    notes: list[str]


def read_study(
    geno: Path,
    pheno: Path,
    *,
    traits: Sequence[str] = (),
    fixed: Sequence[str] = (),
    factors: Sequence[str] = (),
    precision_columns: Sequence[str] = (),
    se_columns: Sequence[str] = (),
    id_column: str | None = None,
    missing: Sequence[str] = (),
    real: Sequence[str] = (),
    pheno_name: str | None = None,
    **genotype_options: Any,
) -> Study:
    """Read both files. The phenotypes come first, so that a misspelt column fails at once.

    `genotype_options` are those of `read_lines`.
    """
    read = partial(
        read_phenotypes, pheno, id_column=id_column, missing=missing, real=real, name=pheno_name
    )
    every = [name.lower() for name in traits] == ["all"]
    used = [*traits, *fixed, *precision_columns, *se_columns]
    with collecting() as notes:
        if any("," in name for name in used):  # only the header tells a list from a name
            used = columns(read(traits=()), used[every:])
        # A stray cell matters only in a column that the fit uses.
        frame = read(traits=None if every or not traits else used)
        effects = _fixed_effects(frame, columns(frame, fixed), columns(frame, factors))
        precisions, errors = columns(frame, precision_columns), columns(frame, se_columns)
        taken = [*([] if effects is None else effects), *precisions, *errors]
        names = _trait_names(frame, [] if every else columns(frame, traits), taken, every)
        genotypes = read_lines(geno, ids=frame.index, **genotype_options)
        weights = _weights(frame, names, precisions, errors, genotypes.ids)
    if len(genotypes) <= SMALL:
        genotypes = sharing_products(genotypes)
    found = [Trait(name, frame[name], effects, weights.get(name)) for name in names]
    return Study(geno, pheno, genotypes, frame, found, every, notes)


def read_lines(
    path: Path,
    *,
    geno_name: str | None = None,
    missing_calls: Sequence[str] = (),
    min_call_rate: float = 0.0,
    min_maf: float = 0.0,
    **options: Any,
) -> Genotypes:
    """Read and filter genotypes. Other `options` are those of `read_genotypes`."""
    with progress.task(f"Reading {path.name}"):
        read = read_genotypes(path, name=geno_name, missing=missing_calls, **options)
        kept = read.filter(min_call_rate=min_call_rate, min_maf=min_maf)
    for outcome in kept.history[len(read.history) :]:
        note(outcome)
    return kept


def columns(frame: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """The columns that these names mean. A name may be a list with commas."""
    parts = (part for name in names for part in ([name] if name in frame else name.split(",")))
    return [find_column(frame, part.strip()) for part in parts]


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column)


def _trait_names(frame: pd.DataFrame, named: list[str], taken: list[str], every: bool) -> list[str]:
    for name in named:
        if name in taken:
            raise InputError(f"{name!r} cannot be both a trait and a fixed effect or weight.")
        if not _is_numeric(frame[name]):
            raise InputError(
                f"The trait {name!r} holds text: {some(frame[name].dropna().unique())}."
            )
    if named:
        return list(dict.fromkeys(named))
    others = frame.columns.difference(taken, sort=False)
    names = [n for n in others if _is_numeric(frame[n]) and not _is_covariate(frame, n)]
    if not names:
        raise InputError(f"No column of numbers is left to be a trait, among {some(frame, 20)}.")
    if len(names) > 1 and not every:
        raise InputError(f"Choose with --trait among {some(names, 20)}, or give --trait all.")
    return names


def _is_covariate(frame: pd.DataFrame, name: str) -> bool:
    """Whether a TASSEL file declares the column to be one."""
    return frame.attrs["roles"][name] == "covariate"


def _differs_within_lines(column: pd.Series) -> bool:
    return not _is_numeric(column) and column.groupby(level=0).nunique().max() > 1


def _fixed_effects(
    frame: pd.DataFrame, fixed: list[str], factors: list[str]
) -> pd.DataFrame | None:
    names = list(dict.fromkeys(fixed + factors))
    others = frame.columns.difference(names, sort=False)
    if unused := [n for n in others if _is_covariate(frame, n) or _differs_within_lines(frame[n])]:
        note(f"The columns {some(unused)} look like fixed effects. To fit one, give --fixed.")
    effects = frame[names].astype(dict.fromkeys(factors, "category"))
    for name, column in effects.items():
        if _is_numeric(column) and (column.dropna() % 1 == 0).all() and 2 < column.nunique() <= 50:
            levels = some(text_labels(column.dropna().drop_duplicates().sort_values()))
            note(
                f"The fixed effect {name!r} is fitted as a slope. If {levels} are levels, such as "
                "years or blocks, name it with --factor."
            )
    return effects if names else None


def _weights(
    frame: pd.DataFrame, traits: list[str], precisions: list[str], errors: list[str], ids: pd.Index
) -> dict[str, pd.Series]:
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
        weights[trait] = values**-2.0 if errors else values
    return weights
