"""The paper's own models and sampler in PyMC, to be read beside equations 9 to 11 and appendix A.

PyMC gives the continuous parameters to NUTS and the selection vector to binary Metropolis. Its
draws are then replayed through a native chain's state, so that both engines are summarised alike.
"""

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from krmmpy.runtime.errors import require
from krmmpy.samplers.netsparse.network_chain import NetworkChain
from krmmpy.samplers.netsparse.run import Chain
from krmmpy.samplers.netsparse.sparse_chain import SparseChain
from krmmpy.samplers.netsparse.trait import Trait

if TYPE_CHECKING:
    from pymc import Model
    from pytensor.tensor import TensorVariable

Draw = dict[str, np.ndarray]


def _pymc() -> ModuleType:
    return require("pymc", 'engine="pymc"', "pymc")


def netsparse(x: "TensorVariable", H: int) -> "TensorVariable":
    """Equations 9 and 10, for selected inputs x ⊙ s. Weights are a scale × a standard normal."""
    pm, P = _pymc(), x.type.shape[1]
    sigma_h = pm.HalfNormal("sigma_h", 2)
    sigma_o = pm.HalfNormal("sigma_o", 2)
    W = sigma_h / np.sqrt(P) * pm.Normal("W", shape=(H, P))
    w = sigma_o / np.sqrt(H) * pm.Normal("w", shape=H)
    b_h = sigma_h * np.linspace(-2, 2, H) + 4 * sigma_h / np.sqrt(H) * pm.Normal("b_h", shape=H)
    return pm.math.tanh(b_h + x @ W.T) @ w


def linsparse(x: "TensorVariable") -> "TensorVariable":
    pm, P = _pymc(), x.type.shape[1]
    sigma = pm.HalfNormal("sigma", 2)
    return x @ (sigma / np.sqrt(P) * pm.Normal("w", shape=P))


def model(
    X: np.ndarray, trait: Trait, f: Callable[["TensorVariable"], "TensorVariable"]
) -> "Model":
    """Equation 11 for the function f. X is lines × markers; b_o includes the fixed effects."""
    pm = _pymc()
    with pm.Model() as built:
        pi = pm.Uniform("pi", 0, 1)
        s = pm.Bernoulli("s", 1 - pi, shape=X.shape[1])
        beta = pm.HalfNormal("beta", 2)
        b_o = pm.Flat("b_o", shape=len(trait.basis)) @ trait.basis
        pm.Normal("y", b_o + f(s * X), tau=beta * trait.weights[: len(X)], observed=trait.y)
    return built


def draw(
    built: "Model", rngs: list[np.random.Generator], count: int, cores: int
) -> list[list[Draw]]:
    """For each chain, `count` draws after as many steps of tuning, up to 1,000."""
    with built:
        result = _pymc().sample(
            count,
            tune=min(count, 1000),
            chains=len(rngs),
            cores=cores,
            random_seed=int(rngs[0].integers(2**31)),
            nuts={"target_accept": 0.9},
            progressbar=False,
            compute_convergence_checks=False,
        )
    arrays = {name: values.to_numpy() for name, values in result.posterior.data_vars.items()}
    return [
        [{name: values[chain, k] for name, values in arrays.items()} for k in range(count)]
        for chain in range(len(rngs))
    ]


def replay(chain: Chain, draws: list[Draw]) -> Chain:
    """Make a chain advance through these draws instead of its own."""
    queue = iter(draws)

    def advance(iterations: int) -> None:
        state = next(queue)
        chain.trait.noise["precision"] = state["beta"]
        if isinstance(chain, NetworkChain):
            _restore_network(chain, state)
        else:
            assert isinstance(chain, SparseChain)
            _restore_linear(chain, state)

    chain.advance = advance  # type: ignore[method-assign]
    return chain


def _restore_network(chain: NetworkChain, state: Draw) -> None:
    included, scales = np.flatnonzero(state["s"]), (state["sigma_h"], state["sigma_o"])
    chain.set_state(
        included, state["W"][:, included], state["b_h"], state["w"], *map(float, scales)
    )


def _restore_linear(chain: SparseChain, state: Draw) -> None:
    layer, scale = chain.layers[0], state["sigma"] / np.sqrt(len(state["s"]))
    layer.slab.prior["scale"] = scale
    layer.slab.effects[:] = scale * state["w"] * state["s"]
    layer.expected[:] = layer.slab.effects, state["s"]
    SparseChain.advance(chain, 0)  # recomputes the lines' values
