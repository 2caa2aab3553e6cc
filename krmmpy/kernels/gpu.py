"""Marker products on a GPU. Hard calls travel packed and are expanded there."""

from types import ModuleType
from typing import Any

from krmmpy.data.dosages import PackedDosages
from krmmpy.kernels.coding import Design
from krmmpy.runtime.compiled import spans

_BLOCK_VALUES = 2**28


def gpu_products(cupy: ModuleType, left: Design, right: Design | None) -> Any:
    """left · rightᵀ, or left · leftᵀ, as a CuPy array."""
    total = cupy.zeros((left.shape[0], (right or left).shape[0]))
    for markers in spans(left.shape[1], _BLOCK_VALUES // max(total.shape)):
        ours = _block(cupy, left, markers)
        total += ours.T @ (ours if right is None else _block(cupy, right, markers))
    return total


def _block(cupy: ModuleType, design: Design, markers: slice) -> Any:
    if not isinstance(design.dosages, PackedDosages):
        return cupy.asarray(design.block(markers))
    calls, levels = (
        cupy.asarray(design.dosages.calls[markers]),
        cupy.asarray(design.levels(markers)),
    )
    codes = calls[:, :, None] >> cupy.arange(0, 8, 2, dtype="uint8") & 3
    return cupy.take_along_axis(levels, codes.reshape(len(calls), -1)[:, : design.shape[0]], 1)
