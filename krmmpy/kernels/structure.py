"""Population structure: the leading principal components of the markers."""

import numpy as np

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.coding import Coding, Design
from krmmpy.kernels.krylov import BlockLanczos

# The axes come from an even sample of the markers, of at most this many dosages.
_BUDGET = 2**27
_FEWEST_MARKERS, _MOST_MARKERS = 5000, 10_000


def principal_components(dosages: Dosages, count: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Lines × count scores, and each component's share of the marker variance."""
    n, p = dosages.shape
    if p > (sample := np.clip(_BUDGET // n, _FEWEST_MARKERS, _MOST_MARKERS)):
        dosages = dosages.take_markers(np.linspace(0, p - 1, sample).astype(int))
    design = Design(dosages, Coding.additive(dosages))
    start = np.random.default_rng(0).standard_normal((n, count + 14))
    lanczos = BlockLanczos(lambda values: design @ design.project(values), start)
    for _ in range(8):
        lanczos.step()
    values, rotation = lanczos.ritz()
    variances, scores = np.zeros(count), np.zeros((n, count))
    found = min(count, len(values))
    variances[:found] = values[::-1][:found]
    scores[:, :found] = lanczos.expand(rotation[:, ::-1][:, :found])
    scores *= np.sign(scores[np.abs(scores).argmax(axis=0), range(count)]) * np.sqrt(variances)
    return scores, variances / max(design.marker_products(design).sum(), 1e-300)
