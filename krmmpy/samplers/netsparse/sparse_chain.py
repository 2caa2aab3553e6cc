"""A Markov chain for LinSparse and for the adaptive model, which adds more parts to it:

    f(x) = Σj aj·xj + Σj dj·dominance(xj) + h·heterozygosity(x) + Σu wu·neuron(xj)·neuron(xk)
           + backgrounds: additive, pairwise, and of shared missing calls

Each part has a scale of its own, so the data can switch it off. See `slab`, `pairs` and
`background`.
"""

from typing import NamedTuple

import numpy as np

from krmmpy.runtime.compiled import entry, lean
from krmmpy.samplers.netsparse.architecture import Architecture
from krmmpy.samplers.netsparse.background import Background, draw_effects, draw_scale
from krmmpy.samplers.netsparse.candidates import SHAPES
from krmmpy.samplers.netsparse.draws import LinearDraws, PairDraws, Part, SumDraws
from krmmpy.samplers.netsparse.inputs import padded
from krmmpy.samplers.netsparse.linear import Linear, rebuild_linear, resize_linear, swap, sweep
from krmmpy.samplers.netsparse.loops import Generator, add
from krmmpy.samplers.netsparse.pairs import (
    EXPECTED_UNITS,
    Pairs,
    fewest_lines,
    rebuild_pairs,
    resize_pairs,
    sweep_pairs,
)
from krmmpy.samplers.netsparse.run import Chain
from krmmpy.samplers.netsparse.slab import ScalePrior, Slab, stretch, update_prior
from krmmpy.samplers.netsparse.trait import PAPER_SCALE, Trait, update_trait
from krmmpy.samplers.netsparse.windows import Search, Windows, renew_windows

# The adaptive model's priors, in trait standard deviations.
ADDITIVE, UNITS = ScalePrior(1.0), ScalePrior(0.3)
DOMINANCE, HETEROSIS = ScalePrior(0.5, 0.3), ScalePrior(0.5, 0.5)
BACKGROUNDS = {
    "polygenic": ADDITIVE,
    "pairwise": ScalePrior(1.0, 0.3),
    "gaps": ScalePrior(1.0, 0.3),
}


@lean
def _renew_trait(rng: Generator, trait: Trait, residual: np.ndarray, values: np.ndarray) -> None:
    for i in range(values.size):
        values[i] = trait.target[i] - residual[i] * trait.reciprocals[i]
    update_trait(rng, trait, values)
    for i in range(values.size):
        residual[i] = trait.weights[i] * (trait.target[i] - values[i])


@entry
def iterate(
    rng: Generator,
    layers: tuple[Linear, Linear, Linear],
    pairs: Pairs,
    backgrounds: tuple[Background, Background, Background],
    windows: Windows,
    search: Search,
    trait: Trait,
    residual: np.ndarray,
    work: np.ndarray,
    iterations: int,
) -> None:
    """The residual, like the slabs' values, is multiplied by the lines' weights throughout."""
    for i in range(residual.size):
        residual[i] = trait.weights[i] * trait.target[i]
    for layer in layers:
        rebuild_linear(layer, trait)
        add(residual, -1.0, layer.slab.values)
    rebuild_pairs(pairs, trait)
    add(residual, -1.0, pairs.slab.values)
    for term in backgrounds:
        add(residual, -1.0, term.values)
    for left in range(iterations, 0, -1):
        for k, term in enumerate(backgrounds):
            if not term.effects.size:
                continue
            draw_scale(rng, term, trait, residual)
            if k == 1:  # the pairwise one
                inputs, slab, _ = layers[0]
                add(slab.values, 1.0, residual)
                renew_windows(rng, search, windows, inputs, slab, term, trait, residual)
                add(slab.values, -1.0, residual)
            draw_effects(rng, term, trait, residual)
        for k, slab in enumerate((layers[0].slab, layers[1].slab, layers[2].slab, pairs.slab)):
            if not slab.effects.size:
                continue
            if k < len(layers):
                resize_linear(rng, layers[k], trait, residual, work)
            else:
                resize_pairs(rng, pairs, trait, residual, work)
            add(slab.values, 1.0, residual)  # what the residual loses, the slab gains
            if k < len(layers):
                sweep(rng, layers[k], trait, residual, left == 1)
                swap(rng, layers[k], trait, residual)
            else:
                sweep_pairs(rng, pairs, trait, residual)
            add(slab.values, -1.0, residual)
            update_prior(rng, slab)
            stretch(rng, slab, trait, residual)
        _renew_trait(rng, trait, residual, work[0])


class Snapshot(NamedTuple):
    additive: np.ndarray
    dominance: np.ndarray
    heterosis: np.ndarray
    ends: np.ndarray
    units: np.ndarray
    offset: float
    backgrounds: list[np.ndarray]  # each one's σ, then its effects


