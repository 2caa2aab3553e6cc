"""A Markov chain for LinSparse and for the adaptive model, which adds five parts to it:

    f(x) = Σj aj·xj + Σj dj·dominance(xj) + h·heterozygosity(x) + Σu wu·neuron(xj)·neuron(xk)
           + an additive background + a pairwise background

Each part has a scale of its own, so the data can switch it off. See `slab`, `pairs` and
`background`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.coding import Coding, Design
from krmmpy.runtime import progress
from krmmpy.runtime.compiled import entry, lean
from krmmpy.runtime.errors import InputError, note
from krmmpy.samplers.netsparse.background import Background, draw_effects, draw_scale
from krmmpy.samplers.netsparse.candidates import SHAPES, Candidates
from krmmpy.samplers.netsparse.draws import LinearDraws, PairDraws, Part, SumDraws
from krmmpy.samplers.netsparse.eigenbasis import Eigenbasis
from krmmpy.samplers.netsparse.inputs import Inputs, padded
from krmmpy.samplers.netsparse.linear import Linear, rebuild_linear, resize_linear, swap, sweep
from krmmpy.samplers.netsparse.loops import Generator, add
from krmmpy.samplers.netsparse.pairs import Pairs, rebuild_pairs, resize_pairs, sweep_pairs
from krmmpy.samplers.netsparse.run import Chain
from krmmpy.samplers.netsparse.slab import ScalePrior, Slab, stretch, update_prior
from krmmpy.samplers.netsparse.trait import PAPER_SPREAD, Trait, update_trait
from krmmpy.samplers.netsparse.windows import Search, Windows, renew_windows

# The adaptive model's priors, in trait standard deviations. Many traits lack all but the first.
ADDITIVE, PAIRWISE = ScalePrior(1.0), ScalePrior(1.0, 0.3)
DOMINANCE, HETEROSIS, UNITS = ScalePrior(0.5, 0.3), ScalePrior(0.5, 0.5), ScalePrior(0.5, 0.3)
PILOT_BURN_IN, PILOT_RECORDS, PILOT_STRIDE = 10, 30, 3
LEAST_HETEROZYGOSITY_SPREAD = 0.05  # lest a few heterozygous calls in inbreds count for much


@dataclass
class Architecture:
    """The inputs of each part. Those that a model lacks are empty."""

    codings: dict[str, Coding]
    inputs: tuple[Inputs, Inputs, Inputs]  # additive, dominance, heterozygosity
    candidates: Candidates
    n_hidden: int
    bases: list[Eigenbasis]  # of the additive and the pairwise background
    windows: Windows

    @classmethod
    def additive(cls, coding: Coding, inputs: Inputs, trait: Trait) -> "Architecture":
        none = Inputs.none()
        pool = Candidates.of(none, np.zeros(0), np.zeros(0), trait.weights)
        return cls({"additive": coding}, (inputs, none, none), pool, 0, [], Windows.none())

    @classmethod
    def adaptive(
        cls, rng: Generator, dosages: Dosages, trait: Trait, n_hidden: int
    ) -> "Architecture":
        summary = dosages.summary
        factor = 1 / np.sqrt(summary.variance[summary.variance > 0].mean())
        coding = Coding.additive(dosages).scaled(factor)
        inputs = Inputs.of(Design(dosages, coding), trait.weights)
        plain = cls.additive(coding, inputs, trait)._with_dominance(dosages, factor, trait)
        plain.bases = Eigenbasis.additive_and_pairwise(rng, dosages, trait.weights)
        inclusion, explained, residual = _pilot(SparseChain(rng, plain, trait, start=10))
        knees = factor * ((summary.lowest + summary.highest) / 2 - summary.mean[coding.used])
        pool = Candidates.of(inputs, knees, inclusion, trait.weights)
        pool = pool.with_shortlist(residual, trait.weights)
        windows = Windows.strongest(explained, inputs, plain.bases[1].directions, trait.weights)
        return replace(plain, candidates=pool, n_hidden=n_hidden, windows=windows)

    def _with_dominance(self, dosages: Dosages, factor: float, trait: Trait) -> "Architecture":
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
        unit = max(values.std(), LEAST_HETEROZYGOSITY_SPREAD)
        inputs = (
            self.inputs[0],
            Inputs.of(Design(dosages, dominance), trait.weights),
            Inputs.of_rows(values[None] / unit, trait.weights),
        )
        codings = {"dominance": dominance, "heterozygosity": share.scaled(1 / unit)}
        return replace(self, codings=self.codings | codings, inputs=inputs)


def _pilot(chain: "SparseChain") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From a short run without hidden units: how often each marker is included, the sum of squares
    that it explains, and what the main effects leave of the trait.

    Main effects are nearly orthogonal to products, so the pilot spends no evidence for a pair.
    """
    additive, residual = chain.layers[0], np.zeros_like(chain.residual)
    inclusion, explained = np.zeros_like(additive.expected)
    with progress.task("Looking for main effects", PILOT_BURN_IN + PILOT_RECORDS) as advance:
        for record in range(-PILOT_BURN_IN, PILOT_RECORDS):
            chain.advance(PILOT_STRIDE)
            advance(1)
            if record >= 0:
                inclusion += additive.expected[1]
                explained += additive.expected[0] ** 2 * additive.inputs.squares
                residual += (chain.residual + chain.backgrounds[1].values) * chain.trait.reciprocals
    return inclusion, explained / PILOT_RECORDS, residual / PILOT_RECORDS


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
    backgrounds: tuple[Background, Background],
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
            if k == 1:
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


