"""krmmpy compare"""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import krmmpy
from krmmpy.cli import arguments, options
from krmmpy.cli.arguments import Given
from krmmpy.cli.options import option
from krmmpy.cli.terminal import say, show
from krmmpy.models.catalog import MODELS, make_model, with_settings
from krmmpy.runtime import progress
from krmmpy.runtime.errors import InputError, note, one_of, some, without_notes
from krmmpy.runtime.files import protect_inputs, staged
from krmmpy.workflow.layout import CHECKPOINT, REPORT, SCORES, TABLES
from krmmpy.workflow.notes import collecting

if TYPE_CHECKING:
    from krmmpy.evaluate.experiment import Experiment
    from krmmpy.evaluate.results import Comparison
    from krmmpy.evaluate.splitting import Scheme
    from krmmpy.workflow.study import Study

USUAL_MODELS = "gblup,rkhs,svr" + ",lasso" * bool(find_spec("glmnet"))  # not every system has it
# The options that each scheme reads.
SCHEMES = {
    "kfold": ("folds", "repeats"),
    "jacquin": ("repeats",),
    "family": ("by",),
    "environment": (),
    "forward": ("by", "split_lines"),
    "cv1": ("folds", "repeats"),
    "cv2": ("folds", "repeats"),
    "given": ("by", "split_lines"),
}
_MODELS_HELP = (
    f"Any of {', '.join(MODELS)}, perhaps with settings, as in rkhs:kernel=anova. Repeat it, or "
    f"use commas. The default is {USUAL_MODELS}. With --environment there is also trial, "
    "and with several traits, joint."
)


@options.also_taking(options.DIRECTIONS + options.WORKERS + options.EVERY_TERM)
def compare(
    context: typer.Context,
    pheno: options.Pheno,
    out: options.Folder,
    geno: options.Genos = None,
    pedigree: options.Pedigree = None,
    kernel_file: options.Kernel = None,
    traits: options.Traits = None,
    models: Annotated[options.Names, option("--model", "NAME", _MODELS_HELP)] = None,
    cv: Annotated[str, option("--cv", "SCHEME", f"One of {', '.join(SCHEMES)}.")] = "kfold",
    folds: Annotated[int | None, option("--folds", "N", "Folds (usually 5).", min=2)] = None,
    repeats: Annotated[
        int | None, option("--repeats", "N", "Repeats of the folds, or random splits.", min=1)
    ] = None,
    by: Annotated[
        str | None, option("--by", "COLUMN", "The scheme's families, years or given folds.")
    ] = None,
    split_lines: Annotated[
        bool, option("--split-lines", None, "Also test lines that have training records.")
    ] = False,
    environments: Annotated[
        options.Names, option("--environment", "COLUMN", "Score within each. Several are joined.")
    ] = None,
    true_columns: Annotated[
        options.Names, option("--true-column", "COLUMN", "True genetic values, for each trait.")
    ] = None,
    recorded: Annotated[
        options.Names, option("--recorded", "TRAIT", "A trait that joint may see in test lines.")
    ] = None,
    top: Annotated[float, option("--top", "SHARE", "The share of lines to select.")] = 0.1,
    settings: options.Settings = None,
    seed: options.Seed = 0,
) -> None:
    """Validate several models on the same splits. An interrupted run resumes when repeated."""
    from krmmpy.evaluate import comparison
    from krmmpy.report.compare import compare_report
    from krmmpy.workflow.phenotypes import columns

    given = {**context.params, "cv": one_of("--cv", cv, SCHEMES)}
    _check(given, out)
    outputs = (out / name for name in (REPORT, CHECKPOINT, *TABLES))
    protect_inputs(outputs, [*(geno or ()), pheno, pedigree, kernel_file])
    supplied = pedigree or kernel_file or given["parents"]
    usual = [
        "gblup" if supplied else USUAL_MODELS,
        *["trial"] * bool(environments and not (given["parents"] or given["maternal"])),
        *["joint"] * bool(recorded),
    ]
    named = _models(models or usual, arguments.read_settings(settings), seed)
    if not environments and any(isinstance(m, krmmpy.TrialModel) for m in named.values()):
        raise InputError("--model trial needs --environment, to name its column.")
    if supplied:
        named = {label: arguments.with_relationships(model) for label, model in named.items()}
    with staged(out, supersedes=TABLES) as scratch, arguments.workers_from(given):
        study = arguments.study_from(given, [name for name in (by, *(true_columns or ())) if name])
        with collecting() as notes:
            data, lower = _experiment(study, given), arguments.lower_traits(study, given)
            scheme, lower = _scheme(given, study), [name for name in lower if name in data.usable]
            try:
                result = comparison.run_comparison(
                    named,
                    data,
                    scheme,
                    top,
                    lower,
                    given["jobs"],
                    out / CHECKPOINT,
                    columns(study.phenotypes, recorded or ()),
                )
            except (KeyboardInterrupt, SystemExit):
                say("Stopped. Run the same command again to resume.")
                raise
        _write_tables(result, scratch)
        with progress.task("Writing the report"):
            (scratch / REPORT).write_bytes(compare_report(study, result, top, notes, context.obj))
    (out / CHECKPOINT).unlink(missing_ok=True)
    show(repr(result), f"The results are in {out}. Open {out / REPORT} in a browser.")


