"""krmmpy fit"""

from typing import TYPE_CHECKING, Annotated

import typer

import krmmpy
from krmmpy.cli import arguments, options
from krmmpy.cli.fit_results import write_results
from krmmpy.cli.options import option
from krmmpy.cli.terminal import show
from krmmpy.models.catalog import MODELS
from krmmpy.runtime.errors import InputError, note
from krmmpy.runtime.files import matching, protect_inputs, staged
from krmmpy.workflow.layout import REPORT, RESULTS, SCORES

if TYPE_CHECKING:
    from krmmpy.models.base import GenomicModel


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
