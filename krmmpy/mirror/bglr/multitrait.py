"""BGLR's `Multitrait` (Pérez-Rodríguez and de los Campos 2022), on krmmpy's own sampler."""

from collections.abc import Mapping
from typing import Any

from krmmpy.bridge.session import delegated
from krmmpy.mirror.bglr.files import saving
from krmmpy.mirror.bglr.multitrait_draws import sample_traits
from krmmpy.mirror.bglr.multitrait_terms import TraitsLayout
from krmmpy.mirror.bglr.other_delegates import multitrait_in_r
from krmmpy.mirror.bglr.result import MultitraitFit, handed_over
from krmmpy.runtime.files import FilePath
from krmmpy.samplers.gibbs.priors import proportion
from krmmpy.samplers.recording import Schedule


def Multitrait(
    y: Any,
    ETA: Any,
    intercept: bool = True,
    resCov: Mapping[str, object] | None = None,
    R2: float = 0.5,
    nIter: int = 1000,
    burnIn: int = 500,
    thin: int = 10,
    saveAt: FilePath | None = None,
    verbose: bool = True,
    *,
    seed: Any = None,
    n_chains: int = 1,
    n_jobs: int | None = None,
    engine: str = "native",
) -> MultitraitFit:
    """Fit Y = μ + Σ terms + E, where the traits' effects and residuals covary, by Gibbs sampling.

    Parameters
    ----------
    y : rows × traits
        Any cell may be NaN.
    ETA : list or dict of terms
        Each is a dict with `model` (FIXED, BRR, SpikeSlab or RKHS), `X` (for RKHS: `K` or `EVD`),
        and perhaps `Cov`, `inclusionProb`, `saveEffects`, or `common` and `idColumns`.
    resCov : dict, optional
        Like a term's `Cov`: its `type` (UN, DIAG, FA or REC), `df0`, `S0`, and `M` and `var`.
    R2, nIter, burnIn, thin, saveAt, verbose, seed, n_chains, n_jobs, engine
        As in `BGLR`.

    Returns
    -------
    BGLR's fields, as `fit.ETAHat`, `fit.resCov.R` or `fit.ETA[0].Cov.Omega`; also `convergence`,
    `draws` and `MCSE`, and the methods `predict` and `to_arviz`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.binomial(2, 0.5, (200, 30))
    >>> Y = X[:, [7, 7]] * [1, -1] + rng.standard_normal((200, 2))
    >>> fit = Multitrait(Y, [{"X": X, "model": "SpikeSlab"}], verbose=False, seed=1)
    >>> fit.ETA[0].d.argmax(axis=0).tolist(), fit.predict(X[:5]).shape
    ([7, 7], (5, 2))
    """
    lengths = {"nIter": nIter, "burnIn": burnIn, "thin": thin, "n_chains": n_chains}
    schedule = Schedule.checked(lengths, seed, n_jobs)
    layout = TraitsLayout(y, ETA, bool(intercept), resCov, proportion("R2", R2))
    saves = any(e.spec.get("saveEffects") or e.spec.get("saveIndicators") for e in layout.elements)
    saveAt = "" if saves and saveAt is None else saveAt
    with saving(saveAt, False) as files:
        sample = multitrait_in_r if delegated(engine) else sample_traits
        fit = sample(layout, schedule, files)
    return handed_over(fit, ETA, verbose)
