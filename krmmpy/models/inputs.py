"""An estimator's X in one strict form, and what a fitted model remembers of it."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from krmmpy.data.dosages import Dosages, PackedDosages, store_dosages
from krmmpy.data.duplicates import first_of_each, first_samples
from krmmpy.data.genotypes import Genotypes, frame_numbers, text_labels
from krmmpy.data.labels import ids_in, index_of
from krmmpy.data.matching import MarkerMatch, match_markers
from krmmpy.data.readers.calls import refuse_missing_code
from krmmpy.data.recoding import FEWEST_CANDIDATES, FEWEST_MARKERS, Verdict, convert, judge
from krmmpy.data.scale import Scale
from krmmpy.models.related import RelatedLines
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.errors import InputError, note, repeated

# Equal rows with fewer calls than this may well be different lines.
_TELLING_CALLS = 20


def numeric_matrix(X: Any) -> np.ndarray:
    """A non-empty 2-D array of numbers, which may hold NaN."""
    values = frame_numbers(X) if isinstance(X, pd.DataFrame) else X
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    if (
        type(values) is np.ndarray
        and values.ndim == 2
        and values.size
        and values.dtype.kind in "if"
    ):
        return values
    return check_array(values, ensure_all_finite=False)


@dataclass
class MarkerLines:
    """Dosages with whatever labels they came with."""

    dosages: Dosages
    index: pd.Index | None = None
    genotypes: Genotypes | None = None  # for the markers' names and alleles, if they have any
    from_file: bool = False  # so that nothing says their order is the phenotypes'
    distinct: bool = False  # whether the rows are known to be different lines
    trusted: bool = False  # whether they are known to be coded as the training lines are
    origin, copies = "genotypes", "samples have the same calls"

    @classmethod
    def of(cls, X: Any) -> "MarkerLines":
        if isinstance(X, MarkerLines):
            return X
        if isinstance(X, RelatedLines):
            raise InputError(f"This model needs markers. Only GBLUP takes the {X.origin}.")
        if isinstance(X, Genotypes):
            if 0 in X.shape:
                raise InputError(f"The genotypes are empty: {X!r}.")
            return cls(X.dosages, index_of(X), X, from_file=True, trusted=X.trusted)
        if isinstance(X, Dosages):
            return cls(X)
        dosages = store_dosages(numeric_matrix(X))
        if not isinstance(X, pd.DataFrame):
            return cls(dosages)
        if isinstance(X.columns, pd.RangeIndex):
            return cls(dosages, X.index)
        # A frame may repeat a line for each of its records, which Genotypes may not.
        return cls(dosages, X.index, Genotypes(dosages, pd.RangeIndex(len(X)), X.columns))

    @cached_property
    def ids(self) -> pd.Index | None:
        return ids_in(self.index)

    def __len__(self) -> int:
        return self.dosages.shape[0]

    @property
    def width(self) -> int:
        return self.dosages.shape[1]

    def joining_index(self, records: pd.Index | None) -> pd.Index | None:
        """The labels to find the records by; None if the rows are already one for each."""
        if self.ids is None:
            return self.index
        if self.from_file and records is not None and ids_in(records) is None:
            if not self.ids.equals(text_labels(records)):
                raise InputError(
                    "The trait's index only numbers its rows, and nothing says that the genotypes "
                    "are in their order. Index it by the lines' IDs, as read_phenotypes does."
                )
            return None
        if self.ids.is_unique:
            return self.index
        versions = pd.Series(self.dosages.fingerprints()).groupby(self.ids).nunique()
        labels = ids_in(records)
        if (versions > 1).any() or (labels is not None and not self.ids.equals(labels)):
            raise InputError(
                "The genotypes have duplicate line IDs: "
                f"{repeated(self.ids)}. Rename or remove the copies."
            )
        return None

    def first_rows(self, training: Dosages, rows: np.ndarray) -> np.ndarray:
        """For each of these rows, whose dosages are `training`, the first that is the same line."""
        if self.distinct:
            return np.arange(len(rows))
        first = first_samples(training)
        if self.ids is None:  # a row for each record is then the only way to give replicates
            varies = training.summary.variance > 0
            called = (1 - training.missing_shares(varies)) * varies.sum() >= _TELLING_CALLS
            same = np.where(called, first_of_each(training.fingerprints()), np.arange(len(rows)))
            return first[same]
        return first if self.ids.is_unique else first[first_of_each(self.ids[rows])]

    def take(self, rows: np.ndarray) -> "MarkerLines":
        """These rows, without the markers' names: they are only for models of the same markers."""
        index = None if self.ids is None else self.ids[rows]
        dosages = self.dosages.take_lines(rows)
        return MarkerLines(dosages, index, distinct=self.distinct, trusted=True)

    among = take

    @property
    def is_shared(self) -> bool:
        return self.dosages.source is not None

    def sharing(self, share: bool) -> "MarkerLines":
        """The same lines, such that fits to subsets do, or do not, share their marker products."""
        if share == self.is_shared:
            return self
        dosages = self.dosages.shared() if share else copy(self.dosages)
        dosages.source = dosages.source if share else None
        return replace(self, dosages=dosages)

    def training(self, rows: np.ndarray) -> "tuple[MarkerPanel, Dosages]":
        dosages = self.dosages.take_lines(rows)
        refuse_missing_code(dosages)
        summary, named = dosages.summary, self.genotypes
        if not (summary.variance > 0).any():
            raise InputError(f"No marker varies among the {len(rows)} phenotyped lines.")
        panel = MarkerPanel(
            names=None if named is None else named.markers,
            map=None if named is None else named.map,
            used=summary.variance > 0,
            missing_share=float(1 - summary.call_rate.mean()),
            scale=dosages.scale,
            means=np.where(summary.call_rate > 0, summary.mean, np.nan),
        )
        panel.witness = int(panel.identities(dosages.take_lines(slice(1)))[0])
        return panel, dosages


