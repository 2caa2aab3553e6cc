"""BGLR's result list."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from krmmpy.data.genotypes import text_labels
from krmmpy.kernels.coding import Coding, Design
from krmmpy.mirror.bglr.draws import BGLRLayout, Recorder, Segments
from krmmpy.mirror.bglr.terms import Element, covariates, finite_matrix, named_terms
from krmmpy.mirror.result import RList
from krmmpy.models.inputs import MarkerLines
from krmmpy.runtime.errors import InputError, some
from krmmpy.samplers.diagnostics import Convergence, monte_carlo_error, to_arviz
from krmmpy.samplers.gibbs.posterior import Posterior
from krmmpy.samplers.recording import Traces

_NESTED = {"fit", "Cov", "resCov", "inclusionProb", "EVD"}
_VECTORS = {"a", "b", "SD.b", "d", "tau2", "colNames", "whichNa", "threshold", "SD.threshold"}
_VECTORS |= {"beta", "SD.beta", "idColumns", "values"}
_COUNTS = {"nIter", "burnIn", "thin", "p", "nlevels", "levelsU", "n_sets"}


class BGLRFit(RList):
    """What `BGLR` returns."""

    def predict(self, newdata: Any = None) -> np.ndarray:
        """The linear predictor of new rows; without any, `yHat`.

        `newdata` has a matrix for each term, in a list or dict like ETA; alone, if there is one
        term. For RKHS it is the kernel between the new rows and all rows of the fit.
        """
        if newdata is None:
            return self["ETAHat" if "ETAHat" in self else "yHat"]
        terms: dict[str, Any] = named_terms(self["ETA"])
        if not isinstance(newdata, Mapping):
            listed = newdata if isinstance(newdata, list | tuple) else [newdata]
            newdata = dict(zip(terms, listed, strict=True)) if len(listed) == len(terms) else {}
        if not terms or set(map(str, newdata)) != set(terms):
            raise InputError(f"newdata must have one matrix for each term of ETA: {some(terms)}.")
        traits = self["ETAHat"].shape[1] if "ETAHat" in self else 1
        parts = [_term_values(terms[str(name)], new, traits) for name, new in newdata.items()]
        if len(set(map(len, parts))) > 1:
            raise InputError(f"The matrices of newdata differ in rows: {some(map(len, parts))}.")
        return self.get("mu", 0) + np.sum(parts, axis=0)

    def to_arviz(self) -> Any:
        """`draws` as ArviZ's data object."""
        return to_arviz(self["draws"])


Fit = TypeVar("Fit", bound=BGLRFit)


class MultitraitFit(BGLRFit):
    """What `Multitrait` returns. Its predictions are rows × traits."""


class CrossFit(BGLRFit):
    """What `BLRCross` and `BLRXy` return."""


def handed_over(fit: Fit, ETA: object, verbose: bool) -> Fit:
    """With its terms under the user's names, if they had any. `verbose` prints the verdict."""
    if isinstance(ETA, Mapping):
        fit["ETA"] = RList(zip(map(str, ETA), fit["ETA"], strict=True))
    if verbose:
        print(fit["convergence"])
    return fit


def deviance_fields(at_mean: float, log_likelihoods: np.ndarray) -> RList:
    """BGLR's `fit`, from the log-likelihood at the posterior mean and those of the draws."""
    at_mean, average = float(at_mean), float(log_likelihoods.mean())
    pD = 2 * (at_mean - average)
    return RList(logLikAtPostMean=at_mean, postMeanLogLik=average, pD=pD, DIC=pD - 2 * average)


def terms_of(fit: BGLRFit) -> list[RList]:
    return list(fit.ETA.values() if isinstance(fit.ETA, Mapping) else fit.ETA)


def plain_fields(fields: Mapping[str, Any]) -> RList:
    """One of R's lists with plain numbers and arrays, and without formulas and the terms."""
    result = RList()
    for key, value in fields.items():
        if key in _NESTED and isinstance(value, Mapping):
            result[str(key)] = plain_fields(value)
        elif value is None:
            result[str(key)] = None
        elif hasattr(value, "shape"):
            if isinstance(value, np.ma.MaskedArray):
                value = np.ma.filled(value.astype(float), np.nan)
            value = np.asarray(value)
            value = value.item() if value.size == 1 and key not in _VECTORS else value
            result[str(key)] = int(value) if key in _COUNTS else value
    return result


def _effects(term: RList, traits: int) -> np.ndarray:
    if "beta" not in term:
        return term.b
    if term.get("common", True):
        return term.beta
    return term.beta[:, None] * (np.ravel(term.idColumns)[:, None] == np.arange(traits) + 1)


