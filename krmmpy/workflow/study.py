"""From the user's files and column names to genotypes and each trait's records."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from krmmpy.data.genotypes import Genotypes, text_labels
from krmmpy.data.readers.kernel import read_kernel
from krmmpy.data.readers.pedigree import read_pedigree
from krmmpy.data.readers.phenotypes import find_column, read_phenotypes
from krmmpy.data.readers.spelling import as_text
from krmmpy.evaluate.holdout import line_ids, sharing_products
from krmmpy.kernels.relationships import pedigree_matrix, single_step_matrix
from krmmpy.models.trial import trial_conditions
from krmmpy.runtime.errors import InputError, note, some
from krmmpy.workflow.lines import read_lines
from krmmpy.workflow.notes import collecting

SMALL = 3000  # up to this many lines, refits are cheap and lines × lines products are worth keeping


@dataclass(frozen=True)
class Trait:
    """One trait's records, indexed by ID, with their fixed effects and precisions."""

    name: str
    y: pd.Series
    fixed: pd.DataFrame | None = None
    weights: pd.Series | None = None
    environment: pd.Series | None = None

    @property
    def fit_options(self) -> dict[str, Any]:
        trial = {} if self.environment is None else {"environment": self.environment}
        return {"fixed": self.fixed, "sample_weight": self.weights, **trial}

    @property
    def conditions(self) -> Any:
        """All the fixed effects of the fit."""
        if self.environment is None:
            return self.fixed
        return trial_conditions(self.environment, self.fixed)


@dataclass(frozen=True)
class Study:
    """What was read. `every_trait` is set when the user named none in particular."""

    geno: Path  # or else the pedigree or kernel
    pheno: Path
    X: Any  # Genotypes, or a lines × lines frame
    phenotypes: pd.DataFrame
    traits: list[Trait]
    every_trait: bool
    notes: list[str]
    relationships: str = ""  # what X is, in words, if it is a frame

    @property
    def genotypes(self) -> Genotypes:
        assert isinstance(self.X, Genotypes)
        return self.X

    @property
    def ids(self) -> pd.Index:
        return line_ids(self.X)


def read_study(
    geno: Path | None,
    pheno: Path,
    *,
    pedigree: Path | None = None,
    kernel_file: Path | None = None,
    environments: Sequence[str] = (),
    traits: Sequence[str] = (),
    fixed: Sequence[str] = (),
    factors: Sequence[str] = (),
    precision_columns: Sequence[str] = (),
    se_columns: Sequence[str] = (),
    set_aside: Sequence[str] = (),
    id_column: str | None = None,
    missing: Sequence[str] = (),
    real: Sequence[str] = (),
    pheno_name: str | None = None,
    **genotype_options: Any,
) -> Study:
    """Read the files. The phenotypes come first, so that a misspelt column fails at once.

    `set_aside` names columns that are neither traits nor effects, such as a scheme's families.
    `genotype_options` are those of `read_lines`.
    """
    source = geno or pedigree or kernel_file
    if source is None or (kernel_file and (geno or pedigree)):
        raise InputError("Give --geno, --pedigree or both, or else --kernel alone.")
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
        places = columns(frame, environments)
        environment = _environment(frame[places]) if places else None
        aside, slopes, levels = (columns(frame, names) for names in (set_aside, fixed, factors))
        effects = _fixed_effects(
            frame, [name for name in slopes + levels if name not in places], levels
        )
        _suggest_effects(frame.drop(columns=[*slopes, *levels, *places, *aside]))
        precisions, errors = columns(frame, precision_columns), columns(frame, se_columns)
        taken = [*slopes, *levels, *precisions, *errors, *places, *aside]
        names = _trait_names(frame, [] if every else columns(frame, traits), taken, every)
        X = None if geno is None else read_lines(geno, ids=frame.index, **genotype_options)
        X, relationships = _related(X, pedigree, kernel_file)
        weights = _weights(frame, names, precisions, errors, line_ids(X))
    if isinstance(X, Genotypes) and len(X) <= SMALL:
        X = sharing_products(X)
    found = [Trait(name, frame[name], effects, weights.get(name), environment) for name in names]
    return Study(source, pheno, X, frame, found, every, notes, relationships)


def _related(genotypes: Any, pedigree: Path | None, kernel: Path | None) -> tuple[Any, str]:
    """What the model is fitted to and, unless that is the genotypes, what it is in words."""
    if kernel is not None:
        return read_kernel(kernel), "a supplied kernel"
    if pedigree is None:
        return genotypes, ""
    parents = read_pedigree(pedigree)
    if genotypes is None:
        return pedigree_matrix(parents), "pedigree relationships"
    count, markers = genotypes.shape
    return single_step_matrix(parents, genotypes), (
        f"single-step relationships ({count:,} lines with {markers:,} markers, and {pedigree.name})"
    )


def _environment(parts: pd.DataFrame) -> pd.Series:
    """One label for each record, such as "north/2024" from a site and a year."""
    labels = ["/".join(map(as_text, row)) for row in parts.to_numpy(object)]
    return pd.Series(labels, parts.index).where(parts.notna().all(axis=1).to_numpy())


def columns(frame: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """The columns that these names mean. A name may be a list with commas."""
    parts = (part for name in names for part in ([name] if name in frame else name.split(",")))
    return [find_column(frame, part.strip()) for part in parts]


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


def _differs_within_lines(column: pd.Series) -> bool:
    return not is_numeric_dtype(column) and column.groupby(level=0).nunique().max() > 1


def _suggest_effects(unused: pd.DataFrame) -> None:
    if likely := [
        n for n in unused if _is_covariate(unused, n) or _differs_within_lines(unused[n])
    ]:
        note(f"The columns {some(likely)} look like fixed effects. To fit one, give --fixed.")


def _fixed_effects(
    frame: pd.DataFrame, names: list[str], factors: list[str]
) -> pd.DataFrame | None:
    effects = frame[list(dict.fromkeys(names))]
    effects = effects.astype({name: "category" for name in factors if name in names})
    for name, column in effects.items():
        if (
            is_numeric_dtype(column)
            and (column.dropna() % 1 == 0).all()
            and 2 < column.nunique() <= 50
        ):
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
