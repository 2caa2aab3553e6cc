"""Data in the form that R takes."""

import numpy as np

from krmmpy.data.dosages import Dosages
from krmmpy.runtime.memory import check_memory


def r_matrix(dosages: Dosages, n_records: int = 0) -> np.ndarray:
    """Lines × markers as floats, with NaN for a missing call, if R can hold its few copies."""
    lines, markers = dosages.shape
    check_r_memory(8.0 * max(lines, n_records) * markers, f"{lines:,} lines × {markers:,} markers")
    return dosages.block().T


def check_r_memory(one_matrix: float, size: str, copies: int = 7) -> None:
    instead = "Use the native engine, and cross-check it on a part of the data."
    check_memory(copies * one_matrix, f"R, on {size},", instead)
