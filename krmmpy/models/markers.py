"""What a fitted model says of each marker.

GBLUP's effect of marker x is â = σ²·xᵀPy, with variance σ⁴·xᵀPx. Their ratio is the test of x as a
fixed effect with the variance components held, which EMMAX and P3D make (Gualdrón Duarte et al.
2014), so no marker needs a fit of its own.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from krmmpy.data.readers.genetic_map import read_map, with_positions
from krmmpy.data.readers.tables import Source
from krmmpy.kernels.basis import MarkerBasis
from krmmpy.kernels.coding import Coding, Design
from krmmpy.models.base import GenomicModel
from krmmpy.models.inputs import MarkerPanel
from krmmpy.models.mixed.dense import DensePredictor
from krmmpy.models.mixed.estimator import MixedModel
from krmmpy.models.multivariate.predictor import SlotPredictor, TraitPredictor
from krmmpy.runtime import progress
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.errors import InputError

# When means² × markers exceeds this, only some markers get an exact variance.
EXACT_WORK = 2e11
FEWEST_EXACT = 1000
_PROBABILITIES = ("inclusion", "dominance", "interaction")


def marker_effects(model: GenomicModel) -> np.ndarray:
    """Of one trait, per copy of the counted allele."""
    if (effects := model.results().get("marker_effects")) is None:
        raise InputError(
            f"This {type(model).__name__} has no marker effects. Fit GBLUP, a Bayesian model or "
            "NetSparse to the markers."
        )
    return np.asarray(effects, float)


def marker_table(model: GenomicModel, genetic_map: Source | None = None) -> pd.DataFrame:
    """Each marker's position, alleles, frequency and effect, with the evidence for it.

    Parameters
    ----------
    model : fitted estimator
        One with marker effects. A joint model gives the rows of one `trait` after another.
    genetic_map : path or DataFrame, optional
        Positions, as `read_map` takes them, in place of those that came with the genotypes.

    Returns
    -------
    DataFrame
        `marker`, `chrom`, `pos`, `cM`, the alleles `counted` and `other`, the counted allele's
        `frequency` in training, and the `effect` of one copy. GBLUP adds its standard error `se`
        and the mixed-model association `p_value`; Bayesian models add `inclusion_probability`.

    Examples
    --------
    >>> import krmmpy as kp
    >>> rng = np.random.default_rng(0)
    >>> X = rng.binomial(2, 0.5, (200, 300))
    >>> table = marker_table(kp.GBLUP().fit(X, X[:, 7] + rng.standard_normal(200)))
    >>> table["marker"][table["p_value"] < 0.05 / 300].tolist()
    [7]
    """
    if len(traits := model.trait_models) > 1:
        return stacked({name: marker_table(own, genetic_map) for name, own in traits.items()})
    effects, panel, found = marker_effects(model), model.panel_, model.results()
    assert isinstance(panel, MarkerPanel)
    table = _described(panel, genetic_map).assign(effect=effects)
    if isinstance(model, MixedModel) and (variances := _variances(model, effects)) is not None:
        tested = panel.used & (variances > 1e-12 * variances.max())
        table["se"] = np.sqrt(np.where(tested, variances, np.nan))
        # The residual variance is estimated again with the marker, which makes this an F test.
        left = model.n_records_ - len(model.fixed_coefficients_)
        squares = (effects / table["se"]) ** 2
        table["p_value"] = fdtrc(1, left - 1, (left - 1) * squares / (left - squares).clip(1e-9))
    for kind in _PROBABILITIES:
        if (values := found.get(f"{kind}_probabilities")) is not None:
            table[f"{kind}_probability"] = np.asarray(values)
    return table


def stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The traits' tables as one, with a column that names them if there are several."""
    table = pd.concat(tables, names=["trait"])
    return table.reset_index("trait", drop=len(tables) == 1).reset_index(drop=True)


def _described(panel: MarkerPanel, genetic_map: Source | None) -> pd.DataFrame:
    names = pd.RangeIndex(len(panel.used)) if panel.names is None else panel.names
    places = panel.map
    if genetic_map is not None:
        places = with_positions(places, names.astype(str), read_map(genetic_map))
    table = pd.DataFrame({"marker": names, "chrom": "", "pos": np.nan, "cM": np.nan})
    table = table.assign(counted="", other="", frequency=np.nan)
    if places is not None:
        table = table.assign(**{name: column.to_numpy() for name, column in places.items()})
    if panel.scale and panel.means is not None:
        table["frequency"] = (panel.means - panel.scale.origin) / panel.scale.ploidy
    return table


def _variances(model: MixedModel, effects: np.ndarray) -> np.ndarray | None:
    """Var(â), unless the solver has only approximate errors."""
    own = model.predictor_
    predictor, slot = (own.joint, own.slot) if isinstance(own, TraitPredictor) else (own, 0)
    if not isinstance(predictor, DensePredictor | SlotPredictor):
        return getattr(model, "effect_variances_", None)
    if isinstance(predictor, SlotPredictor) and not predictor.exact:
        return None

    def exact(markers: np.ndarray) -> np.ndarray:
        if isinstance(predictor, SlotPredictor):
            return predictor.effect_variances(markers, slot)
        return predictor.effect_variances(markers)

    assert isinstance(predictor.basis, MarkerBasis)
    design = Design(predictor.basis.lines, predictor.basis.coding)
    affordable = max(int(EXACT_WORK / len(predictor.dual) ** 2), FEWEST_EXACT)
    if affordable >= len(effects):
        return _of_markers(exact, design, np.arange(len(effects)))
    # xᵀPx is nearly in proportion to xᵀx (Svishcheva et al. 2012). The strongest are done exactly.
    squares, used = design.marker_products(design), np.flatnonzero(design.coding.used)
    sample = used[:: max(2 * len(used) // affordable, 1)]
    best = np.argsort(-(effects**2) / squares.clip(1e-300))[: affordable // 2]
    known = np.union1d(sample, best)
    found = np.zeros(len(effects))
    found[known] = _of_markers(exact, design, known)
    variances = squares * found[sample].sum() / squares[sample].sum()
    variances[known] = found[known]
    return variances


def _of_markers(
    exact: Callable[[np.ndarray], np.ndarray], design: Design, markers: np.ndarray
) -> np.ndarray:
    parts = []
    with progress.task("Testing the markers", len(markers)) as advance:
        for span in spans(len(markers), 1024):
            chosen = markers[span]
            coding = Coding(design.coding.mean[chosen], design.coding.slope[chosen])
            parts.append(exact(Design(design.dosages.take_markers(chosen), coding).block()))
            advance(len(chosen))
    return np.concatenate(parts)
