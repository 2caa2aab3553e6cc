"""A fit of R's BGLR, with its traces and effects, read without R."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.data.readers.bglr_output import read_effects, read_trace
from krmmpy.data.readers.robjects import read_r_object
from krmmpy.mirror.bglr.files import TRACE_FILES
from krmmpy.mirror.bglr.other_saved import other_fit, other_traces, recorded_prefix
from krmmpy.mirror.bglr.result import BGLRFit, diagnostics, plain_fields, terms_of
from krmmpy.mirror.result import RList
from krmmpy.runtime.errors import InputError, note, some
from krmmpy.runtime.files import FilePath
from krmmpy.samplers.diagnostics import effective_size
from krmmpy.samplers.recording import watched

_NEEDED = ("y", "yHat", "SD.yHat", "mu", "varE", "nIter", "burnIn", "thin", "response_type")
_SCALE = ["df0", "S0"]
_PRIORS = {
    "BayesA": [*_SCALE, "shape0", "rate0"],
    "BayesB": [*_SCALE, "shape0", "rate0", "counts"],
    "BayesC": [*_SCALE, "counts"],
    "BL": ["lambda", "type", "shape", "rate", "shape1", "shape2", "max"],
    "FIXED": [],
}


def read_bglr(
    path: FilePath, name: str | None = None, *, saveAt: FilePath | None = None
) -> BGLRFit:
    """Read a result of R's BGLR, Multitrait, BLRXy or BLRCross from an .rds or .RData file.

    Parameters
    ----------
    name : str, optional
        The fit's name, if an .RData file holds several objects.
    saveAt : str or Path, optional
        The prefix or the folder of its .dat and .bin files. By default they are looked for beside
        the fit's file. Files that another fit has since overwritten are left out.

    Returns
    -------
    The same kind of result as krmmpy's function gives, with R's own numbers. The traces after
    burn-in are in `draws`, and a term's saved effects in its `effects`, chains × draws × columns.
    """
    content = read_r_object(path, name)
    fit = other_fit(content) if isinstance(content, dict) else None
    if fit is None:
        if not isinstance(content, dict) or (lacking := [k for k in _NEEDED if k not in content]):
            cause = f"lacks {some(lacking)}" if isinstance(content, dict) else "is not a list"
            raise InputError(f"{path} does not hold a result of BGLR(): its object {cause}.")
        fit = plain_fit(content)
    if saveAt is None:
        recorded = str(fit.get("saveAt") or "") if "nIter" in fit else recorded_prefix(fit)
        recorded = recorded.replace("\\", "/")
        prefixes = [os.path.join(Path(path).parent, p) for p in (recorded.split("/")[-1], recorded)]  # noqa: PTH118
    else:
        prefixes = [os.fspath(saveAt) + os.sep * Path(saveAt).is_dir()]
    for prefix in prefixes:
        if "nIter" in fit and (history := own_traces(fit, prefix)):
            return with_draws(fit, {key: values[None] for key, values in history.items()})
        if "nIter" not in fit and (found := other_traces(fit, prefix)):
            fit.update(
                diagnostics({key: draws[None, found[1] :] for key, draws in found[0].items()})
            )
            return fit
    file = "R.dat" if "resCov" in fit else "varE.dat"
    problem = f"This fit's traces, such as {prefixes[0]}{file}, are missing or are another fit's."
    if saveAt is not None:
        raise InputError(problem)
    note(f"{problem} It is read without them. If they are elsewhere, give saveAt (--save-at).")
    return fit


def plain_fit(content: dict[str, Any]) -> BGLRFit:
    """R's list with plain numbers and arrays, and what `predict` and a refit need."""
    fit, terms = BGLRFit(plain_fields(content)), content.get("ETA") or []
    fit["whichNa"] = np.asarray(fit.get("whichNa", []), int) - 1
    fit["ids"] = _names(content["y"])
    if np.ndim(fit.varE) and (groups := _names(content["varE"])) is not None:
        fit.update({key: pd.Series(fit[key], groups) for key in ("varE", "SD.varE")})
    if isinstance(terms, Mapping) and all(key.isdigit() for key in terms):
        terms = list(terms.values())
    if isinstance(terms, Mapping):
        fit["ETA"] = RList({key: _term(term, fit) for key, term in terms.items()})
    else:
        fit["ETA"] = [_term(term, fit) for term in terms]
    return fit


def _names(vector: Any) -> pd.Index | None:
    return next(iter(getattr(vector, "indexes", {}).values()), None)


def _term(fields: Mapping[str, Any], fit: BGLRFit) -> RList:
    term = plain_fields(fields)
    term["colNames"] = None if term.get("colNames") is None else term.colNames.tolist()
    settings = _PRIORS.get(term.model, _SCALE)
    term["prior"] = {key: term[key] for key in ["model", *settings] if key in term}
    if "countsIn" in term:  # probIn itself has become the posterior mean
        term.prior["probIn"] = term.countsIn / term.counts
    if term.model == "RKHS":
        term["ids"] = fit.ids
        term["alpha"] = fit.weights * (term.V @ (term.uStar / term.d))
    return term


def own_traces(fit: BGLRFit, prefix: str) -> dict[str, np.ndarray]:
    """Each quantity's draws with the burn-in, if these files are this fit's. Adds `effects`."""
    count, burnt = fit.nIter // fit.thin, fit.burnIn // fit.thin
    files: list[tuple[RList, str, str, list[str], bool]]
    files = [(fit, "", key, [key], False) for key in ("mu", "varE")]
    files += [(fit, "", "thresholds", ["threshold"], False)] * ("threshold" in fit)
    for term in terms_of(fit):
        file, names, heading = TRACE_FILES[term.model]
        files.append((term, f"{term.Name}_", file, names, bool(heading) or term.model == "FIXED"))
    history = {}
    for owner, stem, file, names, header in files:
        try:
            table = read_trace(Path(f"{prefix}{stem}{file}.dat"), header)
        except InputError:  # absent, or cut short by a later run
            return {}
        for key, draws in zip(names, [table] if len(names) == 1 else table.T, strict=False):
            mean = np.asarray(owner[key])
            if draws.size != count * mean.size or len(draws) != count:
                return {}
            history[stem + key] = draws = draws.reshape(count, *mean.shape)
            if np.abs(draws[burnt:].mean(axis=0) - mean).max() > 1e-5 * np.abs(draws).max():
                return {}
    for term in terms_of(fit):
        if term.get("saveEffects") and (path := Path(f"{prefix}{term.Name}_b.bin")).is_file():
            term["effects"] = read_effects(path, term.p, term.get("storageMode") == "single")[None]
    return history


def with_draws(fit: BGLRFit, history: dict[str, np.ndarray]) -> BGLRFit:
    """Add the diagnostics of a native fit. `history` is chains × draws, with the burn-in."""
    draws = RList({key: values[:, fit.burnIn // fit.thin :] for key, values in history.items()})
    fit.update(diagnostics(draws))
    # BGLR keeps no draws of yHat. It is taken to mix like the slowest of these.
    guides = [draws.varE]
    if "levels" in fit:  # whose varE is held, and whose level moves with the thresholds
        guides += [draws[key] for key in draws if key.startswith("ETA_") and key[-2:] != "_b"]
    guides += [t.effects[..., watched(t.p)] for t in terms_of(fit) if "effects" in t]
    sizes = [np.median(np.nan_to_num(effective_size(guide), nan=np.inf)) for guide in guides]
    fit.MCSE["yHat"] = fit["SD.yHat"] / np.sqrt(min(*sizes, np.prod(draws.mu.shape)))
    return fit
