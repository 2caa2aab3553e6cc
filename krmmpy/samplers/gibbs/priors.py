"""The priors on a term's effects, under BGLR's names and with its defaults."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from krmmpy.runtime.errors import InputError, one_of, positive_number

MODELS = ("BRR", "BayesA", "BayesB", "BayesC", "BL")
SPARSE = ("BayesB", "BayesC", "SSVS")
DEGREES = 5.0

Prior = dict[str, Any]  # `model` and its settings, as an element of BGLR's ETA would give them


def proportion(name: str, value: object) -> float:
    if isinstance(value, numbers.Real) and 0 < float(value) < 1:
        return float(value)
    raise InputError(f"{name} must be above 0 and below 1, not {value!r}.")


def non_negative(name: str, value: object) -> float:
    """With df0 and S0 at 0, a variance's prior is flat in its logarithm."""
    return 0.0 if isinstance(value, numbers.Real) and value == 0 else positive_number(name, value)


def residual_prior(variance: float, r2: float, df0: float = DEGREES) -> Prior:
    """The prior whose mode is the part of `variance` that the terms, with share `r2`, leave."""
    return {"df0": df0, "S0": variance * (1 - r2) * (df0 + 2)}


def effect_prior(
    model: str,
    given: Mapping[str, object],
    *,
    variance: float,
    total_variance: float,
    share: float,
    r2: float,
) -> Prior:
    """Fill in what is not `given`, so that the term explains `share` of the trait's `variance`.

    `total_variance` sums the variances of the term's columns, and `r2` is the share of all terms.
    """
    prior: Prior = {"model": model}

    def setting(
        name: str, default: float, check: Callable[[str, object], float] = positive_number
    ) -> float:
        prior[name] = check(name, default if given.get(name) is None else given[name])
        return prior[name]

    def gamma(shape: str, rate: str, mode: float) -> None:
        if setting(shape, 1.1) <= 1 and given.get(rate) is None:
            raise InputError(f"With {shape} of 1 or less there is no default {rate}: give one.")
        setting(rate, (prior[shape] - 1) / mode)

    if model == "BL":
        penalty = setting("lambda", np.sqrt(2 * (1 - r2) * total_variance / share))
        prior["type"] = one_of("type", given.get("type") or "gamma", ("gamma", "beta", "FIXED"))
        if prior["type"] == "gamma":
            gamma("shape", "rate", penalty**2)
        elif prior["type"] == "beta":
            mean, counts = setting("probIn", 0.5, proportion), setting("counts", 2)
            setting("shape1", counts * mean)
            setting("shape2", counts * (1 - mean))
            if setting("max", 10 * penalty) <= penalty:
                raise InputError(f"max must be above lambda, which is {penalty:g}.")
        return prior
    student = model in ("BayesA", "BayesB")  # a t distribution needs degrees of freedom
    check = positive_number if student else non_negative
    scale = variance * share * (setting("df0", DEGREES, check) + 2) / total_variance
    if model in SPARSE:
        scale /= setting("probIn", 0.5, proportion)
        setting("counts", 10)
    if not setting("S0", scale, check):
        prior["usual S0"] = scale  # to start from
    if student:
        gamma("shape0", "rate0", prior["S0"])
    if model == "SSVS":
        mean, counts = setting("cprobIn", 0.01, proportion), setting("ccounts", 1000)
        prior |= {"shape1": counts * mean, "shape2": counts * (1 - mean)}
    return prior
