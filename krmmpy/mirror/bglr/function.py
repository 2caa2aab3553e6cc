"""BGLR (Pérez and de los Campos 2014) under its R names, on krmmpy's own sampler."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.bridge.session import delegated
from krmmpy.mirror.bglr.delegate import sample_in_r
from krmmpy.mirror.bglr.draws import BGLRLayout, Recorder
from krmmpy.mirror.bglr.files import Files, saving
from krmmpy.mirror.bglr.response import Rows
from krmmpy.mirror.bglr.result import BGLRFit, handed_over, summarise
from krmmpy.mirror.bglr.terms import Element, fixed_design, read_terms
from krmmpy.runtime.errors import note, one_of
from krmmpy.runtime.files import FilePath
from krmmpy.samplers.gibbs.posterior import sample
from krmmpy.samplers.gibbs.priors import non_negative, proportion, residual_prior
from krmmpy.samplers.gibbs.problem import Model
from krmmpy.samplers.recording import Schedule


def BGLR(
    y: Any,
    response_type: str = "gaussian",
    a: Any = None,
    b: Any = None,
    ETA: Any = None,
    nIter: int = 1500,
    burnIn: int = 500,
    thin: int = 5,
    saveAt: FilePath | None = None,
    S0: float | None = None,
    df0: float = 5,
    R2: float = 0.5,
    weights: Any = None,
    verbose: bool = True,
    rmExistingFiles: bool = True,
    groups: Any = None,
    *,
    seed: Any = None,
    n_chains: int = 1,
    n_jobs: int | None = None,
    engine: str = "native",
) -> BGLRFit:
    """Fit y = μ + Σ terms + e, with Var(e) = σ² / weight², by Gibbs sampling.

    Parameters
    ----------
    y : vector
        NaN marks a row to predict, or a censored one.
    response_type : "gaussian" or "ordinal"
    a, b : vectors, optional
        The lower and upper bounds of censored rows.
    ETA : list or dict of terms
        Each is a dict with `model` (FIXED, BRR, BayesA, BayesB, BayesC, BL, RKHS or BRR_sets),
        `X` (for RKHS: `K`, or `V` and `d`), and any of BGLR's settings for its prior.
    nIter, burnIn, thin : int
        Results average the iterations after `burnIn` that `thin` divides.
    saveAt : str, optional
        The prefix of the trace files. Without it, and without `saveEffects`, none is written.
    S0, df0, R2 : float
        The prior of σ² is S0 / χ²(df0). By default, priors expect the terms to explain R2.
    weights, groups : vectors, optional
        Each group has its own σ².
    verbose : bool
        Print the verdict on convergence.
    rmExistingFiles : bool
        If false, append to the files of an earlier run.
    seed : int or Generator, optional
    n_chains, n_jobs : int
        Results pool the chains, which run on `n_jobs` threads (all by default).
    engine : "native" or "r"
        "r" runs R's BGLR, and returns its own numbers, known faults included.

    Returns
    -------
    BGLR's fields, as `fit.yHat`, `fit["SD.yHat"]` or `fit.SD_yHat`; also `convergence`, `draws`
    and their Monte Carlo errors `MCSE`, and the methods `predict` and `to_arviz`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.binomial(2, 0.5, (200, 30))
    >>> y = X[:, 7] + rng.standard_normal(200)
    >>> fit = BGLR(y, ETA=[{"X": X, "model": "BayesB"}], verbose=False, seed=1)
    >>> int(fit.ETA[0].d.argmax()), np.allclose(fit.predict(X), fit.yHat, atol=1e-4)
    (7, True)
    """
    lengths = {"nIter": nIter, "burnIn": burnIn, "thin": thin, "n_chains": n_chains}
    schedule = Schedule.checked(lengths, seed, n_jobs)
    response_type = one_of("response_type", response_type, ("gaussian", "ordinal"))
    R2, df0 = proportion("R2", R2), non_negative("df0", df0)
    rows = Rows.of(y, response_type == "ordinal", a, b, weights, groups)
    settings = {"response_type": response_type, "df0": df0, "S0": S0, "R2": R2}
    S0 = non_negative(
        "S0", residual_prior(rows.variances()[1], R2, df0)["S0"] if S0 is None else S0
    )
    elements = read_terms(ETA, rows, R2)
    fixed, kept, means = fixed_design(elements, rows)
    response = replace(rows.response, fixed=fixed[rows.known], df0=df0, S0=S0)
    model = Model(response, [e.term for e in elements if e.term])
    layout = BGLRLayout(rows, elements, model, fixed, kept, means, schedule.n_kept)
    saved = [e for e in elements if e.spec.get("saveEffects")]
    if any(e.model in ("FIXED", "RKHS") for e in saved):
        note("saveEffects does not apply to FIXED and RKHS terms.")
        saved = [e for e in saved if e.model not in ("FIXED", "RKHS")]
    saveAt = "" if saved and saveAt is None else saveAt

    results: dict[str, Any]
    with saving(saveAt, not rmExistingFiles) as files:
        if delegated(engine):
            results = sample_in_r(rows, elements, schedule, files, saved, **settings)
        else:
            results = {"S0": S0, **_sample(layout, schedule, files, saved)}

    fit = BGLRFit(y=rows.y, a=a, b=b, whichNa=np.flatnonzero(pd.isna(rows.y)), saveAt=saveAt)
    fit.update(nIter=schedule.n_iter, burnIn=schedule.burn_in, thin=schedule.thin)
    fit.update(weights=rows.weights, verbose=verbose, response_type=response_type, df0=df0)
    fit.update({field: value for field, value in results.items() if field not in fit})
    return handed_over(fit, ETA, verbose)


def _sample(
    layout: BGLRLayout, schedule: Schedule, files: Files | None, saved: list[Element]
) -> dict[str, Any]:
    recorders = [
        Recorder(
            layout,
            {e.name: files.start_effects(chain, e, schedule) for e in saved if files},
            rng.spawn(1)[0],
        )
        for chain, rng in enumerate(schedule.generators)
    ]
    # Chains that write their effects as they go stay on this machine.
    posterior = sample(schedule, recorders, () if saved else (Model, BGLRLayout))
    if files:
        files.write_traces(posterior.history, layout.elements)
    return summarise(layout, posterior, recorders)
