"""Inner products and squared distances between lines."""

import numpy as np

from krmmpy.kernels.coding import Design


def inner_products(left: Design, right: Design | None = None) -> np.ndarray:
    """left · rightᵀ, or left · leftᵀ. Both have the same coding."""
    return left.block().T @ (right or left).block()


def squared_distances(left: Design, right: Design | None = None) -> np.ndarray:
    """Squared Euclidean distances between the lines of left and of right, or within left."""
    norms = left.squared_norms()[:, None] + (right or left).squared_norms()
    return np.maximum(norms - 2 * inner_products(left, right), 0)
