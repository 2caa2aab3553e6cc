"""`BGLR` run by BGLR itself, which gives its own numbers, under its own default priors."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.bridge.inputs import r_matrix
from krmmpy.bridge.sampling import bglr_chain
from krmmpy.bridge.session import RError
from krmmpy.mirror.bglr.files import Files
from krmmpy.mirror.bglr.response import Rows
from krmmpy.mirror.bglr.result import BGLRFit
from krmmpy.mirror.bglr.saved import own_traces, plain_fit, with_draws
from krmmpy.mirror.bglr.terms import (
    Element,
    covariates,
    finite_matrix,
    kernel_by_row,
    row_positions,
)
from krmmpy.models.inputs import MarkerLines
from krmmpy.samplers.recording import Schedule

LABELS = ("model", "Name", "colNames", "colMeans", "panel", "ids")  # which R never sees


def sample_in_r(
    rows: Rows,
    elements: list[Element],
    schedule: Schedule,
    files: Files | None,
    saved: list[Element],
    **settings: object,
) -> BGLRFit:
    """Run the chains one after another, and pool them. `saved` terms' effects go to `files`."""
    arguments = _response(rows) | {"ETA": [_term(element, rows) for element in elements]}
    chains, histories = [], []
    for rng in schedule.generators:
        with bglr_chain(schedule, rng, **arguments, **settings) as (result, folder):
            chains.append(plain_fit(result))
            histories.append(own_traces(chains[-1], f"{folder}{os.sep}"))
        if not histories[-1] or not np.isfinite(chains[-1].yHat).all():
            raise RError("BGLR returned NaN for these data. The native engine may fit them.")
    fit, history = pooled_fits(chains), {}
    for key in histories[0]:
        parts = key.split("_", 2)
        name = f"ETA_{elements[int(parts[1]) - 1].name}_{parts[2]}" if parts[0] == "ETA" else key
        history[name] = np.array([chain[key] for chain in histories])
    for element, term in zip(elements, fit.ETA, strict=True):
        term.update({key: element.fields[key] for key in LABELS if key in element.fields})
        del term["NamefileOut"]
        if files and any(element is one for one in saved):
            for chain, effects in enumerate(term.effects):
                files.start_effects(chain, element, schedule).add(effects)
    if files:
        files.write_traces(history, elements)
    del fit["ids"]
    if rows.levels:
        fit["levels"] = rows.levels
    if rows.group_names:
        fit.update({k: pd.Series(fit[k], rows.group_names) for k in ("varE", "SD.varE")})
    return with_draws(fit, history)


def _response(rows: Rows) -> dict[str, np.ndarray]:
    def on_all_rows(values: np.ndarray, elsewhere: float) -> np.ndarray:
        whole = np.full(len(rows), elsewhere, float)
        whole[rows.known] = values
        return whole

    response = {
        "y": on_all_rows(rows.response.classes, np.nan) if rows.levels else rows.y,
        "weights": np.where(rows.weights > 0, rows.weights, 1),
    }
    if rows.response.bounds.size:
        low, high = rows.response.bounds.T
        response |= {"a": on_all_rows(low, -np.inf), "b": on_all_rows(high, np.inf)}
    if rows.group_names:
        response["groups"] = on_all_rows(rows.response.groups, 0)
    return response


def _term(element: Element, rows: Rows) -> dict[str, object]:
    """The settings that the user gave, and the matrix with one row for each row of y."""
    spec, model = element.spec, element.model
    if model == "FIXED":
        return {"model": model, "X": element.matrix}
    given = [key for key in (*element.fields["prior"], "R2", "tolD") if spec.get(key) is not None]
    term = {key: element.fields[key] for key in given if key in element.fields}
    term["model"] = "BRR" if model == "BRR_sparse" else model
    if model != "RKHS":
        matrix = markers_for_r(spec, rows)
        return term | {"X": matrix, "sets": element.fields.get("sets"), "saveEffects": True}
    if spec.get("V") is None or spec.get("d") is None:
        return term | {"K": kernel_by_row(covariates(spec["K"]), rows)}
    V = covariates(spec["V"])
    return term | {
        "V": finite_matrix("V", V)[row_positions("V", V, rows)],
        "d": np.ravel(spec["d"]),
    }


def markers_for_r(spec: Mapping[str, object], rows: Rows) -> np.ndarray:
    """The term's X, with one row for each row of y."""
    X = covariates(spec["X"])
    return r_matrix(MarkerLines.of(X).dosages.take_lines(row_positions("X", X, rows)))


def pooled_fits(chains: list[Any]) -> Any:
    """Chains' results as one. Settings are the same in all, and averaging leaves them alone."""
    first = chains[0]
    if isinstance(first, list):
        return [pooled_fits(list(parts)) for parts in zip(*chains, strict=True)]
    if not isinstance(first, dict):
        same = all(np.array_equal(first, other) for other in chains)
        return first if same or np.asarray(first).dtype.kind != "f" else np.mean(chains, axis=0)
    pooled = type(first)({key: pooled_fits([chain[key] for chain in chains]) for key in first})
    for key in first:
        if key == "effects":
            pooled[key] = np.concatenate([chain[key] for chain in chains])
        elif key.startswith("SD.") and key[3:] in first:
            within = np.mean([chain[key] ** 2 for chain in chains], axis=0)
            pooled[key] = np.sqrt(within + np.var([chain[key[3:]] for chain in chains], axis=0))
    return pooled
