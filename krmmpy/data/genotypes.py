"""Dosages with the names of their lines and markers."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from krmmpy.data.dosages import Dosages, store_dosages
from krmmpy.data.readers.spelling import as_text
from krmmpy.data.scale import DIPLOID
from krmmpy.runtime.errors import InputError, repeated, some


def text_labels(labels: Iterable[object]) -> pd.Index:
    """IDs and marker names are always text. A whole float is its integer, and NaN is ""."""
    index = labels if isinstance(labels, pd.Index) else pd.Index(list(labels))
    if isinstance(index, pd.MultiIndex):
        raise InputError("IDs must be a plain index, not a MultiIndex.")
    if index.dtype.kind in "fO" and index.inferred_type != "string" or index.hasnans:
        index = pd.Index(list(map(as_text, index)), name=index.name)
    return index.astype(str)


@dataclass(eq=False, repr=False)
class Genotypes:
    """Lines × markers dosages of a counted allele, as `read_genotypes` returns them.

    Attributes
    ----------
    ids, markers : pandas.Index
        The names of the lines and of the markers, as text.
    map : pandas.DataFrame or None
        One row a marker: `chrom` (text), `pos` (float), and the alleles `counted` and `other`.
        What the file does not say is "" or NaN. Genetic positions, if there are any, are in `cM`.
    ploidy : int
        The dosage of a line that has only the counted allele; 2 for numbers that are no dosages.
    coding : str
        How the file spelled its calls.
    history : list of str
        What reading and filtering dropped or assumed, in words.
    """

    dosages: Dosages
    ids: pd.Index
    markers: pd.Index
    map: pd.DataFrame | None = None
    coding: str = "numbers, as given"
    history: list[str] = field(default_factory=list)
    trusted: bool = False  # see `trust_coding`

    def __post_init__(self) -> None:
        self.ids, self.markers = text_labels(self.ids), text_labels(self.markers)
        if self.dosages.shape != (len(self.ids), len(self.markers)):
            raise InputError(
                f"There are {len(self.ids)} IDs and {len(self.markers)} marker names "
                f"for {self.shape[0]} lines and {self.shape[1]} markers."
            )
        for kind, labels in (("line IDs", self.ids), ("marker names", self.markers)):
            if not labels.is_unique:
                raise InputError(
                    f"The genotypes have duplicate {kind}: {repeated(labels)}. "
                    "Rename or remove the copies."
                )

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> "Genotypes":
        """Take the numbers in a lines × markers frame as they are, and as at least diploid."""
        dosages = store_dosages(frame_numbers(frame))
        if dosages.scale and dosages.scale.ploidy == 1:
            dosages = dosages.with_ploidy(2)
        return cls(dosages, frame.index, frame.columns)

    @property
    def ploidy(self) -> int:
        return (self.dosages.scale or DIPLOID).ploidy

    @property
    def shape(self) -> tuple[int, int]:
        return self.dosages.shape

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Genotypes: {self.shape[0]} lines × {self.shape[1]} markers; {self.coding}>"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.dosages.block().T, dtype)

    def __getitem__(self, lines: Any) -> "Genotypes":
        """Select lines by ID, position, mask or slice."""
        if isinstance(lines, tuple) and lines[1:] in ((...,), (slice(None),)):
            lines = lines[0]  # how scikit-learn asks for rows
        if not isinstance(lines, slice):
            lines = np.atleast_1d(lines)
            if lines.dtype.kind in "OUT":
                wanted, lines = lines, self.ids.get_indexer(lines)
                if (lines < 0).any():
                    raise InputError(f"These lines are not genotyped: {some(wanted[lines < 0])}.")
        return replace(self, dosages=self.dosages.take_lines(lines), ids=self.ids[lines])

    def to_frame(self) -> pd.DataFrame:
        """Lines × markers floats, with NaN for a missing call."""
        return pd.DataFrame(np.asarray(self), self.ids, self.markers, copy=False)

    def trust_coding(self) -> "Genotypes":
        """The same genotypes, whose numbers a model takes as they are, without checking them."""
        return replace(self, trusted=True)

    def filter(self, *, min_call_rate: float = 0.0, min_maf: float = 0.0) -> "Genotypes":
        """Drop the markers below a call rate or a minor allele frequency, over all lines."""
        if not (0 <= min_call_rate <= 1 and 0 <= min_maf <= 0.5):
            raise InputError("min_call_rate must be from 0 to 1, and min_maf from 0 to 0.5.")
        if min_call_rate == min_maf == 0:
            return self
        summary, scale = self.dosages.summary, self.dosages.scale
        sparse = summary.call_rate < min_call_rate
        rare = np.zeros_like(sparse)
        if min_maf:
            if scale is None:
                raise InputError(
                    f"Numbers from {summary.lowest:g} to {summary.highest:g} are not dosages, so "
                    "they have no allele frequencies. Leave out min_maf (--min-maf)."
                )
            frequency = (summary.mean - scale.origin) / scale.ploidy
            rare = ~sparse & (np.minimum(frequency, 1 - frequency).clip(0) < min_maf - 1e-12)
        limits = [(sparse, "call rate", min_call_rate), (rare, "minor allele frequency", min_maf)]
        parts = [f"{m.sum()} markers with a {name} below {low:g}" for m, name, low in limits if low]
        outcome = f"Dropped {', and '.join(parts)}."
        kept = np.flatnonzero(~(sparse | rare))
        if not kept.size:
            raise InputError(f"No marker is left. {outcome}")
        return replace(
            self,
            dosages=self.dosages.take_markers(kept),
            markers=self.markers[kept],
            map=None if self.map is None else self.map.iloc[kept],
            history=[*self.history, outcome],
        )


def frame_numbers(frame: pd.DataFrame) -> np.ndarray:
    values = frame.to_numpy()
    if values.dtype.kind in "biuf":
        return values
    try:
        return frame.astype("Float64").to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The genotypes hold something other than numbers ({error}). Put the IDs in the "
            "index, or pass the table through read_genotypes, which decodes letters."
        ) from error
