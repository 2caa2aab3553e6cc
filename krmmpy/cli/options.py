"""The options that several commands share."""

import shlex
from collections.abc import Callable, Mapping
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from krmmpy.runtime.errors import InputError

Names = list[str] | None
Group = list[Parameter]


def option(flag: str, metavar: str | None, text: str, **more: Any) -> Any:
    if metavar == "FILE":
        more.setdefault("callback", _given_once)
    return typer.Option(flag, metavar=metavar, help=text, **more)


def _given_once(context: typer.Context, option: typer.CallbackParam, value: object) -> object:
    """Of several files for one option, Typer would keep the last without a word."""
    flag, words = option.opts[0], shlex.split(context.obj or "")
    if not option.multiple and sum(word.partition("=")[0] == flag for word in words) > 1:
        raise InputError(f"{flag} takes one file, but is given several times. Merge the files.")
    return value


GENO = option("--geno", "FILE", "Genotypes: PLINK, VCF, HapMap, a lab's report, or a table.")
Geno = Annotated[Path, GENO]
Genos = Annotated[list[Path] | None, GENO]  # hybrids' parents may come in two files
Pheno = Annotated[Path, option("--pheno", "FILE", "Phenotypes: a table with a column of IDs.")]
Traits = Annotated[Names, option("--trait", "COLUMN", "A trait. Repeat it, or give 'all'.")]
Pedigree = Annotated[
    Path | None, option("--pedigree", "FILE", "IDs and parents. With --geno: single step.")
]
Kernel = Annotated[
    Path | None, option("--kernel", "FILE", "A relationship matrix, in place of --geno.")
]
Map = Annotated[
    Path | None, option("--map", "FILE", "The markers' positions: marker, chrom, and cM or pos.")
]
Folder = Annotated[Path, option("--out", "DIR", "The folder for the results.")]
Table = Annotated[Path, option("--out", "FILE", "The ranked table: .csv, .tsv or .xlsx.")]
Settings = Annotated[
    Names, option("--set", "NAME=VALUE", "A setting of the model, such as n_iter=6000.")
]
Solver = Annotated[str | None, option("--solver", "NAME", "GBLUP's or RKHS's solver.")]
Seed = Annotated[
    int | None, option("--seed", "N", "Makes random steps repeatable.", min=0, max=2**32 - 1)
]


def _member(name: str, kind: Any, usage: str, text: str, default: Any = None) -> Parameter:
    flag, _, metavar = usage.partition(" ")
    annotation = Annotated[kind, option(flag, metavar or None, text)]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


# These groups have the names of the arguments of `read_lines` and of `Phenotypes`.
GENOTYPE_FORMAT = [
    _member("orientation", str | None, "--orientation lines|markers", "What a table's rows are."),
    _member("field", str, "--field GT|DS", "Read calls or dosages from VCF or .pgen.", "GT"),
    _member("missing_calls", Names, "--missing-call CODE", "A table's code for a missing call."),
    _member("geno_name", str | None, "--geno-name NAME", "The genotypes' sheet or R object."),
    _member("ploidy", int | None, "--ploidy N", "The highest possible dosage."),
    _member(
        "covariates", bool, "--geno-covariates", "--geno holds other numbers than dosages.", False
    ),
    _member("encoding", str | None, "--encoding NAME", "The text files' encoding, if not UTF-8."),
]
MARKER_FILTERS = [
    _member("min_maf", float, "--min-maf SHARE", "Drop rarer markers.", 0.0),
    _member("min_call_rate", float, "--min-call-rate SHARE", "Drop markers with fewer calls.", 0.0),
]
RECORDS = [
    _member("fixed", Names, "--fixed COLUMN", "A fixed effect: text is a factor, numbers a slope."),
    _member("factors", Names, "--factor COLUMN", "A fixed factor, such as year or site:block."),
    _member("random", Names, "--random COLUMN", "A random factor, such as dam or site:block."),
    _member("precision_columns", Names, "--precision-column COLUMN", "Weight records by this."),
    _member("se_columns", Names, "--se-column COLUMN", "Weight records by 1 / this squared."),
    _member("id_column", str | None, "--id-column COLUMN", "The IDs' column."),
    _member("missing", Names, "--missing CODE", "A phenotype code for no value, such as -999."),
    _member("real", Names, "--real VALUE", "A real value that looks like such a code."),
    _member(
        "outliers", str | None, "--outliers drop|keep", "Go on past values that look mistyped."
    ),
    _member("pheno_name", str | None, "--pheno-name NAME", "The phenotypes' sheet or R object."),
]
SPATIAL = [
    _member("spatial", Names, "--spatial ROW,COLUMN", "Fit a field trend. A third names fields."),
]
PARENTS = [
    _member("maternal", str | None, "--maternal COLUMN", "Fit these dams' effects on the records."),
    _member("parents", Names, "--parents A,B", "The records are hybrids of these genotyped lines."),
]
GENOTYPES = GENOTYPE_FORMAT + MARKER_FILTERS
STUDY = RECORDS + GENOTYPES
EVERY_TERM = RECORDS + SPATIAL + PARENTS + GENOTYPES

DIRECTIONS = [
    _member("lower_is_better", bool, "--lower-is-better", "The lowest values are best.", False),
    _member("lower_traits", Names, "--lower-for TRAIT", "The same, for this trait only."),
]
INDEX = [
    _member("weights", Names, "--weight TRAIT=NUMBER", "Repeat it. Equal, if none is given."),
    _member("lower", Names, "--lower-for TRAIT", "Lower is better, if not as fitted."),
    _member("higher", Names, "--higher-for TRAIT", "Higher is better, if not as fitted."),
    _member("scale", str, "--scale sd|units", "Weights are per genetic SD, or per unit.", "sd"),
]
WORKERS = [
    _member("jobs", int | None, "--jobs N", "Processes for the folds; -1 for one a core."),
    _member("scheduler", str | None, "--scheduler ADDRESS", "Run on this Dask cluster."),
]


def also_taking(group: Group) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these options too. It finds their values in `context.params`."""

    def extend(command: Callable[..., None]) -> Callable[..., None]:
        own = signature(command).parameters

        @wraps(command)
        def extended(**given: Any) -> None:
            command(**{name: given[name] for name in own})

        extended.__signature__ = Signature([*own.values(), *group])  # type: ignore[attr-defined]
        return extended

    return extend


def values(group: Group, given: Mapping[str, Any]) -> dict[str, Any]:
    """The group's options that have a value in `context.params`."""
    found = {member.name: given.get(member.name) for member in group}
    return {name: value for name, value in found.items() if value or type(value) is int}
