"""The report of `krmmpy fit`. It shows whatever the fitted model has to show."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.data.genotypes import Genotypes
from krmmpy.kernels.structure import principal_components
from krmmpy.models.base import GenomicModel
from krmmpy.models.inputs import MarkerPanel
from krmmpy.report import plots
from krmmpy.report.fields import field_maps
from krmmpy.report.page import render
from krmmpy.report.trial import trial_section
from krmmpy.workflow.few_markers import few_markers_caveat
from krmmpy.workflow.fitting import TraitFit
from krmmpy.workflow.study import Study

TOP_LINES, TOP_MARKERS, TOP_PARENTS, MOST_FIXED = 15, 8, 6, 20
FEWEST_CARRIERS = 3
_OPTIONAL = (
    *("h2", "h2_se", "h2_interval", "line_h2", "rate_decay", "solver", "convergence"),
    *("weights", "abilities", "maternal"),
)


def fit_report(
    study: Study,
    model: GenomicModel,
    sections: list[dict[str, Any]],
    command: str,
    joint: dict[str, Any] | None = None,
) -> bytes:
    """The whole page, from each trait's section and the unfitted model."""
    phenotyped = np.logical_or.reduce([study.ids.isin(s["training_ids"]) for s in sections])
    return render(
        "fit.html",
        command=command,
        study=study,
        traits=sections,
        joint=joint,
        model=type(model).__name__,
        model_name=_name(model),
        settings=model.get_params(),
        phenotyped=phenotyped.sum(),
        **(
            {"structure": None}
            if study.genotypes is None
            else _genotypes(study.genotypes, phenotyped)
        ),
    )


def _name(model: GenomicModel) -> str:
    settings = model.get_params()
    if isinstance(of_each_trait := settings.get("model"), GenomicModel):
        return f"Joint {_name(of_each_trait)}"
    return type(model).__name__ + (f" ({settings['prior']})" if "prior" in settings else "")


def _genotypes(genotypes: Genotypes, phenotyped: np.ndarray) -> dict[str, Any]:
    summary, structure = genotypes.dosages.summary, None
    if min(genotypes.shape) > 2:
        scores, shares = principal_components(genotypes.dosages)
        structure = plots.structure(scores, shares, phenotyped)
    return {
        "missing_share": 1 - summary.call_rate.mean(),
        "monomorphic": np.count_nonzero(summary.variance == 0),
        "structure": structure,
    }


def trait_section(fit: TraitFit, folder: Path) -> dict[str, Any]:
    """All that the page says of one trait. It keeps no hold on the model."""
    model, table = fit.model, fit.table
    found, panel = model.results(), model.panel_
    used = panel.used if isinstance(panel, MarkerPanel) else np.zeros(0, bool)
    untested = table[~table["phenotyped"]]
    selected = table["prediction"][: max(len(table) // 10, 1)]
    sd = table["prediction"].std() or fit.observed.std()
    return {
        **{name: found.get(name) for name in _OPTIONAL},
        "name": model.trait_,
        "folder": folder.as_posix(),
        "notes": fit.notes,
        "lower_is_better": model.lower_is_better_,
        "training_ids": model.training_ids_,
        "n_records": model.n_records_,
        "n_ranked": len(table),
        "n_ungenotyped": len(model.ungenotyped_),
        "n_markers": int(used.sum()),
        "n_unused": int((~used).sum()),
        "weighted": fit.weighted,
        "replicated": "line_value" in table,
        "has_random": bool(model.random_effects_),
        "disagreement": fit.disagreement,
        "few_markers": few_markers_caveat(model),
        "mean": table["prediction"].mean(),
        "scale": 10 * sd,
        "gain": selected.mean() - table["prediction"].mean(),
        "top": _candidates(table, fit),
        "top_untested": _candidates(untested, fit),
        "variances": _variances(found),
        "fixed": model.fixed_effects_[:MOST_FIXED].to_dict(),
        "n_fixed": len(model.fixed_effects_),
        "validation": fit.validation,
        "validation_plot": fit.validation and plots.validation(fit.validation.lines),
        "distribution_plot": plots.distribution(fit.observed, table["prediction"]),
        "trial": trial_section(fit),
        "fields": None if fit.fields is None else field_maps(fit.fields),
        "parents": None if fit.parents is None else _best_parents(fit.parents),
        **_markers(fit.markers, model.n_lines_),
    }


def _candidates(lines: pd.DataFrame, fit: TraitFit) -> list[dict[str, Any]]:
    """The first rows, each with its 95% interval as percentages along a bar."""
    rows = lines[:TOP_LINES]
    mean, margin = fit.table["prediction"].mean(), 1.96 * rows["se"].fillna(0)
    low, high = rows["prediction"] - margin, rows["prediction"] + margin
    start, stop = min(mean, low.min()), max(mean, high.max())
    places = {"low": low, "middle": rows["prediction"], "high": high, "average": mean}
    bar = {name: 100 * (place - start) / (stop - start or 1) for name, place in places.items()}
    return rows.assign(observed=rows["id"].map(fit.observed), **bar).to_dict("records")


def _best_parents(parents: pd.DataFrame) -> list[dict[str, Any]]:
    return parents.groupby("pool").head(TOP_PARENTS).to_dict("records")


def _variances(results: dict[str, Any]) -> list[dict[str, Any]]:
    if (values := results.get("variance_components")) is None:
        return []
    errors = results["variance_components_se"]
    table = pd.DataFrame({"value": values, "se": errors, "total": values.sum()}, values.index)
    return table.reset_index(names="name").to_dict("records")


def _markers(table: pd.DataFrame | None, n_lines: int) -> dict[str, Any]:
    """Plots along the genome, and the markers that matter most."""
    if table is None:
        return {"genome_plots": {}, "markers": []}
    if "p_value" in table:  # one odd record can make a very rare allele look significant
        rare = n_lines * (0.5 - (table["frequency"] - 0.5).abs()) < FEWEST_CARRIERS
        table = table.assign(p_value=table["p_value"].mask(rare))
    evidence = table["effect"].abs()
    genome_plots = {}
    if "inclusion_probability" in table:
        chances = table["inclusion_probability"].to_numpy()
        genome_plots["inclusion"] = plots.genome(chances, table, "Probability of an effect")
    if "p_value" in table and table["p_value"].notna().any():
        evidence = -np.log10(table["p_value"].clip(1e-300))
        genome_plots["association"] = plots.manhattan(evidence.to_numpy(), table)
    else:
        genome_plots["effect"] = plots.genome(evidence.to_numpy(), table, "Size of effect")
    best = table.loc[evidence[evidence > 0].nlargest(TOP_MARKERS).index]
    unknown = [name for name in best if table[name].isna().all() or table[name].eq("").all()]
    return {"genome_plots": genome_plots, "markers": best.drop(columns=unknown).to_dict("records")}
