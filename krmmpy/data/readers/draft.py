"""Calls that have been read from text, before their coding is settled."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from krmmpy.data.dosages import Dosages, PackedDosages
from krmmpy.data.genotypes import Genotypes
from krmmpy.data.readers.assembly import finish, marker_map
from krmmpy.data.readers.calls import Alleles
from krmmpy.data.readers.dosage_scale import settle_numbers
from krmmpy.data.readers.request import Request
from krmmpy.data.readers.spelling import bare, declaring
from krmmpy.runtime.errors import InputError, some

_SUMMARIES = ("total", "sum", "mean", "average")


@dataclass
class Draft:
    """A layout may still rename or recode any of this before it calls `genotypes`."""

    source: str
    dosages: Dosages
    ids: list[str]
    markers: list[str]
    pairs: np.ndarray  # each marker's other and counted allele; "" where the file does not say
    labels: dict[str, list[str]]  # the cells that describe the rows or markers, such as "chrom"
    letters: tuple[Alleles, np.ndarray] | None = None  # with `seen` of `count_letters`
    coding: str = ""  # if the layout has its own words for it
    history: list[str] = field(default_factory=list)

    def genotypes(self, request: Request) -> Genotypes:
        self._refuse_summary()
        multiallelic = None
        if self.letters:
            coding, multiallelic = self._settle_letters(*self.letters)
        else:
            coding = self._settle_numbers(request)
        markers = None
        if self.pairs.any() or {"chrom", "pos"} & set(self.labels):
            chrom, pos = self.labels.get("chrom", ""), self.labels.get("pos", np.nan)
            other, counted = self.pairs.T
            markers = marker_map(chrom, pos, counted, other, self.labels.get("cM"))
        return finish(
            self.source,
            self.dosages,
            self.ids,
            self.markers,
            markers,
            coding=f"{self.coding}: {coding}" if self.coding else coding,
            history=self.history,
            multiallelic=multiallelic,
        )

    def _refuse_summary(self) -> None:
        """A last line or marker with such a name is a real one only if it has hard calls."""
        for names, axis in ((self.ids, 0), (self.markers, 1)):
            if names and bare(names[-1]) in _SUMMARIES:
                last = self.dosages if axis else self.dosages.take_lines(slice(-1, None))
                values = last.block(slice(-1, None) if axis else slice(None))
                if np.isnan(values).all() or not isinstance(self.dosages, PackedDosages):
                    raise InputError(f"{self.source} ends with {names[-1]!r}. Remove it.")

    def _settle_numbers(self, request: Request) -> str:
        dosages, coding = settle_numbers(self.source, self.dosages, self.ids, self.markers, request)
        if self.pairs.any() and not request.ploidy and dosages.scale and dosages.scale.ploidy == 1:
            # Copies of a named allele that end at 1 are diploid calls without a homozygote.
            dosages = dosages.with_ploidy(2)
            coding = coding.replace("0/1", "0/1/2").replace("to 1", "to 2")
        self.dosages = dosages
        return coding

    def _settle_letters(self, alleles: Alleles, seen: np.ndarray) -> tuple[str, np.ndarray]:
        """Returns the coding, and which markers have more than two alleles."""
        if len(alleles.ploidies) > 1:
            lengths = " and ".join(map(str, sorted(alleles.ploidies)))
            raise InputError(f"{self.source} mixes calls of {lengths} alleles.")
        declared, third = self.pairs[:, 0] != "", seen[:, 2] > 0
        self._report_undeclared([self.markers[j] for j in np.flatnonzero(third & declared)])
        if stray := alleles.stray_letter(seen[~declared]):
            raise InputError(
                f"{self.source} has calls with {stray!r}, a letter outside the coding of its other "
                f"calls. Correct them or, if they are missing, give "
                f"{declaring('missing-call', stray)}."
            )
        if alleles.separator and (seen[third] == alleles.numbers.get("-")).any():
            self.history.append(
                f"Took '-' as an allele. If it is none, give {declaring('missing-call', '-')}."
            )
        self.pairs, flip, coding = alleles.orient(seen, declared)
        self.dosages = self.dosages.with_ploidy(max(alleles.ploidies, default=2))
        if flip.any():
            self.dosages = self.dosages.take_markers(np.arange(len(flip)), flip)
        return coding, third & ~declared

    def _report_undeclared(self, names: Sequence[str]) -> None:
        """A few such markers are common in real files; many mean that the alleles are made up."""
        problem = f"{len(names)} markers have calls with an allele that is not declared"
        if len(names) > max(len(self.markers) / 4, 5):
            raise InputError(
                f"{self.source}: {problem} ({some(names)}). Correct the declared alleles, or set "
                "them to NA."
            )
        if names:
            self.history.append(f"{problem} ({some(names)}). Those calls are taken as missing.")
