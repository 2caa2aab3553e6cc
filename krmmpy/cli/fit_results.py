"""What `krmmpy fit` writes and prints."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from krmmpy.report.text import number
from krmmpy.runtime import progress
from krmmpy.workflow.layout import CORRELATIONS, OVERVIEW, REPORT, trait_folders

if TYPE_CHECKING:
    from krmmpy.models.base import GenomicModel
    from krmmpy.workflow.fitting import TraitFit
    from krmmpy.workflow.study import Study

_PAIR = "  {first} and {second}: {genetic_correlation:.2f} ± {genetic_correlation_se:.2f}"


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
