"""`Multitrait` and `BLRCross` run by BGLR itself, which gives its own numbers, faults included."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from krmmpy.bridge.sampling import bglr_chain
from krmmpy.bridge.session import RError
from krmmpy.mirror.bglr.cross_draws import CrossLayout
from krmmpy.mirror.bglr.delegate import LABELS, markers_for_r, pooled_fits
from krmmpy.mirror.bglr.files import Files
from krmmpy.mirror.bglr.multitrait_terms import TraitsLayout
from krmmpy.mirror.bglr.other_saved import other_fit, other_traces
from krmmpy.mirror.bglr.result import BGLRFit, CrossFit, MultitraitFit, diagnostics, terms_of
from krmmpy.mirror.bglr.terms import Element, covariates, kernel_by_row
from krmmpy.samplers.recording import Schedule

_SAVING = ("saveEffects", "saveIndicators", "storageMode", "compressEffects")


def multitrait_in_r(layout: TraitsLayout, schedule: Schedule, files: Files | None) -> MultitraitFit:
    arguments = {"y": layout.Y, "intercept": layout.intercept, "R2": layout.r2}
    arguments |= {"ETA": [_traits_term(element, layout) for element in layout.elements]}
    arguments |= {"resCov": _settings(layout.given_residual)}
    return MultitraitFit(_run("Multitrait", arguments, layout.elements, schedule, files))


def _settings(given: object) -> dict[str, object]:
    named = given if isinstance(given, Mapping) else {}
    settings = {name: value for name, value in named.items() if value is not None}
    return settings | {
        "type": str(settings.get("type", "UN")).upper(),
        "varimax": settings.get("varimax", True),
    }


def _traits_term(element: Element, layout: TraitsLayout) -> dict[str, object]:
    spec, fields, rows = element.spec, element.fields, layout.rows
    term = {"model": element.model} | {name: spec[name] for name in _SAVING if name in spec}
    if element.model == "FIXED":
        return term | {
            "X": element.matrix,
            "common": fields["common"],
            "idColumns": fields.get("idColumns"),
        }
    term |= {"Cov": _settings(spec.get("Cov")), "inclusionProb": fields.get("inclusionProb")}
    if element.model != "RKHS":
        return term | {"X": markers_for_r(spec, rows)}
    K = (
        spec["K"]
        if spec.get("V") is None
        else np.asarray(spec["V"]) * np.ravel(spec["d"]) @ np.transpose(spec["V"])
    )
    return term | {"K": kernel_by_row(covariates(K), rows)}


def cross_in_r(layout: CrossLayout, schedule: Schedule, files: Files | None) -> CrossFit:
    """`BLRXy` is this too, as it is in R."""
    owners, priors = np.zeros(len(layout.scores)), []
    for number, (element, own) in enumerate(zip(layout.elements, layout.columns, strict=True), 1):
        names = (*element.fields.get("prior", ()), "R2", *_SAVING)
        priors.append(
            {n: element.spec[n] for n in names if n in element.spec} | {"model": element.model}
        )
        owners[own] = number
    arguments = dict(zip(("my", "vy", "n"), layout.summary, strict=True))
    data = {"XX": layout.products, "Xy": layout.scores, "priors": priors, "idPriors": owners}
    settings = {"R2": layout.r2, "S0": layout.S0, "df0": layout.df0}
    return CrossFit(
        _run("BLRCross", {**arguments, **data, **settings}, layout.elements, schedule, files)
    )


def _run(
    function: str,
    arguments: Mapping[str, object],
    elements: list[Element],
    schedule: Schedule,
    files: Files | None,
) -> BGLRFit:
    """Run the chains one after another, and pool them. R knows the terms by their numbers."""
    names = {f"ETA_{k}_": f"{element.fields['Name']}_" for k, element in enumerate(elements, 1)}

    def renamed(name: str) -> str:
        return next(
            (new + name.removeprefix(old) for old, new in names.items() if name.startswith(old)),
            name,
        )

    chains, histories = [], []
    for chain, rng in enumerate(schedule.generators):
        with bglr_chain(schedule, rng, name=function, **arguments) as (result, folder):
            fit = other_fit(result)
            if fit is None or not (found := other_traces(fit, f"{folder}{os.sep}")):
                raise RError(
                    f"{function} returned NaN for these data. The native engine may fit them."
                )
            for file in Path(folder).iterdir() if files else ():
                shutil.copyfile(file, files.path(chain, renamed(file.name).replace("mu_b.", "mu.")))  # type: ignore[union-attr]
        chains.append(fit)
        histories.append(found[0])
    fit = pooled_fits(chains)
    for element, term in zip(elements, terms_of(fit), strict=True):
        term.update({key: element.fields[key] for key in LABELS if key in element.fields})
    kept = slice(schedule.n_burnt, None)
    draws = {renamed(n): np.array([own[n][kept] for own in histories]) for n in histories[0]}
    fit.update(diagnostics(draws))
    return fit
