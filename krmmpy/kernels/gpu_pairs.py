"""Measures of pairs of lines as matrices on a GPU. Markers are coded there, a block at a time."""

import numpy as np

from krmmpy.data.dosages import DenseDosages, PackedDosages
from krmmpy.kernels.coding import Coding, Design
from krmmpy.kernels.pairs import ROUNDING, Pairs
from krmmpy.runtime import gpu
from krmmpy.runtime.compiled import spans

_BLOCK_VALUES = 2**26
BLOCK_BYTES = 32 * _BLOCK_VALUES  # both sides' blocks, and the temporaries of coding them


class GpuPairs(Pairs):
    def _inner_products(self, coding: Coding) -> np.ndarray:
        total = gpu.cupy().zeros([side.shape[0] for side in self._sides()])
        for markers in self._marker_spans():
            ours = self._block(Design(self.left, coding), markers)
            theirs = self._block(Design(self.right, coding), markers) if self.right else ours
            total += ours.T @ theirs
        return total

    def _marker_spans(self) -> list[slice]:
        most_lines = max(side.shape[0] for side in self._sides())
        return spans(self.left.shape[1], _BLOCK_VALUES // most_lines)

    def _block(self, design: Design, markers: slice) -> np.ndarray:
        dosages = design.dosages
        if isinstance(dosages, PackedDosages):
            calls, shifts = gpu.send(dosages.calls[markers]), np.arange(0, 8, 2, dtype=np.uint8)
            codes = (calls[:, :, None] >> gpu.send(shifts) & 3).reshape(len(calls), -1)
            levels = gpu.send(design.levels(markers))
            return gpu.cupy().take_along_axis(levels, codes[:, : dosages.n_lines], 1)
        assert isinstance(dosages, DenseDosages)
        parts = vars(design.coding).items()
        coding = Coding(**{k: gpu.send(v[markers]) if np.ndim(v) else v for k, v in parts})  # type: ignore[arg-type]
        values = gpu.send(dosages.values[markers]).astype(float, copy=False)
        return coding.apply(values)

    def _outer_sum(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return gpu.send(left)[:, None] + gpu.send(right)

    def _to_distances(
        self, products: np.ndarray, left: np.ndarray, right: np.ndarray
    ) -> np.ndarray:
        norms = self._outer_sum(left, right)
        products *= -2
        products += norms
        norms *= ROUNDING
        products *= products > norms
        return products


def pairs_class(on_gpu: bool) -> type[Pairs]:
    return GpuPairs if on_gpu else Pairs
