"""Products of packed markers with a few vectors."""

import numpy as np

from krmmpy.data.dosages import PackedDosages


def multiply(dosages: PackedDosages, levels: np.ndarray, effects: np.ndarray) -> np.ndarray:
    total = np.zeros((dosages.n_lines, *effects.shape[1:]), effects.dtype)
    for markers in dosages.marker_spans():
        total += dosages.decode(markers, levels[markers], effects.dtype).T @ effects[markers]
    return total


def project(dosages: PackedDosages, levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    spans = dosages.marker_spans()
    return np.concatenate([dosages.decode(m, levels[m], values.dtype) @ values for m in spans])