@dataclass(eq=False)
class MarkerPanel:
    """The markers that a model was trained on."""

    names: pd.Index | None
    map: pd.DataFrame | None
    used: np.ndarray  # False where the marker was monomorphic or never called
    missing_share: float
    scale: Scale | None  # None if the covariates are not dosages
    means: np.ndarray | None = None  # NaN where unknown
    witness: int | None = None  # the identity of one training line

    def __post_init__(self) -> None:
        if self.means is not None and self.means.shape != self.used.shape:
            raise InputError("The training means do not fit the markers.")

    def identities(self, dosages: Dosages) -> np.ndarray:
        """What tells lines without IDs apart: a hash of their calls."""
        return dosages.fingerprints_under(self.scale.origin if self.scale else 0)

    def align(self, lines: object, model: str) -> Callable[[slice], Dosages]:
        """A function from a run of the lines to their dosages at the training markers."""
        if not isinstance(lines, MarkerLines):
            raise InputError(f"This {model} was fitted to markers, and needs them to predict.")
        dosages, width = lines.dosages, len(self.used)
        if self.names is not None and lines.genotypes is not None:
            match = match_markers(self.names, self.map, self.used, lines.genotypes)
        elif lines.width == width:
            match = MarkerMatch(np.arange(width), np.zeros(width, bool))
        else:
            raise InputError(
                f"X has {lines.width} features, but {model} is expecting {width} features "
                "as input. Markers are matched by name only when both sides have names."
            )

        def aligned(batch: slice) -> Dosages:
            return match.apply(dosages.take_lines(batch))

        source, scale = self._checked_scale(lines, match), self.scale
        if source is None or scale is None:
            return aligned
        note(
            f"These genotypes run from {source.origin} to {source.top}, and are recoded to the "
            f"model's scale, from {scale.origin} to {scale.top}."
        )
        return lambda batch: convert(aligned(batch), source, scale)

    def _checked_scale(self, lines: MarkerLines, match: MarkerMatch) -> Scale | None:
        """Refuse another coding than training's, or return a scale to convert the lines from."""
        dosages = lines.dosages
        if lines.trusted and isinstance(dosages, PackedDosages):
            return None
        means = match.means(dosages)  # refuses infinity
        if lines.trusted or self.scale is None or self.used.sum() < FEWEST_MARKERS:
            return None
        training = np.full(len(means), np.nan) if self.means is None else self.means
        if self.map is not None and lines.genotypes and lines.genotypes.map is not None:
            means[~self.used] = np.nan  # the alleles of these markers were not compared
        verdict = judge(self.scale, training, dosages, means, match.by_allele)
        fits = self.scale.holds(dosages.summary.lowest, dosages.summary.highest, slack=0.5)
        if verdict == Verdict() or (fits and self._holds_witness(dosages, match)):
            return None
        if verdict.problem and (verdict.certain or len(lines) >= FEWEST_CANDIDATES):
            raise InputError(
                f"These genotypes {verdict.problem}. If the coding is right after all, give "
                "--trust-coding, or use trust_coding() on the result of read_genotypes."
            )
        if verdict.problem:
            note(f"These genotypes are too few to be sure, but they seem to {verdict.problem}.")
        if verdict.remark:
            note(f"These genotypes {verdict.remark}.")
        return verdict.source

    def _holds_witness(self, dosages: Dosages, match: MarkerMatch) -> bool:
        """Whether a training line is among these, call for call, which proves their coding."""
        if self.witness is None:
            return False
        batches = map(dosages.take_lines, spans(dosages.shape[0], 4096))
        return any(self.witness in self.identities(match.apply(b)).tolist() for b in batches)