def _check(given: Given, out: Path) -> None:
    cv, read = given["cv"], SCHEMES[given["cv"]]
    if cv in ("environment", "cv2") and not given["environments"]:
        raise InputError(f"--cv {cv} needs --environment, to name its column.")
    for name in ("folds", "repeats", "by", "split_lines"):
        if given[name] and name not in read:
            raise InputError(f"--cv {cv} has no use for --{name.replace('_', '-')}.")
    if "by" in read and not given["by"]:
        raise InputError(f"--cv {cv} needs --by, to name its column.")
    if (out / REPORT).exists() and not (out / SCORES).exists():
        raise InputError(f"{out / REPORT} is not a comparison's report. Choose another --out.")


def _models(listed: list[str], settings: dict[str, Any], seed: int | None) -> dict[str, Any]:
    """Each of `settings` goes to the models that have it."""
    models, unused = {}, set(settings)
    for label in (part.strip() for text in listed for part in text.split(",")):
        name, *own = label.split(":")
        if estimator := {"trial": "TrialModel", "joint": "JointModel"}.get(name.lower()):
            models[label] = with_settings(
                getattr(krmmpy, estimator)(), name, arguments.read_settings(own)
            )
            continue
        common = {key: settings[key] for key in make_model(name).get_params() if key in settings}
        models[label] = make_model(name, seed, **common | arguments.read_settings(own))
        unused -= set(common)
    if unused:
        raise InputError(f"None of the models has the setting in --set {some(sorted(unused))}.")
    return models


def _experiment(study: "Study", given: Given) -> "Experiment":
    """With every trait, those that cannot be fitted are left out, unless none can."""
    from krmmpy.data.joining import usable
    from krmmpy.evaluate.experiment import Experiment
    from krmmpy.workflow.phenotypes import columns
    from krmmpy.workflow.unused import name_unused_factors

    frame, names, traits = study.phenotypes, study.traits, {}
    true = columns(frame, given["true_columns"] or ())
    if true and len(true) != len(names):
        raise InputError(f"Give one --true-column for each of {some(names)}, in the same order.")
    for name, values in study.records.traits.items():
        try:
            with without_notes():
                records = usable(study.records, study.lines, name)
            name_unused_factors(frame[study.unused], records)
            traits[name] = values
        except InputError as error:
            if not study.every_trait:
                raise InputError(f"Trait {name!r}: {error}") from error
            note(f"The trait {name!r} is left out. {error}")
    records = replace(study.records, traits=traits) if traits else study.records
    return Experiment.of(
        study.lines, records, frame[true].set_axis(names, axis=1) if true else None
    )


def _scheme(given: Given, study: "Study") -> "Scheme":
    from krmmpy.data.readers.phenotypes import find_column
    from krmmpy.evaluate import schemes

    by = study.phenotypes[find_column(study.phenotypes, given["by"])] if given["by"] else None
    match given["cv"]:
        case "jacquin":
            return schemes.RandomSplits(given["repeats"] or 100, random_state=given["seed"])
        case "family":
            return schemes.LeaveFamilyOut(by)
        case "environment":
            return schemes.LeaveEnvironmentOut()
        case "forward":
            return schemes.ForwardByYear(by, splits_lines=given["split_lines"])
        case "given":
            return schemes.GivenFolds(by, splits_lines=given["split_lines"])
    kind = {"kfold": schemes.LineKFold, "cv1": schemes.CV1, "cv2": schemes.CV2}[given["cv"]]
    return kind(given["folds"] or 5, n_repeats=given["repeats"] or 1, random_state=given["seed"])


def _write_tables(result: "Comparison", folder: Path) -> None:
    from krmmpy.data.writers import write_table

    tables = result.summary(), result.scores, result.differences(), result.predictions
    for name, table in zip(TABLES, (*tables, result.by_environment), strict=True):
        if table is not None:
            write_table(table, folder / name)
