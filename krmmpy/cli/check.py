"""krmmpy check"""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import krmmpy
from krmmpy.cli import arguments, options
from krmmpy.cli.arguments import Given
from krmmpy.cli.options import option
from krmmpy.cli.terminal import show
from krmmpy.runtime.errors import InputError, some
from krmmpy.runtime.files import protect_inputs, staged

if TYPE_CHECKING:
    from krmmpy.checks.result import CrossCheck

TABLE, REPORT = "check.csv", "check.html"
DISAGREEMENT = 3  # the exit status


@options.also_taking(options.STUDY)
def check(
    context: typer.Context,
    geno: options.Geno,
    pheno: Annotated[Path | None, option("--pheno", "FILE", "Phenotypes, unless --bglr.")] = None,
    traits: options.Traits = None,
    model: Annotated[
        str, option("--model", "NAME", "A model of `krmmpy fit` that R has, or krmm.")
    ] = "gblup",
    out: Annotated[
        Path | None, option("--out", "DIR", "Write the table, and a report with plots.")
    ] = None,
    bglr: Annotated[
        Path | None, option("--bglr", "FILE", "Check a saved BGLR fit instead. Needs no R.")
    ] = None,
    bglr_name: Annotated[
        str | None, option("--bglr-name", "NAME", "That fit's R object, among several.")
    ] = None,
    save_at: Annotated[
        str | None, option("--save-at", "PREFIX", "Its traces, if they are not beside it.")
    ] = None,
    settings: options.Settings = None,
    solver: options.Solver = None,
    seed: options.Seed = None,
) -> None:
    """Fit a model in krmmpy and in R, and compare. Exits with status 3 if they disagree."""
    if (pheno is None) == (bglr is None):
        raise InputError("Give either --pheno, or --bglr with a saved fit, which holds its own y.")
    protect_inputs([out / TABLE, out / REPORT] if out else [], [geno, pheno, bglr])
    with staged(out) if out else nullcontext() as scratch:
        checks = _check_saved(context.params) if bglr else _check_traits(context.params)
        if scratch:
            _write(scratch, checks, context.obj)
    show("\n\n".join(f"{name}: {result}" for name, result in checks.items()))
    if out:
        show(f"Open {out / REPORT} in a browser for the plots.")
    if not all(result.passed for result in checks.values()):
        raise typer.Exit(DISAGREEMENT)


def _check_traits(given: Given) -> dict[str, "CrossCheck"]:
    krmm = given["model"].lower() == "krmm"
    model = krmmpy.Kernel_Ridge_MM if krmm else arguments.model_from(given)
    study, checks = arguments.study_from(given), {}
    records = study.records
    for trait in study.traits:
        more = {"fixed": records.conditions, "random": records.factors}
        more |= {"sample_weight": records.precisions.get(trait)}
        more = _krmm_arguments(more, given) if krmm else more
        y = study.phenotypes[trait]
        checks[trait] = krmmpy.cross_check(model, study.genotypes, y, verbose=False, **more)
    return checks


def _krmm_arguments(conditions: dict[str, Any], given: Given) -> dict[str, Any]:
    from inspect import signature

    if any(value is not None for value in conditions.values()):
        raise InputError(
            "--model krmm takes no fixed effects, random factors or weights. Use rkhs or gblup."
        )
    known = list(signature(krmmpy.Kernel_Ridge_MM).parameters)[4:-2]
    settings = arguments.read_settings(given["settings"])
    if strays := settings.keys() - known:
        raise InputError(f"krmm has no setting {some(strays)}. It has: {', '.join(known)}.")
    return settings


def _check_saved(given: Given) -> dict[str, "CrossCheck"]:
    from krmmpy.mirror.bglr.saved import terms_of
    from krmmpy.workflow.lines import read_lines

    path = Path(given["bglr"])
    if options.values(options.RECORDS, given) or given["traits"] or given["settings"]:
        raise InputError("With --bglr, the trait and the model are the saved fit's own.")
    saved = krmmpy.read_bglr(path, given["bglr_name"], saveAt=given["save_at"])
    if sum(term.model != "RKHS" for term in terms_of(saved)) > 1:
        raise InputError(
            "This fit has several terms with an X, and --geno gives one. In Python, pass them all: "
            "krmmpy.cross_check(krmmpy.read_bglr(file), [X1, X2])"
        )
    reading = options.values(options.GENOTYPE_FORMAT + options.MARKER_FILTERS, given)
    genotypes = read_lines(Path(given["geno"]), ids=saved.ids, **reading)
    return {path.name: krmmpy.cross_check(saved, genotypes, verbose=False, seed=given["seed"])}


def _write(folder: Path, checks: dict[str, "CrossCheck"], command: str) -> None:
    import pandas as pd

    from krmmpy.data.writers import write_table
    from krmmpy.report.check import check_report

    tables = pd.concat({name: result.table for name, result in checks.items()}, names=["trait"])
    write_table(tables.reset_index(), folder / TABLE)
    (folder / REPORT).write_bytes(check_report(checks, command))
