"""What the chains of LinSparse or the adaptive model share: the inputs of each part."""

from dataclasses import dataclass, field, replace

import numpy as np

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.coding import Coding, Design
from krmmpy.runtime.errors import InputError, note
from krmmpy.samplers.netsparse.candidates import Candidates
from krmmpy.samplers.netsparse.eigenbasis import Eigenbasis
from krmmpy.samplers.netsparse.gaps import GapPatterns
from krmmpy.samplers.netsparse.inputs import Inputs
from krmmpy.samplers.netsparse.trait import Trait
from krmmpy.samplers.netsparse.windows import Windows

# Without this floor, a few heterozygous calls in inbred lines would count for too much.
LEAST_HETEROZYGOSITY_SD = 0.05


@dataclass
class Architecture:
    """The parts that a model lacks are empty."""

    codings: dict[str, Coding]
    inputs: tuple[Inputs, Inputs, Inputs]  # additive, dominance, heterozygosity
    candidates: Candidates
    n_hidden: int = 0
    kernels: list[Eigenbasis] = field(default_factory=list)  # additive, pairwise
    gaps: GapPatterns | None = None
    windows: Windows = field(default_factory=Windows.none)

    @classmethod
    def additive(cls, dosages: Dosages, coding: Coding, trait: Trait) -> "Architecture":
        inputs, none = Inputs.of(Design(dosages, coding), trait.weights), Inputs.none()
        pool = Candidates.of(none, np.zeros(0), np.zeros(0), trait.weights)
        return cls({"additive": coding}, (inputs, none, none), pool)

    def with_dominance(self, dosages: Dosages, factor: float, trait: Trait) -> "Architecture":
        try:
            dominance = Coding.dominance(dosages).scaled(factor)
        except InputError as error:
            note(f"NetSparse leaves out its dominance inputs. {error}")
            return self
        if not dominance.used.any():
            return self
        share = replace(dominance, slope=0 * dominance.slope, bend=dominance.used / 1.0)
        share = share.scaled(1 / dominance.used.sum())
        values = Design(dosages, share) @ np.ones(dosages.shape[1])
        unit = max(values.std(), LEAST_HETEROZYGOSITY_SD)
        inputs = (
            self.inputs[0],
            Inputs.of(Design(dosages, dominance), trait.weights),
            Inputs.of_rows(values[None] / unit, trait.weights),
        )
        codings = {"dominance": dominance, "heterozygosity": share.scaled(1 / unit)}
        return replace(self, codings=self.codings | codings, inputs=inputs)
