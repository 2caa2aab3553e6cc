"""krmmpy fit"""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from krmmpy.cli import options
from krmmpy.cli.options import option
from krmmpy.cli.terminal import show
from krmmpy.report.text import number
from krmmpy.runtime import progress
from krmmpy.runtime.errors import InputError, some
from krmmpy.runtime.files import protect_inputs, staged

if TYPE_CHECKING:
    from krmmpy.models.base import GenomicModel
    from krmmpy.workflow.fitting import TraitFit
    from krmmpy.workflow.study import Study


def fit(
    context: typer.Context,
    pheno: options.Pheno,
    out: Annotated[Path, option("--out", "DIR", "The folder for the results.")],
    geno: Annotated[Path | None, options.GENO] = None,
    pedigree: Annotated[
        Path | None, option("--pedigree", "FILE", "IDs and parents. With --geno: single step.")
    ] = None,
    kernel_file: Annotated[
        Path | None, option("--kernel", "FILE", "A relationship matrix, in place of --geno.")
    ] = None,
    traits: options.Traits = None,
    environments: Annotated[
        options.Names, option("--environment", "COLUMN", "Fit genotype × environment over these.")
    ] = None,
    lower_is_better: Annotated[
        bool, option("--lower-is-better", None, "Rank the lowest values first.")
    ] = False,
    lower_traits: Annotated[
        options.Names, option("--lower-for", "TRAIT", "Rank the lowest first for this trait only.")
    ] = None,
    folds: Annotated[
        int | None, option("--folds", "N", "Cross-validation folds (usually 5); 0 skips it.", min=0)
    ] = None,
    seed: options.Seed = None,
    model: options.Model = "gblup",
    fixed: options.Fixed = None,
    factors: options.Factors = None,
    precision_columns: options.PrecisionColumns = None,
    se_columns: options.SeColumns = None,
    settings: options.Settings = None,
    solver: options.Solver = None,
    orientation: options.Orientation = None,
    field: options.Field = "GT",
    missing_calls: options.MissingCalls = None,
    geno_name: options.GenoName = None,
    min_maf: options.MinMaf = 0.0,
    min_call_rate: options.MinCallRate = 0.0,
    id_column: options.IdColumn = None,
    missing: options.Missing = None,
    real: options.Real = None,
    pheno_name: options.PhenoName = None,
) -> None:
    """Fit a model; write the ranked lines, the model and a report."""
    from krmmpy.workflow.fitting import REPORT, RESULTS
    from krmmpy.workflow.study import columns

    if folds == 1:
        raise InputError("--folds must be at least 2, or 0 to skip validation.")
    estimator = options.model_from(model, context.params)
    if environments or pedigree or kernel_file:
        estimator = _adapted(estimator, bool(environments), bool(pedigree or kernel_file))
    inputs = [geno, pheno, pedigree, kernel_file]
    protect_inputs((path for glob in RESULTS for path in out.glob(glob)), inputs)
    with staged(out, supersedes=RESULTS) as scratch:
        study = options.study_from(context.params)
        names = [trait.name for trait in study.traits]
        lower = names if lower_is_better else columns(study.phenotypes, lower_traits or ())
        if strays := set(lower) - set(names):
            raise InputError(f"--lower-for names {some(strays)}, which is not being fitted.")
        summary = write_results(scratch, study, estimator, context.obj, lower, folds, seed or 0)
    show(*summary, f"The results are in {out}. Open {out / REPORT} in a browser.")


def _adapted(model: "GenomicModel", trial: bool, supplied: bool) -> "GenomicModel":
    """Additive GBLUP for a trial, for a relationship matrix, or for both."""
    from krmmpy.models.gblup import GBLUP
    from krmmpy.models.trial import TrialModel

    kernel = "precomputed" if supplied else "linear"
    if trial and repr(model) != repr(GBLUP()):
        raise InputError(
            "--environment fits additive GBLUP, without settings. For another model, name the "
            "column with --factor, which fits no genotype × environment."
        )
    if not isinstance(model, GBLUP) or model.effects != "A":
        raise InputError("--pedigree and --kernel need --model gblup: the others need markers.")
    return TrialModel(kernel=kernel) if trial else model.set_params(kernel=kernel)


def write_results(
    folder: Path,
    study: "Study",
    model: "GenomicModel",
    command: str,
    lower_is_better: Collection[str] = (),
    folds: int | None = None,
    seed: int = 0,
) -> list[str]:
    """Fit every trait, write all files, and return a few lines about them."""
    import pandas as pd

    from krmmpy.data.writers import write_table
    from krmmpy.report.fit import fit_report, trait_section
    from krmmpy.workflow.fitting import OVERVIEW, REPORT, fit_traits, trait_folders

    folders = trait_folders([trait.name for trait in study.traits])
    sections, summary, predictions = [], list[str](), {}
    for result in fit_traits(study, model, lower_is_better=lower_is_better, folds=folds, seed=seed):
        name = result.trait.name
        result.write(folder / folders[name])
        sections.append(trait_section(result, folders[name]))
        predictions[name] = result.table.set_index("id")["prediction"]
        summary += _summary(result)
    if len(folders) > 1:
        overview = pd.DataFrame(predictions, study.ids)
        write_table(overview.reset_index(names="id", allow_duplicates=True), folder / OVERVIEW)
    with progress.task("Writing the report"):
        (folder / REPORT).write_bytes(fit_report(study, model, sections, command))
    return summary


def _summary(result: "TraitFit") -> Iterator[str]:
    model, validation = result.model, result.validation
    yield f"{result.trait.name}: {model.n_lines_:,} lines fitted, {len(result.table):,} ranked"
    if hasattr(model, "h2_"):
        yield f"  heritability        {model.h2_:.2f}"
    if hasattr(model, "variance_components_"):
        parts = (f"{name} {number(value)}" for name, value in model.variance_components_.items())
        yield f"  variances           {', '.join(parts)}"
    if hasattr(model, "genetic_correlation_"):
        count = len(model.environments_)
        yield f"  genetic correlation {model.genetic_correlation_:.2f} between {count} environments"
    if hasattr(model, "weights_"):
        parts = (f"{name} {weight:.2f}" for name, weight in model.weights_.items())
        yield f"  weights             {', '.join(parts)}"
    if validation:
        yield f"  predictive ability  {validation.ability:.2f} ({validation.method})"
    yield f"  best lines          {', '.join(result.table['id'][:5])}"
