"""A Markov chain for NetSparse under the paper's priors."""

from typing import NamedTuple

import numpy as np

from krmmpy.kernels.coding import Coding
from krmmpy.runtime.compiled import entry
from krmmpy.samplers.netsparse import marker_moves, unit_moves
from krmmpy.samplers.netsparse.draws import NetworkDraws, Part, SumDraws, for_all_markers, quantised
from krmmpy.samplers.netsparse.inputs import Inputs
from krmmpy.samplers.netsparse.loops import Generator
from krmmpy.samplers.netsparse.network import Network, Selection, bias_centre, evaluate, rebuild
from krmmpy.samplers.netsparse.run import Chain
from krmmpy.samplers.netsparse.trait import Trait, update_trait

RESIZES, HAND_OVERS, REWEIGHS, ROTATIONS, SCALINGS = 100, 60, 20, 20, 3  # in each iteration


@entry
def iterate(
    rng: Generator, net: Network, trial: Network, chosen: Selection, trait: Trait, iterations: int
) -> None:
    rebuild(net, chosen, trait)
    for _ in range(iterations):
        marker_moves.flip(rng, net, trial, chosen, trait)
        birth = rng.random() < 0.5
        for _ in range(RESIZES):  # going on in one direction until refused beats a random walk
            birth ^= not marker_moves.resize(rng, net, trial, chosen, trait, birth)
        share = marker_moves.single_share(net.state.count)
        for _ in range(int(share * HAND_OVERS)):
            marker_moves.hand_over(rng, net, trial, chosen, trait)
        for _ in range(int(share * REWEIGHS)):
            marker_moves.reweigh(rng, net, trial, chosen, trait)
        for _ in range(ROTATIONS):
            unit_moves.rotate(rng, net, trial, chosen, trait)
        for _ in range(SCALINGS):
            unit_moves.step_scale(rng, net, trial, trait)
            unit_moves.trade_output_scale(rng, net)
        evaluate(net, trait)
        unit_moves.trade_marker_scale(rng, net, trial, chosen, trait)
        unit_moves.draw_outputs(rng, net, chosen, trait)
        update_trait(rng, trait, net.values)
        evaluate(net, trait)


class Snapshot(NamedTuple):
    included: np.ndarray
    weights: np.ndarray
    step: float
    biases: np.ndarray
    outputs: np.ndarray
    offset: float
    effects: np.ndarray


class NetworkChain(Chain):
    """Starts with `start` random markers. Chains that start dense take long to thin out."""

    def __init__(
        self,
        rng: Generator,
        coding: Coding,
        inputs: Inputs,
        trait: Trait,
        n_hidden: int,
        start: int,
    ) -> None:
        self.rng, self.coding, self.trait = rng, coding, trait.fresh()
        self.n_lines = np.count_nonzero(trait.weights)
        self.net, self.trial = (Network.blank(n_hidden, inputs, trait) for _ in range(2))
        self.chosen = Selection.blank(inputs, self.net)
        included = rng.permutation(len(inputs.markers))[:start]
        weights = rng.standard_normal((n_hidden, len(included)))
        biases, outputs = rng.standard_normal((2, n_hidden))
        self.set_state(included, weights, biases, outputs, 1.0, 1.0)

    def set_state(
        self,
        included: np.ndarray,
        weights: np.ndarray,
        biases: np.ndarray,
        outputs: np.ndarray,
        input_scale: float,
        output_scale: float,
    ) -> None:
        """Move to a state, given in non-centred form."""
        net, chosen = self.net, self.chosen
        chosen.order[:] = np.r_[included, np.setdiff1d(chosen.order, included)]
        chosen.slots[:] = np.argsort(chosen.order)
        chosen.weights[:, : len(included)] = weights
        net.biases[:], net.outputs[:] = biases, outputs
        net.state["count"] = len(included)
        net.state["input_scale"], net.state["output_scale"] = input_scale, output_scale
        rebuild(net, chosen, self.trait)

    def advance(self, iterations: int) -> None:
        iterate(self.rng, self.net, self.trial, self.chosen, self.trait, iterations)

    def values(self) -> np.ndarray:
        return self.net.values

    def parameters(self) -> dict[str, float]:
        names = {"markers": "count", "sigma_h": "input_scale", "sigma_o": "output_scale"}
        return {name: self.net.state[field] for name, field in names.items()}

    def _layer(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The paper's output weights and hidden biases, and the unit of its input weights."""
        net, state, n_hidden = self.net, self.net.state, len(self.net.biases)
        centres = bias_centre.py_func(np.arange(n_hidden), n_hidden)
        biases = state["input_scale"] * (centres + 4 / np.sqrt(n_hidden) * net.biases)
        outputs = state["output_scale"] / np.sqrt(n_hidden) * net.outputs
        return outputs, biases, state["input_scale"] / np.sqrt(state["size"])

    def tallies(self) -> dict[str, np.ndarray]:
        """A marker's effect is the network's mean slope in it, over the training lines."""
        (outputs, biases, unit), count = self._layer(), self.net.state["count"]
        hidden = np.tanh(biases[:, None] + unit * self.net.sums[:, : self.n_lines])
        slopes = unit * outputs * (1 - (hidden**2).mean(axis=1))
        effects = np.zeros(len(self.chosen.order))
        weights = self.chosen.weights[:, :count]
        effects[self.chosen.order[:count]] = np.einsum("h,hj->j", slopes, weights)
        return {"effects": effects, "inclusion": self.chosen.slots < count}

    def snapshot(self) -> Snapshot:
        (outputs, biases, unit), tallies = self._layer(), self.tallies()
        weights, step = quantised(self.chosen.weights.T[self.chosen.slots[tallies["inclusion"]]])
        included = np.packbits(for_all_markers(tallies["inclusion"], self.coding))
        offset = float(self.net.values[: self.n_lines].mean())
        effects = tallies["effects"].astype(np.float32)
        return Snapshot(included, weights, step * unit, biases, outputs, offset, effects)

    def parts(self, snapshots: list[Snapshot], means: dict[str, np.ndarray]) -> list[Part]:
        included, weights, *rest, effects = zip(*snapshots, strict=True)
        stacked = np.array(included), np.concatenate(weights), *map(np.array, rest)
        # The draws that were not kept still sharpen the linear part.
        shift = for_all_markers(means["effects"] - np.mean(effects, axis=0), self.coding)
        return [
            NetworkDraws(self.coding, *stacked),
            SumDraws(self.coding.scaled(shift), np.ones(1)),
        ]