class SparseChain(Chain):
    """Starts without effects, and with priors that expect `start` of each kind."""

    def __init__(self, rng: Generator, model: Architecture, trait: Trait, start: int) -> None:
        self.rng, self.model, self.trait = rng, model, trait.fresh()
        additive = ScalePrior(PAPER_SPREAD) if trait.noise["published"] else ADDITIVE
        self.layers = tuple(
            Linear.of(inputs, trait, prior, start)
            for inputs, prior in zip(model.inputs, (additive, DOMINANCE, HETEROSIS), strict=True)
        )
        slab = Slab.empty(model.n_hidden, trait, UNITS, start)
        ends, shifts = (
            np.zeros((model.n_hidden, 2), np.int64),
            np.zeros((model.n_hidden, 3), np.float32),
        )
        self.pairs = Pairs(model.candidates, slab, ends, shifts)
        bases = [(basis.directions, basis.eigenvalues) for basis in model.bases]
        bases = bases or [(Inputs.none(), np.zeros(0))] * 2
        self.backgrounds = tuple(
            Background.empty(*basis, trait, prior, prior.spread / np.sqrt(1 + start))
            for basis, prior in zip(bases, (ADDITIVE, PAIRWISE), strict=True)
        )
        self.search = Search.blank(model.windows)
        self.residual, self.work = padded(trait.target), padded(np.zeros((2, len(trait.target))))

    def advance(self, iterations: int) -> None:
        parts = self.layers, self.pairs, self.backgrounds, self.model.windows, self.search
        iterate(self.rng, *parts, self.trait, self.residual, self.work, iterations)

    def values(self) -> np.ndarray:
        return self.trait.target - self.residual * self.trait.reciprocals

    def parameters(self) -> dict[str, float]:
        additive, dominance, heterosis = (layer.slab for layer in self.layers)
        numbers = {"markers": float(np.count_nonzero(additive.effects))}
        if not self.model.n_hidden:
            return numbers | {"sigma": additive.prior["scale"] * np.sqrt(len(additive.effects))}
        parts = [
            additive.values + self.backgrounds[0].values,
            dominance.values + heterosis.values,
            self.pairs.slab.values + self.backgrounds[1].values,
        ]
        variances = (np.array(parts) * self.trait.reciprocals)[:, self.trait.weights > 0].var(
            axis=1
        )
        return numbers | {
            "dominance_markers": np.count_nonzero(dominance.effects),
            "hidden_units": np.count_nonzero(self.pairs.slab.effects),
            **dict(zip(("additive", "dominance", "epistatic"), variances, strict=True)),
        }

    def tallies(self) -> dict[str, np.ndarray]:
        additive, dominance, _ = (layer.expected for layer in self.layers)
        paired = np.zeros(additive.shape[1], bool)
        paired[self.pairs.ends[self.pairs.slab.effects != 0] // SHAPES] = True
        return {
            "effects": additive[0],
            "inclusion": additive[1],
            "dominance_effects": dominance[0],
            "dominance_inclusion": dominance[1],
            "paired": paired,
            "additive_background": self.backgrounds[0].expected,
            "pairwise_background": self.backgrounds[1].expected,
        }

    def snapshot(self) -> tuple[Any, ...]:
        effects = [layer.slab.effects.astype(np.float32) for layer in self.layers]
        pairs, on = self.pairs, self.pairs.slab.effects != 0
        weights, shifts = pairs.slab.effects[on], pairs.shifts[on]
        values = (pairs.slab.values * self.trait.reciprocals)[self.trait.weights > 0]
        offset = weights @ shifts[:, 2] + values.mean()
        units = np.c_[weights, shifts[:, :2]].astype(np.float32)
        diffuse = [np.r_[term.prior["scale"], term.effects] for term in self.backgrounds]
        return *effects, pairs.ends[on], units, offset, *diffuse

    def parts(self, snapshots: list[Any], means: dict[str, np.ndarray]) -> list[Part]:
        additive, dominance, heterosis, ends, units, offsets, *diffuse = zip(
            *snapshots, strict=True
        )
        codings, pool = self.model.codings, self.model.candidates
        if not self.model.bases:
            return [LinearDraws.of(codings["additive"], means["effects"], additive, np.int8)]
        (linear, pairwise), coding = self.model.bases, codings["additive"]
        one, other = map(np.transpose, diffuse)
        small = linear.marker_effects(self.rng, means["additive_background"], one[1:], one[0])
        small = small[coding.used].T / coding.slope[coding.used]
        # Eight bits would round the background's effects away beside a large one.
        parts: list[Part] = [
            LinearDraws.of(coding, means["effects"] + small[0], small[1:] + additive, np.int16)
        ]
        if "dominance" in codings:
            parts += [
                LinearDraws.of(
                    codings["dominance"], means["dominance_effects"], dominance, np.int8
                ),
                SumDraws(codings["heterozygosity"], np.concatenate(heterosis)),
            ]
        parts.append(
            pairwise.pairwise_draws(self.rng, means["pairwise_background"], other[1:], other[0])
        )
        if self.model.n_hidden:
            used, stored = np.unique(np.concatenate(ends), return_inverse=True)
            parts.append(
                PairDraws(
                    codings["additive"],
                    markers=pool.inputs.markers[used // SHAPES],
                    neurons=pool.neurons[used],
                    ends=stored.reshape(-1, 2).astype(np.int32),
                    units=np.concatenate(units),
                    counts=np.array([len(own) for own in units]),
                    offsets=np.array(offsets),
                )
            )
        return parts
