"""Coancestry: the chance that alleles drawn from two lines are identical by descent."""

import numpy as np

from krmmpy.breeding.parents import Index, Markers
from krmmpy.data.readers.tables import Source
from krmmpy.kernels.products import inner_products
from krmmpy.kernels.relationships import pedigree_matrix
from krmmpy.models.pedigrees import Pedigree, PedigreePanel
from krmmpy.runtime.errors import without_notes
from krmmpy.runtime.memory import check_memory


def coancestries(
    index: Index, lines: object, rows: np.ndarray, pedigree: Source | None
) -> np.ndarray:
    """Among these rows of the index's lines: from the pedigree if there is one, or the markers."""
    ids = index.values.index[rows]
    if pedigree is None and not isinstance(lines, Pedigree):
        return marker_coancestry(Markers.of(index, lines).take(rows))
    if isinstance(lines, Pedigree) and pedigree is None:
        panel = next(iter(index.models.values())).panel_
        assert isinstance(panel, PedigreePanel)
        with without_notes():  # predicting has given them
            ancestry = panel.ancestry_with(lines, "model")
        members = ancestry.ids.get_indexer(ids)
        matrix, ploidy = ancestry.relationships.between(members, members), ancestry.ploidy
    else:
        ploidy = 2 if isinstance(lines, Pedigree) else max(Markers.of(index, lines).ploidy, 2)
        matrix = pedigree_matrix(pedigree, ids=ids, ploidy=ploidy).to_numpy()
    return matrix / ploidy


def marker_coancestry(markers: Markers) -> np.ndarray:
    """1 − the expected heterozygosity of two lines' progeny / that of the training population.

    This is Weir and Goudet's (2017) estimator. An average pair of training lines has 0, a line
    with itself has 1 if it is inbred and about 1/2 if it is not, and a diverse pair is below 0.
    """
    design, frequency, n = markers.design, markers.frequencies, markers.dosages.shape[0]
    check_memory(24.0 * n**2, f"Relating {n:,} parents", "Name fewer candidates.")
    # With d a line's departure from the training frequency p, the heterozygosity of the progeny of
    # lines 1 and 2 is 2p(1 − p) − (2p − 1)(d₁ + d₂) − 2d₁d₂.
    shifts = design @ (2 * frequency - 1) / markers.ploidy
    coancestry = inner_products(design)
    coancestry *= 2 / markers.ploidy**2
    coancestry += shifts
    coancestry += shifts[:, None]
    coancestry /= 2 * (frequency * (1 - frequency)) @ design.coding.slope
    return coancestry
