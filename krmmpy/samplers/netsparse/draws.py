"""What a fit keeps of its posterior: parts whose values add up to each draw's genetic values.

`values` gives lines × draws, in units of the standardised trait. Its mean over draws uses every
recorded state for whatever is linear. With `each` false, a part may return that mean as one column.
Effects are stored as integers, which moves a draw by at most about a hundredth of its spread.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.basis import MarkerBasis
from krmmpy.kernels.coding import Coding, Design
from krmmpy.runtime.compiled import spans

DRAWS_AT_ONCE = 10
Integers = type[np.int8] | type[np.int16]


def quantised(values: np.ndarray, dtype: Integers = np.int8) -> tuple[np.ndarray, float]:
    """Small integers, and the step that they count."""
    step = float(np.abs(values).max(initial=0)) / np.iinfo(dtype).max or 1.0
    return np.rint(values / step).astype(dtype), step


def for_all_markers(values: np.ndarray, coding: Coding) -> np.ndarray:
    """From one row for each input to one for each marker."""
    every = np.zeros((len(coding.used), *values.shape[1:]), values.dtype)
    every[coding.used] = values
    return every


@dataclass(eq=False)
class LinearDraws:
    coding: Coding
    mean: np.ndarray
    effects: np.ndarray  # markers × draws, in steps
    steps: np.ndarray

    @classmethod
    def of(
        cls, coding: Coding, mean: np.ndarray, draws: Iterable[np.ndarray], dtype: Integers
    ) -> Self:
        effects, steps = zip(*(quantised(draw, dtype) for draw in draws), strict=True)
        stacked = for_all_markers(np.stack(effects, axis=1), coding)
        return cls(coding, for_all_markers(mean, coding), stacked, np.array(steps))

    def values(self, dosages: Dosages, each: bool) -> np.ndarray:
        design = Design(dosages, self.coding)
        mean = (design @ self.mean)[:, None]
        if not each:
            return mean
        draws = design @ (self.effects * self.steps)
        return draws - draws.mean(axis=1, keepdims=True) + mean


class GapDraws(LinearDraws):
    """Effects of missing calls; see `gaps`."""

    def values(self, dosages: Dosages, each: bool) -> np.ndarray:
        return super().values(dosages.gaps(), each)


@dataclass(eq=False)
class SumDraws:
    """One effect that all markers share: directional dominance, or a shift of the linear part."""

    coding: Coding
    effects: np.ndarray

    def values(self, dosages: Dosages, each: bool) -> np.ndarray:
        return np.outer(Design(dosages, self.coding) @ np.ones(dosages.shape[1]), self.effects)


@dataclass(eq=False)
class PairDraws:
    coding: Coding
    markers: np.ndarray  # that each stored neuron reads
    neurons: np.ndarray  # each one's floor, ceiling and mean
    ends: np.ndarray  # the units of all draws × 2 neurons
    units: np.ndarray  # each one's weight, and the a, b and c of (u − a)(v − b) − c
    counts: np.ndarray  # of units, by draw
    offsets: np.ndarray

    def values(self, dosages: Dosages, each: bool) -> np.ndarray:
        floor, ceiling, mean = self.neurons.T[:, :, None]
        outputs = Design(dosages, self.coding).block()[self.markers]
        called = outputs != 0
        np.clip(outputs, floor, ceiling, out=outputs)
        outputs -= mean
        stops = np.cumsum(self.counts)[:-1]
        draws = []
        for ends, units in zip(
            np.split(self.ends, stops), np.split(self.units, stops), strict=True
        ):
            first, second = outputs[ends.T] - units.T[1:3, :, None]
            products = first * second
            if units.shape[1] > 3:  # in format 1, c is in the offsets and missing calls are imputed
                products = (products - units[:, 3:]) * called[ends.T].all(axis=0)
            draws.append(units[:, 0] @ products)
        return np.transpose(draws) - self.offsets


def random_pairwise(design: Design, signs: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Lines × draws of functions with the covariance scale² × (x·z)², from random bits.

    For random signs a and b, (a·x)(b·x) has that covariance. A circular convolution sums many such
    products for each draw, which makes it nearly normal and leaves the draws uncorrelated.
    """
    count = len(scales)
    sums = design @ (2.0 * np.unpackbits(signs, axis=1, count=2 * count) - 1)
    spectrum = fft.rfft(sums[:, :count]) * fft.rfft(sums[:, count:])
    return fft.irfft(spectrum, count) * scales / np.sqrt(count)


@dataclass(eq=False)
class PairwiseDraws:
    """The background of all pairs of markers. `Eigenbasis` explains the two terms of a draw."""

    kernel: MarkerBasis
    duals: np.ndarray  # landmarks × (the mean, then each draw)
    signs: np.ndarray  # markers × packed bits
    scales: np.ndarray
    offsets: np.ndarray  # for each column of `duals`

    def values(self, dosages: Dosages, each: bool) -> np.ndarray:
        columns = slice(None if each else 1)
        found = self.kernel.times(dosages, self.duals[:, columns])[0] - self.offsets[columns]
        if not each:
            return found
        prior = random_pairwise(Design(dosages, self.kernel.coding), self.signs, self.scales)
        draws = found[:, 1:] + prior
        return draws - draws.mean(axis=1, keepdims=True) + found[:, :1]


@dataclass(eq=False)
class NetworkDraws:
    coding: Coding
    included: np.ndarray  # draws × markers, as packed bits
    weights: np.ndarray  # the included markers of all draws × hidden units, in steps
    steps: np.ndarray
    biases: np.ndarray  # draws × hidden units
    outputs: np.ndarray
    offsets: np.ndarray

    def values(self, dosages: Dosages, each: bool) -> np.ndarray:
        block = Design(dosages, self.coding).block()
        included = np.unpackbits(self.included, axis=1, count=len(block)).astype(bool)
        weights = np.split(self.weights, np.cumsum(included.sum(axis=1))[:-1])
        values = np.empty((len(weights), block.shape[1]))
        for group in spans(len(weights), DRAWS_AT_ONCE):
            read = np.flatnonzero(included[group].any(axis=0))
            if 2 * len(read) > len(block):  # picking the rows would cost more than it saves
                read = np.arange(len(block))
            layer = np.zeros((len(read), *self.biases[group].shape))
            for k, draw in enumerate(range(group.start, group.stop)):
                layer[included[draw, read], k] = weights[draw] * self.steps[draw]
            sums = np.tensordot(layer, block if len(read) == len(block) else block[read], (0, 0))
            hidden = np.tanh(sums + self.biases[group, :, None])
            values[group] = np.einsum("dh,dhi->di", self.outputs[group], hidden)
        return values.T - self.offsets


Part = LinearDraws | SumDraws | PairDraws | PairwiseDraws | NetworkDraws
