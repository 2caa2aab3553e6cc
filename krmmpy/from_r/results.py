"""What each of krmmpy's objects shows of itself in R."""

import io
from typing import Any

import krmmpy
from krmmpy.breeding.means import TrialMeans
from krmmpy.data.genotypes import Genotypes
from krmmpy.from_r.values import fields_of, freeze
from krmmpy.mirror.bglr.result import BGLRFit
from krmmpy.mirror.bglr.terms import named_terms
from krmmpy.models.base import GenomicModel
from krmmpy.models.related import RelatedLines
from krmmpy.samplers.diagnostics import Convergence

_BGLR_PREDICTOR = (
    *("model", "Name", "p", "b", "colNames", "colMeans", "panel", "ids", "alpha"),
    *("beta", "common", "idColumns"),
)


def described(value: Any) -> Any:
    """One of krmmpy's objects as the fields of its R list; `.class` names the list's class."""
    if isinstance(value, GenomicModel):
        return _model(value) | {".class": "model"}
    describe = _DESCRIBERS.get(type(value).__name__)
    return value if describe is None else describe(value)


def _model(model: GenomicModel) -> dict[str, Any]:
    fields = {"estimator": type(model).__name__, "settings": model.get_params(deep=False)}
    fields |= {name: _plain(value) for name, value in model.results().items()}
    krmmpy.save(model, file := io.BytesIO())
    return fields | {"state": bytearray(file.getbuffer())}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):  # an ensemble's members, which live in its state
        return {
            name: type(v).__name__ if isinstance(v, GenomicModel) else v
            for name, v in value.items()
        }
    if not isinstance(value, Convergence):
        return value
    numbers = {name: getattr(value, name) for name in ("converged", "max_rhat", "min_ess")}
    return numbers | {"verdict": str(value)}


def _genotypes(genotypes: Genotypes) -> dict[str, Any]:
    fields = fields_of(genotypes)
    shown = {name: value for name, value in fields.items() if name != "dosages"}
    return shown | {"ploidy": genotypes.ploidy, "state": freeze(fields), ".class": "genotypes"}


def _bglr(fit: BGLRFit) -> dict[str, Any]:
    terms, predictors = [], {}
    for name, term in named_terms(fit["ETA"]).items():
        predictors[name] = {field: term[field] for field in _BGLR_PREDICTOR if field in term}
        terms.append({k: v for k, v in term.items() if k not in ("panel", "ids")})
    state = {"mu": fit.get("mu", 0), "ETA": predictors}
    if "ETAHat" in fit:
        state["ETAHat"] = fit.ETAHat[:0]  # which says how many traits there are
    fields = {"ETA": terms or None, "convergence": _plain(fit["convergence"])}
    return fit | fields | {"state": freeze(state), ".class": "BGLR"}


def _comparison(result: Any) -> dict[str, Any]:
    tables = _attributes(result, "scores by_environment predictions")
    state = tables | {"models": dict.fromkeys(result.models), "scheme": str(result.scheme)}
    return tables | {"text": repr(result), "state": freeze(state), ".class": "comparison"}


def _simulation(data: Any) -> dict[str, Any]:
    parts = (f"{part}_{role}" for part in ("X", "y", "g", "families") for role in ("train", "test"))
    return _attributes(data, " ".join([*parts, "scenario values qtl variance_partition"]))


def _cross_check(check: Any) -> dict[str, Any]:
    first = check.quantities[0]
    agreement = {"quantity": first.name, "krmmpy": first.native, "R": first.r}
    fields = _attributes(check, "passed table seconds")
    return fields | {"agreement": agreement, "text": str(check), ".class": "cross_check"}


def _lines(lines: RelatedLines) -> dict[str, object]:
    return {"ids": lines.index, "text": repr(lines)}


def _means(found: TrialMeans) -> dict[str, object]:
    tables = fields_of(found) | {n: getattr(found, n).reset_index() for n in ("means", "blups")}
    return tables | {"text": repr(found), ".class": "means"}


def _attributes(value: Any, names: str) -> dict[str, Any]:
    return {name: described(getattr(value, name)) for name in names.split()}


_DESCRIBERS: dict[str, Any] = {
    "Genotypes": _genotypes,
    **dict.fromkeys(("BGLRFit", "MultitraitFit", "CrossFit"), _bglr),
    "Comparison": _comparison,
    "Simulation": _simulation,
    "CrossCheck": _cross_check,
    "Quality": lambda found: (
        found.tables | {"findings": found.findings, "text": str(found), ".class": "qc"}
    ),
    "Pedigree": _lines,
    "Hybrids": _lines,
    "TrialMeans": _means,
    "MatingPlan": lambda plan: fields_of(plan) | {"text": repr(plan), ".class": "plan"},
    "Selection": lambda selection: _attributes(selection, "table gains selected"),
}
