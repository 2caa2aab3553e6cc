"""The entrance for the R package in `r/`. Results leave as plain values, never as references."""

import atexit
import io
import multiprocessing
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd

import krmmpy
from krmmpy.data.genotypes import Genotypes
from krmmpy.mirror.bglr_result import BGLRFit
from krmmpy.mirror.bglr_terms import named_terms
from krmmpy.models.base import GenomicModel
from krmmpy.runtime import progress
from krmmpy.runtime.errors import InputError, Note, SetupError
from krmmpy.samplers.diagnostics import Convergence
from krmmpy.workflow.r_values import checked_call, fields_of, freeze, from_r, to_r

PROGRESS_SECONDS = 1.0

_BGLR_PREDICTOR = ("model", "Name", "p", "b", "colNames", "colMeans", "panel", "ids", "alpha")


def call(name: str, arguments: Any, options: Any, show: Any = None) -> dict[str, Any]:
    """Run a job of this module or a public function, and gather what it has to say.

    The reply has `value`, or `error` and its `kind`; also `warnings`, and the printed `output`.
    `show` is an R function that takes lines of progress.
    """
    reply: dict[str, Any] = {}
    with (
        warnings.catch_warnings(record=True, action="always", category=Note) as caught,
        redirect_stdout(io.StringIO()) as output,
        progress.shown_by(show and _Progress(show)),
    ):
        try:
            function = _JOBS.get(name) or getattr(krmmpy, name)
            result = checked_call(function, *from_r(arguments), **from_r(options))
            reply["value"] = to_r(_described(result))
        except SetupError as error:
            reply = {"error": str(error), "kind": "krmmpy_setup_error"}
        except ValueError as error:
            reply = {"error": str(error), "kind": "krmmpy_input_error"}
    said = dict.fromkeys(str(each.message) for each in caught or ())
    return reply | {"warnings": list(said), "output": output.getvalue()}


def close() -> None:
    """R exits without finalising Python, which would leave workers and their files behind."""
    if multiprocessing.active_children():
        from joblib.externals.loky import get_reusable_executor

        get_reusable_executor(reuse=True).shutdown(kill_workers=True)
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            thread.join(0.5)  # the queue's feeder frees its semaphores as it ends
    atexit._run_exitfuncs()


class _Progress:
    """Reports the outermost task, once it has lasted. Only R's own thread may call R."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self.show, self.busy, self.thread = show, False, threading.get_ident()

    @contextmanager
    def __call__(self, label: str, total: float | None) -> Iterator[progress.Advance]:
        if self.busy or not total or threading.get_ident() != self.thread:
            yield lambda amount: None
            return
        done, due, shown = 0.0, monotonic() + PROGRESS_SECONDS, False

        def advance(amount: float) -> None:
            nonlocal done, due, shown
            done += amount
            if monotonic() >= due and threading.get_ident() == self.thread:
                self.show(f"\r{label}: {done / total:.0%}")
                due, shown = monotonic() + PROGRESS_SECONDS, True

        self.busy = True
        try:
            yield advance
        finally:
            self.busy = False
        if shown:
            self.show(f"\r{label}: done\n")


def _described(value: Any) -> Any:
    """One of krmmpy's objects as the fields of its R list; `.class` names the list's class."""
    if isinstance(value, GenomicModel):
        return _model(value) | {".class": "model"}
    describe = _DESCRIBERS.get(type(value).__name__)
    return value if describe is None else describe(value)


def _model(model: Any) -> dict[str, Any]:
    """The attributes that the estimator documents, less their final underscore."""
    fields = {"estimator": type(model).__name__, "settings": model.get_params(deep=False)}
    docs = " ".join(cls.__doc__ or "" for cls in type(model).__mro__)
    for name in re.findall(r"\b([A-Za-z]\w*)_\b", docs):
        with suppress(AttributeError, InputError):  # what this fit does not have
            if isinstance(value := _plain(getattr(model, f"{name}_")), _SHOWN):
                fields[name] = value
    krmmpy.save(model, file := io.BytesIO())
    return fields | {"state": bytearray(file.getbuffer())}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):  # an ensemble's members, which live in its state
        return {name: type(v).__name__ if hasattr(v, "fit") else v for name, v in value.items()}
    if not isinstance(value, Convergence):
        return value
    numbers = {name: getattr(value, name) for name in ("converged", "max_rhat", "min_ess")}
    return numbers | {"verdict": str(value)}


def _genotypes(genotypes: Genotypes) -> dict[str, Any]:
    fields = fields_of(genotypes)
    shown = {name: value for name, value in fields.items() if name != "dosages"}
    return shown | {"state": freeze(fields), ".class": "genotypes"}


def _bglr(fit: BGLRFit) -> dict[str, Any]:
    terms, predictors = [], {}
    for name, term in named_terms(fit["ETA"]).items():
        predictors[name] = {field: term[field] for field in _BGLR_PREDICTOR if field in term}
        terms.append({k: v for k, v in term.items() if k not in ("panel", "ids")})
    state = freeze({"mu": fit["mu"], "ETA": predictors})
    fields = {"ETA": terms or None, "convergence": _plain(fit["convergence"]), "state": state}
    return fit | fields | {".class": "BGLR"}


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


def _attributes(value: Any, names: str) -> dict[str, Any]:
    return {name: _described(getattr(value, name)) for name in names.split()}


def _fit(model: Any, X: Any, y: Any, seed: int | None, **records: Any) -> Any:
    if seed is not None and "random_state" in model.get_params():
        model.set_params(random_state=seed)
    checked_call(model.fit, X, y, **records)
    if isinstance(X, pd.DataFrame) and isinstance(X.index, pd.RangeIndex):
        model.training_ids_ = []  # row numbers are no IDs
    return model


def _method(target: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    if not hasattr(target, name):
        raise InputError(f"This {type(target).__name__} does not offer {name}.")
    return checked_call(getattr(target, name), *arguments, **options)


def _kernel_ridge(name: str, /, *arguments: Any, **options: Any) -> Any:
    """The fit without the covariates, which R has already."""
    result = checked_call(getattr(krmmpy, name), *arguments, **options)
    result.get("tuned_model", result)["Matrix_covariates_train"] = None
    return result


def _phenotypes(source: Any, **options: Any) -> dict[str, Any]:
    table = checked_call(krmmpy.read_phenotypes, source, **options)
    return {"id": table.index, "columns": dict(table.items())}


_SHOWN = (int, float, str, list, tuple, dict, pd.Series, pd.DataFrame, np.ndarray, np.generic)
_JOBS: dict[str, Any] = {
    "fit": _fit,
    "method": _method,
    "kernel_ridge": _kernel_ridge,
    "phenotypes": _phenotypes,
}
_DESCRIBERS: dict[str, Any] = {
    "Genotypes": _genotypes,
    "BGLRFit": _bglr,
    "Comparison": _comparison,
    "Simulation": _simulation,
    "CrossCheck": _cross_check,
    "Selection": lambda selection: _attributes(selection, "table gains selected"),
}