class SparseChain(Chain):
    """Starts without effects, and with priors that expect `start` of each kind."""

    def __init__(self, rng: Generator, model: Architecture, trait: Trait, start: int) -> None:
        self.rng, self.model, self.trait = rng, model, trait.fresh()
        additive = ScalePrior(PAPER_SCALE) if trait.noise["published"] else ADDITIVE
        self.layers = tuple(
            Linear.of(inputs, trait, prior, start)
            for inputs, prior in zip(model.inputs, (additive, DOMINANCE, HETEROSIS), strict=True)
        )
        slab = Slab.empty(model.n_hidden, trait, UNITS, start)
        slab.prior["many"] = EXPECTED_UNITS
        ends = np.zeros((model.n_hidden, 2), np.int64)
        shifts = np.zeros((model.n_hidden, 4), np.float32)
        self.pairs = Pairs(model.candidates, slab, ends, shifts, fewest_lines(trait))
        bases = [*model.kernels, model.gaps] if model.kernels else [None] * 3
        self.backgrounds = tuple(
            Background.empty(basis, trait, prior, start)
            for basis, prior in zip(bases, BACKGROUNDS.values(), strict=True)
        )
        self.polygenic, self.pairwise, self.gaps = self.backgrounds
        self.search = Search.blank(model.windows)
        self.residual, self.work = padded(trait.target), padded(np.zeros((2, len(trait.target))))

    def advance(self, iterations: int) -> None:
        parts = self.layers, self.pairs, self.backgrounds, self.model.windows, self.search
        iterate(self.rng, *parts, self.trait, self.residual, self.work, iterations)

    def values(self) -> np.ndarray:
        return self.trait.target - self.residual * self.trait.reciprocals

    def _active_units(self) -> np.ndarray:
        return self.pairs.slab.effects * self.pairs.shifts[:, 3] != 0

    def parameters(self) -> dict[str, float]:
        additive, dominance, heterosis = (layer.slab for layer in self.layers)
        numbers = {"markers": float(np.count_nonzero(additive.effects))}
        if not self.model.n_hidden:
            return numbers | {"sigma": additive.prior["scale"] * np.sqrt(len(additive.effects))}
        parts = [
            additive.values + self.polygenic.values + self.gaps.values,
            dominance.values + heterosis.values,
            self.pairs.slab.values + self.pairwise.values,
        ]
        variances = (np.array(parts) * self.trait.reciprocals)[:, self.trait.weights > 0].var(
            axis=1
        )
        return numbers | {
            "dominance_markers": np.count_nonzero(dominance.effects),
            "hidden_units": np.count_nonzero(self._active_units()),
            **dict(zip(("additive", "dominance", "epistatic"), variances, strict=True)),
        }

    def tallies(self) -> dict[str, np.ndarray]:
        additive, dominance, _ = (layer.expected for layer in self.layers)
        paired = np.zeros(additive.shape[1], bool)
        paired[self.pairs.ends[self._active_units()] // SHAPES] = True
        return {
            "effects": additive[0],
            "inclusion": additive[1],
            "dominance_effects": dominance[0],
            "dominance_inclusion": dominance[1],
            "paired": paired,
            **{
                name: term.expected
                for name, term in zip(BACKGROUNDS, self.backgrounds, strict=True)
            },
        }

    def snapshot(self) -> Snapshot:
        additive, dominance, heterosis = (
            layer.slab.effects.astype(np.float32) for layer in self.layers
        )
        pairs, on = self.pairs, self._active_units()
        units = np.c_[pairs.slab.effects[on], pairs.shifts[on, :3]].astype(np.float32)
        offset = float((pairs.slab.values * self.trait.reciprocals)[self.trait.weights > 0].mean())
        backgrounds = [np.r_[term.prior["scale"], term.effects] for term in self.backgrounds]
        return Snapshot(additive, dominance, heterosis, pairs.ends[on], units, offset, backgrounds)

    def parts(self, snapshots: list[Snapshot], means: dict[str, np.ndarray]) -> list[Part]:
        additive, dominance, heterosis, *_, backgrounds = zip(*snapshots, strict=True)
        codings, coding = self.model.codings, self.model.codings["additive"]
        if not self.model.kernels:
            return [LinearDraws.of(coding, means["effects"], additive, np.int8)]
        polygenic, pairwise, gaps = (
            (means[name], np.transpose(draws)[1:], np.transpose(draws)[0])
            for name, *draws in zip(BACKGROUNDS, *backgrounds, strict=True)
        )
        small = self.model.kernels[0].marker_effects(self.rng, *polygenic)
        small = small[coding.used].T / coding.slope[coding.used]
        # Eight bits would round the background's effects away beside a large one.
        parts: list[Part] = [
            LinearDraws.of(coding, means["effects"] + small[0], small[1:] + additive, np.int16)
        ]
        if "dominance" in codings:
            mean = means["dominance_effects"]
            parts.append(LinearDraws.of(codings["dominance"], mean, dominance, np.int8))
            parts.append(SumDraws(codings["heterozygosity"], np.concatenate(heterosis)))
        if self.model.gaps:
            parts.append(self.model.gaps.draws(*gaps[:2]))
        pairs = self.model.kernels[1].pairwise_draws(self.rng, *pairwise)
        return [*parts, pairs, self._unit_draws(snapshots)]

    def _unit_draws(self, snapshots: list[Snapshot]) -> PairDraws:
        pool, ends = self.model.candidates, np.concatenate([each.ends for each in snapshots])
        used, stored = np.unique(ends, return_inverse=True)
        return PairDraws(
            self.model.codings["additive"],
            markers=pool.inputs.markers[used // SHAPES],
            neurons=pool.neurons[used],
            ends=stored.reshape(-1, 2).astype(np.int32),
            units=np.concatenate([each.units for each in snapshots]),
            counts=np.array([len(each.units) for each in snapshots]),
            offsets=np.array([each.offset for each in snapshots]),
        )
