"""Genetic values from gene action, split into orthogonal parts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from krmmpy.data.dosages import BLOCK_VALUES, PackedDosages
from krmmpy.data.genotypes import Genotypes
from krmmpy.runtime.compiled import spans

COPIES = np.arange(3.0)


@dataclass
class GeneAction:
    """g = Σₖ (aₖxₖ + dₖ[xₖ = 1]) + Σₖ<ₗ εₖₗ fₖ(xₖ) fₗ(xₗ), for dosages x at the QTL."""

    qtl: Genotypes
    additive: np.ndarray
    dominance: np.ndarray
    epistasis: np.ndarray | None = None  # ε: symmetric, with a zero diagonal
    forms: np.ndarray | None = None  # f: QTL × the dosages 0, 1 and 2

    def parts(self) -> pd.DataFrame:
        """Each line's breeding value, dominance deviation and epistatic deviation (NOIA).

        With f centred, a pair's product is orthogonal to both loci; what centring takes out of
        it joins the loci's own values. Those split into their regression on the dosage and the
        rest. The three parts add up to g, less a constant.
        """
        calls = self.qtl.dosages
        assert isinstance(calls, PackedDosages)
        frequency = calls.code_counts[:, [3, 2, 0]] / len(self.qtl)

        def mean(table: np.ndarray) -> np.ndarray:
            return (frequency * table).sum(axis=1, keepdims=True)

        own = self.additive[:, None] * COPIES + self.dominance[:, None] * (COPIES == 1)
        if self.epistasis is not None and self.forms is not None:
            own += self.epistasis @ mean(self.forms) * self.forms
        own -= mean(own)
        dosage = COPIES - mean(COPIES)
        # An absent genotype cannot tilt the line, so a monomorphic QTL has no slope.
        linear = dosage * mean(own * dosage) / np.maximum(mean(dosage**2), 1e-300)
        parts = np.zeros((len(self.qtl), 3))
        for lines in spans(len(parts), BLOCK_VALUES // len(own)):
            x = calls.take_lines(lines).block(dtype=np.float32).astype(np.intp)
            parts[lines, 0] = np.take_along_axis(linear, x, 1).sum(axis=0)
            parts[lines, 1] = np.take_along_axis(own - linear, x, 1).sum(axis=0)
            if self.epistasis is not None and self.forms is not None:
                f = np.take_along_axis(self.forms - mean(self.forms), x, 1)
                parts[lines, 2] = np.einsum("ki,ki->i", f, self.epistasis @ f) / 2
        return pd.DataFrame(parts, self.qtl.ids, ["additive", "dominance", "epistatic"])
