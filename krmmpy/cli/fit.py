"""krmmpy fit"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import krmmpy
from krmmpy.cli import arguments, options
from krmmpy.cli.options import option
from krmmpy.cli.terminal import show
from krmmpy.models.catalog import MODELS
from krmmpy.report.text import number
from krmmpy.runtime import progress
from krmmpy.runtime.errors import InputError, note
from krmmpy.runtime.files import matching, protect_inputs, staged
from krmmpy.workflow.layout import CORRELATIONS, OVERVIEW, REPORT, RESULTS, SCORES, trait_folders

if TYPE_CHECKING:
    from krmmpy.models.base import GenomicModel
    from krmmpy.workflow.fitting import TraitFit
    from krmmpy.workflow.study import Study

_PAIR = "  {first} and {second}: {genetic_correlation:.2f} ± {genetic_correlation_se:.2f}"


@options.also_taking(options.DIRECTIONS + options.WORKERS + options.EVERY_TERM)
def fit(
    context: typer.Context,
    pheno: options.Pheno,
    out: options.Folder,
    geno: options.Genos = None,
    pedigree: options.Pedigree = None,
    kernel_file: options.Kernel = None,
    genetic_map: options.Map = None,
    traits: options.Traits = None,
    environments: Annotated[
        options.Names, option("--environment", "COLUMN", "Fit genotype × environment over these.")
    ] = None,
    joint: Annotated[
        bool, option("--joint", None, "Fit the traits in one model, with their correlations.")
    ] = False,
    covariance: Annotated[
        str | None,
        option(
            "--covariance", "FORM", "Among environments or traits: compound, fa2, unstructured…"
        ),
    ] = None,
    model: Annotated[str, option("--model", "NAME", f"One of {', '.join(MODELS)}.")] = "gblup",
    settings: options.Settings = None,
    solver: options.Solver = None,
    folds: Annotated[
        int | None, option("--folds", "N", "Cross-validation folds (usually 5); 0 skips it.", min=0)
    ] = None,
    seed: options.Seed = None,
    replace: Annotated[
        bool, option("--replace", None, "Delete other traits' models in the folder.")
    ] = False,
) -> None:
    """Fit a model; write the ranked lines, the model and a report."""
    from krmmpy.workflow.replacing import protect_markers, protect_models

    given = context.params
    if folds == 1:
        raise InputError("--folds must be at least 2, or 0 to skip validation.")
    estimator = arguments.model_from(given)
    if pedigree or kernel_file or given["parents"]:
        estimator = arguments.with_relationships(estimator)
    if joint:
        estimator = krmmpy.JointModel(estimator)
    elif environments and (given["parents"] or given["maternal"]):
        note("With --parents or --maternal, environments share the genetic values.")
    elif environments:
        estimator = _for_trials(estimator)
    if covariance and "covariance" not in estimator.get_params():
        raise InputError("--covariance needs gblup or rkhs, with --environment or --joint.")
    estimator.set_params(**{"covariance": covariance} if covariance else {})
    if (out / REPORT).exists() and (out / SCORES).exists():
        raise InputError(f"{out / REPORT} is a comparison's report. Choose another --out.")
    protect_inputs(
        matching(out, RESULTS), [*(geno or ()), pheno, pedigree, kernel_file, genetic_map]
    )
    protect_markers(out)
    with staged(out, supersedes=RESULTS) as scratch, arguments.workers_from(given):
        study = arguments.study_from(given)
        if not replace:
            protect_models(out, study.traits)
        summary = write_results(
            scratch,
            study,
            estimator,
            context.obj,
            lower_is_better=arguments.lower_traits(study, given),
            folds=folds,
            seed=seed or 0,
            n_jobs=given["jobs"],
        )
    show(*summary, f"The results are in {out}. Open {out / REPORT} in a browser.")


def _for_trials(model: "GenomicModel") -> "GenomicModel":
    """Additive GBLUP and RKHS gain genotype × environment. Any model takes their other terms."""
    from krmmpy.solvers.multivariate.search import SOLVERS

    trial, settings, usual = krmmpy.TrialModel(), model.get_params(), type(model)().get_params()
    shared = {name: settings[name] for name in trial.get_params() if name in settings}
    plain = settings | shared == usual | shared and shared.get("solver") in SOLVERS
    if plain and isinstance(model, krmmpy.GBLUP | krmmpy.RKHS):
        return trial.set_params(**shared)
    note(
        "Only gblup and rkhs fit genotype × environment, and with no settings but kernel, "
        "rate_decay and solver. Lines are ranked overall."
    )
    return model


def write_results(
    folder: Path, study: "Study", model: "GenomicModel", command: str, **fitting: Any
) -> list[str]:
    """Fit every trait as `fit_traits` does, write all files, and return a few lines about them."""
    import pandas as pd

    from krmmpy.data.writers import write_table
    from krmmpy.report.correlations import joint_section
    from krmmpy.report.fit import fit_report, trait_section
    from krmmpy.workflow.fitting import fit_traits

    folders, joint = trait_folders(study.traits), None
    sections, summary, predictions = [], list[str](), {}
    for fitted in fit_traits(study, model, **fitting):
        place = folders[fitted.model.trait_] if len(fitted.traits) == 1 else Path()
        fitted.write(folder / place)
        for result in fitted.traits:
            sections.append(trait_section(result, place))
            predictions[result.model.trait_] = result.table.set_index("id")["prediction"]
            summary += _summary(result)
        if len(fitted.traits) > 1:
            joint = joint_section(fitted.model.results())
            summary.append(f"The strongest genetic correlations (all are in {CORRELATIONS}):")
            summary += map(_PAIR.format_map, joint["pairs"][:5])
    if len(folders) > 1:
        overview = pd.DataFrame(predictions, study.ids)
        write_table(overview.reset_index(names="id", allow_duplicates=True), folder / OVERVIEW)
    with progress.task("Writing the report"):
        (folder / REPORT).write_bytes(fit_report(study, model, sections, command, joint))
    if study.findings:
        summary += [
            "Sample checks (krmmpy qc has the details):",
            *map("  {}".format, study.findings),
        ]
    return summary


def _summary(result: "TraitFit") -> Iterator[str]:
    from krmmpy.workflow.few_markers import few_markers_caveat

    found, validation = result.model.results(), result.validation
    yield f"{found['trait']}: {found['n_lines']:,} lines fitted, {len(result.table):,} ranked"
    if "h2" in found:
        yield f"  heritability        {found['h2']:.2f}"
    if "line_value" in result.table and "line_h2" in found:
        yield f"  of line means       {found['line_h2']:.2f} (Cullis)"
    if "variance_components" in found:
        errors = found["variance_components_se"]
        parts = (
            f"{name} {number(value)} ± {number(errors[name], value or errors[name])}"
            for name, value in found["variance_components"].items()
        )
        yield f"  variances           {', '.join(parts)}"
    if "maternal" in found:
        h2, correlation = found["maternal"].loc[["heritability", "correlation"], "value"]
        yield f"  maternal h²         {h2:.2f}; correlation with direct effects {correlation:.2f}"
    if "genetic_correlation" in found:
        value, count = found["genetic_correlation"], len(found["environments"])
        yield f"  genetic correlation {value:.2f} between {count} environments, on average"
        yield f"  their covariance    {found['covariance']}"
    if "weights" in found:
        parts = (f"{name} {weight:.2f}" for name, weight in found["weights"].items())
        yield f"  weights             {', '.join(parts)}"
    if validation:
        yield f"  predictive ability  {validation.ability:.2f} ({validation.method})"
    if validation and validation.has_slope:
        low, high = validation.slope_interval
        yield f"  slope               {validation.slope:.2f} ({low:.2f} to {high:.2f}; 1 is ideal)"
    yield f"  best lines          {', '.join(result.table['id'][:5])}"
    if result.disagreement:
        yield f"  {result.disagreement}"
    if caveat := few_markers_caveat(result.model):
        yield f"  {caveat}"
