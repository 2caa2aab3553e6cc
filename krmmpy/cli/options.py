"""The options that several commands share, and turning them into a study and a model."""

import ast
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from krmmpy.cli.terminal import say
from krmmpy.models.catalog import MODELS, make_model
from krmmpy.runtime.errors import InputError

if TYPE_CHECKING:
    from krmmpy.models.base import GenomicModel
    from krmmpy.workflow.study import Study


def option(flag: str, metavar: str | None, text: str, **more: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, **more)


Names = list[str] | None

GENO = option("--geno", "FILE", "Genotypes: PLINK, VCF, HapMap, a table, or R data.")
Geno = Annotated[Path, GENO]
Pheno = Annotated[Path, option("--pheno", "FILE", "Phenotypes: a table with a column of IDs.")]
Traits = Annotated[Names, option("--trait", "COLUMN", "A trait. Repeat it, or give 'all'.")]

Orientation = Annotated[
    str | None, option("--orientation", "lines|markers", "What a table's rows are.")
]
Field = Annotated[str, option("--field", "GT|DS", "Read a VCF's calls or dosages.")]
MissingCalls = Annotated[
    Names, option("--missing-call", "CODE", "A table's code for a missing call.")
]
GenoName = Annotated[
    str | None, option("--geno-name", "NAME", "The genotypes' sheet or R object, among several.")
]
MinMaf = Annotated[float, option("--min-maf", "SHARE", "Drop rarer markers.")]
MinCallRate = Annotated[float, option("--min-call-rate", "SHARE", "Drop markers with fewer calls.")]

IdColumn = Annotated[str | None, option("--id-column", "COLUMN", "The IDs' column.")]
PhenoName = Annotated[
    str | None, option("--pheno-name", "NAME", "The phenotypes' sheet or R object, among several.")
]
Missing = Annotated[
    Names, option("--missing", "CODE", "A phenotype code for no value, such as -999.")
]
Real = Annotated[Names, option("--real", "VALUE", "A real value that looks like such a code.")]

Fixed = Annotated[
    Names, option("--fixed", "COLUMN", "A fixed effect: text is a factor, numbers a slope.")
]
Factors = Annotated[
    Names, option("--factor", "COLUMN", "A fixed effect whose numbers are levels (years).")
]
PrecisionColumns = Annotated[
    Names, option("--precision-column", "COLUMN", "Weight records by this column.")
]
SeColumns = Annotated[
    Names, option("--se-column", "COLUMN", "Weight records by 1 / this column squared.")
]
Model = Annotated[str, option("--model", "NAME", f"One of {', '.join(MODELS)}.")]
Settings = Annotated[
    Names, option("--set", "NAME=VALUE", "A setting of the model, such as n_iter=6000.")
]
Solver = Annotated[str | None, option("--solver", "NAME", "GBLUP's or RKHS's solver.")]

Seed = Annotated[
    int | None, option("--seed", "N", "Makes random steps repeatable.", min=0, max=2**32 - 1)
]

_READING = (
    "traits fixed factors precision_columns se_columns id_column missing real pheno_name "
    "geno_name missing_calls orientation field min_maf min_call_rate environments"
)


def reading_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `context.params` that `read_study` or `read_lines` take, under the same names."""
    return {name: given[name] for name in _READING.split() if given.get(name)}


def study_from(given: Mapping[str, Any]) -> "Study":
    """Read the files. `given` is `context.params`, which holds whichever options a command has."""
    from krmmpy.workflow.study import read_study

    files: Any = {key: Path(given[key]) for key in ("pedigree", "kernel_file") if given.get(key)}
    geno = given["geno"] and Path(given["geno"])
    study = read_study(geno, Path(given["pheno"]), **reading_options(given), **files)
    if study.relationships:
        say(f"Read {len(study.ids):,} lines, with {study.relationships}.")
        return study
    lines, markers = study.genotypes.shape
    say(f"Read {lines:,} lines and {markers:,} markers. Coding: {study.genotypes.coding}.")
    return study


def model_from(name: str, given: Mapping[str, Any]) -> "GenomicModel":
    """The model with its settings. Without --seed a random model draws one, for the record."""
    settings = {"solver": given["solver"]} if given.get("solver") else {}
    for setting in given.get("settings") or ():
        key, equals, text = setting.partition("=")
        if not equals or key in ("name", "seed"):
            raise InputError(f"--set takes a setting of the model as NAME=VALUE, not {setting!r}.")
        settings[key.strip().replace("-", "_")] = _value(text.strip())
    if str(settings.get("kernel")).lower() == "precomputed":
        raise InputError("Give a supplied kernel to krmmpy fit with --kernel FILE.")
    seed = secrets.randbits(31) if given.get("seed") is None else given["seed"]
    return make_model(name, seed, **settings)


def _value(text: str) -> Any:
    """A number, a list, true, false or none if the text spells one; otherwise the text."""
    try:
        return ast.literal_eval(text.capitalize())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text