def _term_values(term: RList, new: Any, traits: int) -> np.ndarray:
    if isinstance(new, Mapping):
        new = new.get("K" if term.model == "RKHS" else "X")
    X = covariates(new)
    if "panel" in term:
        dosages = term.panel.align(MarkerLines.of(X), "BGLR")(slice(None))
        b = _effects(term, traits)
        return Design(dosages, Coding(term.colMeans, np.ones(term.p))) @ b + term.colMeans @ b
    kernel = "alpha" in term
    names, weights = (
        (term.ids, term.alpha) if kernel else (term.get("colNames"), _effects(term, traits))
    )
    if isinstance(X, pd.DataFrame) and names is not None:
        order = pd.Index(text_labels(X.columns)).unique().get_indexer(names)
        X = X.iloc[:, order] if (order >= 0).all() and X.columns.is_unique else X
    if X.shape[1] != len(weights):
        raise InputError(f"{term.Name} needs {len(weights)} columns, but has {X.shape[1]}.")
    return finite_matrix(term.Name, X) @ weights


def summarise(
    layout: BGLRLayout, posterior: Posterior, recorders: list[Recorder]
) -> dict[str, Any]:
    rows, draws, pooled = layout.rows, dict(posterior.traces), posterior.moments
    yHat, sd = pooled["yHat"]
    sd[rows.unknown] = np.sqrt(sd[rows.unknown] ** 2 + pooled["unexplained"][0])
    result = {"yHat": yHat, "SD.yHat": sd, **moments_of(draws, "", ["mu", "varE"])}
    if rows.levels:
        result |= dict(zip(["probs", "SD.probs"], pooled["probs"], strict=True))
        result |= moments_of(draws, "", ["threshold"])
        result |= {"levels": rows.levels, "nlevels": len(rows.levels)}
        at_mean = np.log(result["probs"][rows.known, rows.response.classes]).sum()
    else:
        residual = np.reshape(result["varE"], (1, -1))
        at_mean = rows.response.log_likelihood(yHat[None, rows.known], residual)[0]
    if rows.group_names:
        result |= {k: pd.Series(result[k], rows.group_names) for k in ("varE", "SD.varE")}
    result["fit"] = deviance_fields(at_mean, draws["logLik"])
    result["ETA"] = [_term(e, layout, posterior) for e in layout.elements]
    errors = Segments.errors([recorder.segments for recorder in recorders])
    return result | diagnostics(draws, "yHat", errors)


def diagnostics(
    draws: Traces, vector: str = "", errors: np.ndarray | None = None
) -> dict[str, object]:
    """`draws` has a few entries of the long `vector`, to judge convergence. `errors` has all."""
    # Loadings that are turned after the fact may jump, although their covariance does not.
    judged = {name: values for name, values in draws.items() if name.rpartition("_")[2] != "W"}
    kept = RList({name: values for name, values in draws.items() if name != vector})
    sampling = RList({name: monte_carlo_error(values)[()] for name, values in kept.items()})
    sampling |= {vector: errors} if vector else {}
    return {"convergence": Convergence.of(judged, "Raise nIter."), "MCSE": sampling, "draws": kept}


def moments_of(draws: Traces, stem: str, names: list[str]) -> dict[str, Any]:
    moments: dict[str, Any] = {}
    for name in names:
        if (values := draws.get(stem + name)) is not None:
            mean, sd = values.mean(axis=(0, 1)), values.std(axis=(0, 1))
            moments |= {name: mean if mean.ndim else float(mean)}
            moments |= {f"SD.{name}": sd if sd.ndim else float(sd)}
    return moments


def _term(element: Element, layout: BGLRLayout, posterior: Posterior) -> RList:
    stem, model, rows = f"{element.fields['Name']}_", element.model, layout.rows
    names = ["b", "varB", "varSets", "varU", "S", "probIn", "lambda"]
    term = RList(element.fields | moments_of(posterior.traces, stem, names))
    if model == "FIXED":
        return term
    span = layout.model.spans[[e.name for e in layout.random].index(element.name)]
    effects = posterior.mean.effects[span].copy()
    if element.to_alpha is not None:
        term["u"], sd = posterior.moments[stem + "u"]
        if element.unexplained is not None:
            sd[rows.unknown] = np.sqrt(sd[rows.unknown] ** 2 + term.varU * element.unexplained)
        term |= {"SD.u": sd, "uStar": effects * np.sqrt(term.d), "alpha": np.zeros(len(rows))}
        term.alpha[rows.known] = element.to_alpha @ effects
        return term
    term |= {"b": effects, "SD.b": posterior.sd.effects[span].copy()}
    if model in ("BayesA", "BayesB", "BRR_sets"):
        term["varB"] = posterior.mean.variances[span].copy()
        term["SD.varB"] = posterior.sd.variances[span].copy()
    if model in ("BayesB", "BayesC"):
        term["d"] = posterior.included[span]
    if model == "BL":
        term["tau2"] = posterior.moments[stem + "tau2"][0]
    return term
