"""The parents' haplotypes, at the markers of a model."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from krmmpy.breeding.parents import Markers
from krmmpy.data.dosages import Dosages, smallest_store
from krmmpy.data.genotypes import Genotypes, frame_numbers, text_labels
from krmmpy.data.matching import match_markers
from krmmpy.data.readers.opening import existing, suffix
from krmmpy.data.readers.phase import read_phase
from krmmpy.runtime.errors import InputError, without_notes


@dataclass(frozen=True)
class Phase:
    """Where the parents' phase may be found: in a table that was `given`, or in their VCF file."""

    source: object
    parents: object
    given: bool = False

    def at(self, markers: Markers) -> Dosages | None:
        """Twice the copies on the first haplotype, aligned with the model's markers."""
        parents, panel = self.parents, markers.panel
        if self.given:
            if markers.ploidy != 2:
                raise InputError("Phase is used only for diploids.")
            phase = smallest_store(2 * self._checked())
        elif isinstance(self.source, str | os.PathLike) and markers.ploidy == 2:
            if suffix(Path(self.source)) not in (".vcf", ".bcf"):
                return None
            assert isinstance(parents, Genotypes)
            phase = read_phase(existing(self.source), parents)
        else:
            return None
        if isinstance(parents, pd.DataFrame) and not isinstance(parents.columns, pd.RangeIndex):
            parents = Genotypes(phase, parents.index, parents.columns)
        if panel.names is None or not isinstance(parents, Genotypes):
            return phase
        with without_notes():
            return match_markers(panel.names, panel.map, panel.used, parents).apply(phase)

    def _checked(self) -> np.ndarray:
        table, parents = pd.DataFrame(self.source), self.parents
        if isinstance(self.source, pd.DataFrame) and not isinstance(parents, np.ndarray):
            labels = parents.to_frame() if isinstance(parents, Genotypes) else pd.DataFrame(parents)
            table = table.set_axis(text_labels(table.index))
            table = table.set_axis(text_labels(table.columns), axis=1)
            table = table.reindex(text_labels(labels.index), columns=text_labels(labels.columns))
        copies = frame_numbers(table).astype(np.float32)
        known = copies[~np.isnan(copies)]
        if (
            copies.shape != getattr(parents, "shape", None)
            or not known.size
            or not np.isin(known, (0, 1)).all()
        ):
            raise InputError(
                "phase must have the parents' lines and markers, and hold 0, 1 or NaN."
            )
        return copies
