"""Chains by R's BGLR."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from krmmpy.bridge.inputs import check_r_memory, r_matrix
from krmmpy.bridge.session import call
from krmmpy.data.dosages import Dosages
from krmmpy.data.readers.bglr_output import read_effects, read_trace
from krmmpy.kernels.coding import Design
from krmmpy.samplers.gibbs.posterior import Observer, Posterior
from krmmpy.samplers.gibbs.problem import Factors, Model, State
from krmmpy.samplers.recording import Schedule

# BGLR has no half-t prior. Under this one, log σ² has about the same mean and variance as it has
# in `samplers.gibbs.factors`, but σ² below 0.02 is all but ruled out.
FACTOR_PRIOR = {"model": "BRR", "df0": 1.0, "S0": 0.1}


@contextmanager
def bglr_chain(
    schedule: Schedule, rng: np.random.Generator, **arguments: object
) -> Iterator[tuple[dict[str, Any], Path]]:
    """Yield BGLR's result and the folder with its files, which then go. Terms are numbered."""
    lengths = {"nIter": schedule.n_iter, "burnIn": schedule.burn_in, "thin": schedule.thin}
    with tempfile.TemporaryDirectory(prefix="krmmpy-") as folder:
        yield call("bglr", ["BGLR"], rng, folder=folder, **lengths, **arguments), Path(folder)


def sample_in_r(
    schedule: Schedule, observers: Sequence[Observer], dosages: Dosages, names: Sequence[str]
) -> Posterior:
    """What `sample` gives, from BGLR's draws. R codes the markers as `names` say."""
    model, r = observers[0].model, observers[0].model.response
    check_r_memory(8.0 * schedule.n_kept * model.size, f"{schedule.n_kept:,} draws", 3)
    X, ordinal = r_matrix(dosages, len(r.y)), r.classes.size > 0
    terms = [
        {**term.prior, "X": X, "coding": name, "used": term.coding.used, "saveEffects": True}
        for term, name in zip(model.terms, names, strict=True)
    ]
    terms += [{**FACTOR_PRIOR, "index": index + 1, "saveEffects": True} for index in r.factors]
    n_levels = sum(span.stop - span.start for span in model.factor_spans)
    check_r_memory(8.0 * len(r.y) * n_levels, f"{len(r.y):,} records × {n_levels:,} random effects")
    arguments = {
        "y": r.classes if ordinal else r.y,
        "response_type": "ordinal" if ordinal else "gaussian",
        "ETA": terms + [{"model": "FIXED", "X": r.fixed[:, 1:]}] * (r.fixed.shape[1] > 1),
        "weights": np.sqrt(r.weights),
    }
    for rng, observer in zip(schedule.generators, observers, strict=True):
        draws = model.unpack(vectors := np.zeros((schedule.n_kept, model.size)))
        with bglr_chain(schedule, rng, line=r.line + 1, S0=r.S0, df0=r.df0, **arguments) as run:
            _read_draws(run[1], model, draws, model.factors(vectors))
        for t, (term, span) in enumerate(zip(model.terms, model.spans, strict=True)):
            effects = np.zeros((len(term.coding.used), schedule.n_kept))
            effects[term.coding.used] = draws.effects[:, span].T
            draws.values[:, t] = (Design(dosages, term.coding) @ effects).T
        observer(vectors, 0)
    return Posterior(observers)


def _read_draws(folder: Path, model: Model, draws: State, factors: Factors) -> None:
    def trace(name: str, header: bool = False) -> np.ndarray:
        return read_trace(folder / f"{name}.dat", header)[-len(draws.effects) :]

    coefficients, draws.residual[:] = trace("mu"), trace("varE")
    if model.thresholds.size:  # BGLR holds the intercept, and krmmpy the first threshold
        thresholds = trace("thresholds")
        coefficients = model.thresholds[0] - thresholds[:, :1]
        draws.thresholds[:] = thresholds + coefficients
    if draws.fixed.shape[1] > 1:
        last = len(model.terms) + len(model.factor_spans) + 1
        coefficients = np.hstack([coefficients, trace(f"ETA_{last}_b", True)])
    draws.fixed[:] = np.linalg.solve(model.from_basis.T, coefficients.T).T
    for t, (term, span) in enumerate(zip(model.terms, model.spans, strict=True)):
        draws.effects[:, span] = read_effects(folder / f"ETA_{t + 1}_b.bin", len(term.columns))
        if (name := term.prior["model"]) in ("BayesB", "BayesC"):
            draws.inclusion[:, t] = trace(f"ETA_{t + 1}_par{name}", True)[:, 0]
    for k, span in enumerate(model.factor_spans):
        name, n_levels = f"ETA_{len(model.terms) + k + 1}", span.stop - span.start
        factors.effects[:, span] = read_effects(folder / f"{name}_b.bin", n_levels)
        factors.variances[:, k] = trace(f"{name}_varB")[:, 0]
