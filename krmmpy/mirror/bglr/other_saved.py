"""Results of R's `Multitrait`, `BLRCross` and `BLRXy`, with the traces that lie beside them.

These results do not say how long the burn-in was. It is found as the cut that gives their means,
which also shows that the files are this fit's.
"""

from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from krmmpy.data.readers.bglr_output import read_trace
from krmmpy.mirror.bglr.files import TRACE_FILES
from krmmpy.mirror.bglr.result import BGLRFit, CrossFit, MultitraitFit, plain_fields, terms_of
from krmmpy.mirror.result import RList
from krmmpy.runtime.errors import InputError
from krmmpy.samplers.recording import Traces


def other_fit(content: Mapping[str, Any]) -> BGLRFit | None:
    """R's list with plain values, if it is one of those results."""
    kind = MultitraitFit if "ETAHat" in content and "resCov" in content else CrossFit
    terms = content.get("ETA")
    if not terms or (kind is CrossFit and ("SD.varE" not in content or "nIter" in content)):
        return None
    fit = kind(plain_fields({name: value for name, value in content.items() if name != "ETA"}))
    listed = list(terms.values() if isinstance(terms, Mapping) else terms)
    fit["ETA"] = [plain_fields(term) for term in listed]
    for term in fit.ETA:
        names = {f"_{file}.dat": model for model, (file, _, _) in reversed(TRACE_FILES.items())}
        ending = next(
            (end for end in names if str(term.get("NamefileOut")).endswith(end)), "_b.dat"
        )
        term.setdefault("model", names[ending])
        term.setdefault("colNames", None)
        if "EVD" in term:
            term["ids"], (V, d) = None, map(term.pop("EVD").get, ("vectors", "values"))
            term["alpha"] = V @ (V.T @ term.u / d[:, None])
    if "missing_records" in fit:
        fit["missing_records"] = np.ravel(fit.missing_records).astype(int) - 1
        fit["patterns"] = fit.patterns > 0
    if not all(term.Name == f"ETA_{k}" for k, term in enumerate(fit.ETA, 1)):
        fit["ETA"] = RList({term.Name.removeprefix("ETA_"): term for term in fit.ETA})
    return fit


def recorded_prefix(fit: BGLRFit) -> str:
    """Its `saveAt`."""
    if isinstance(fit, MultitraitFit):
        return str(fit.resCov.get("fName_R", "")).removesuffix("R.dat")
    term = terms_of(fit)[0]
    file = str(term.get("NamefileOut", ""))
    return file[: file.rfind(term.Name)] if term.Name in PureWindowsPath(file).name else ""


def other_traces(fit: BGLRFit, prefix: str) -> tuple[Traces, int] | None:
    """The draws with the burn-in, and its length; None unless these files are this fit's."""
    try:
        read = _multitrait_traces if isinstance(fit, MultitraitFit) else _cross_traces
        history = read(fit, prefix)
    except (InputError, ValueError):  # absent, cut short, or of another shape
        return None
    name, mean = ("R", fit.resCov.R) if "R" in history else ("varE", fit.varE)
    draws = history[name].reshape(len(history[name]), -1)
    tails = draws[::-1].cumsum(axis=0) / np.arange(1, len(draws) + 1)[:, None]
    gaps = np.abs(tails[::-1] - np.ravel(mean)).max(axis=1) / np.abs(draws).max()
    same_run = len({len(values) for values in history.values()}) == 1
    return (history, int(gaps.argmin())) if same_run and gaps.min() < 1e-6 else None


def _cross_traces(fit: BGLRFit, prefix: str) -> Traces:
    history = {"varE": read_trace(Path(f"{prefix}varE.dat"))[:, 0]}
    if "mu" in fit:
        history["mu_b"] = read_trace(Path(f"{prefix}mu.dat"))
    for term in terms_of(fit):
        file, names, header = TRACE_FILES[term.model]
        table = read_trace(Path(f"{prefix}{term.Name}_{file}.dat"), bool(header))
        columns = [table] if term.model == "FIXED" else table.T
        history |= {f"{term.Name}_{n}": values for n, values in zip(names, columns, strict=True)}
    return history


def _multitrait_traces(fit: BGLRFit, prefix: str) -> Traces:
    count = len(fit.resCov.R)
    places = np.zeros((count, count), int)
    places[np.triu_indices(count)] = np.arange(count * (count + 1) // 2)
    places = np.maximum(places, places.T)

    def read(name: str) -> np.ndarray:
        return read_trace(Path(f"{prefix}{name}.dat"))

    history = {"R": read("R")[:, places]} | ({"mu": read("mu")} if "mu" in fit else {})
    owners = [
        (f"{t.Name}_", k, t.Cov) for k, t in enumerate(terms_of(fit), 1) if t.model != "FIXED"
    ]
    for stem, number, settings in [*owners, ("", "R", fit.resCov)]:
        if settings.type in ("FA", "REC"):
            history[f"{stem}PSI"] = specific = read(f"PSI_{number}")
            W = (
                read(f"W_{number}")
                if np.any(settings.M)
                else np.zeros((len(specific), np.size(settings.M)))
            )
            history[f"{stem}W"] = W = W.reshape(len(specific), -1, count).swapaxes(1, 2)
            specific_root = np.sqrt(specific)[:, None] * np.eye(count)
            root = (
                np.dstack([W, specific_root])
                if settings.type == "FA"
                else np.linalg.solve(np.eye(count) - W, specific_root)
            )
            history |= {f"{stem}Omega": root @ root.swapaxes(1, 2)} if stem else {}
        elif stem:
            history[f"{stem}Omega"] = read(f"Omega_{number}")[:, places]
    return history
