"""The arguments of `Multitrait` in strict form, with its default priors."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from krmmpy.data.labels import index_of
from krmmpy.kernels.coding import Coding, Design
from krmmpy.mirror.bglr.response import Rows
from krmmpy.mirror.bglr.terms import (
    Element,
    named_terms,
    random_columns,
    read_fixed,
    saves_float32,
    with_eigenpairs,
)
from krmmpy.models.inputs import numeric_matrix
from krmmpy.runtime.errors import InputError, about, note, one_of, some
from krmmpy.samplers.gibbs.priors import proportion
from krmmpy.samplers.gibbs.terms import Term
from krmmpy.samplers.multitrait.covariances import KINDS, UN, CovariancePrior
from krmmpy.samplers.multitrait.model import TraitsModel, TraitsTerm
from krmmpy.samplers.multitrait.priors import by_trait, covariance_prior, traits_covariance

_SAVING = {"saveEffects", "storageMode", "compressEffects"}
_OPTIONS = {
    "FIXED": {"X", "common", "idColumns", *_SAVING},
    "BRR": {"X", "Cov", *_SAVING},
    "SpikeSlab": {"X", "Cov", "inclusionProb", "saveIndicators", *_SAVING},
    "RKHS": {"K", "V", "d", "Cov"},
}


class TraitsLayout:
    """Only the rows with some value are sampled. The others follow from the effects."""

    def __init__(self, y: object, ETA: object, intercept: bool, resCov: object, r2: float) -> None:
        self.Y, self.intercept, self.r2, self.given_residual = _traits(y), intercept, r2, resCov
        self.traits, known = self.Y.shape[1], ~np.isnan(self.Y).all(axis=1)
        marks = pd.Series(np.where(known, np.arange(len(known)), np.nan), index_of(y))
        self.rows = Rows.of(marks, False, None, None, None, None)
        self._covariance, specs = traits_covariance(self.Y), named_terms(ETA)
        if not specs:
            raise InputError("ETA needs at least one term.")
        # With cells missing, pairs of traits may never meet, and only a proper prior holds them.
        proper = self.traits > 5 and np.isnan(self.Y[known]).any()
        with about("resCov"):
            mode = (1 - r2) * self._covariance
            self.residual = covariance_prior(resCov, mode, self.traits + 1 if proper else 5)
            if self.residual.kind == UN and self.residual.degrees[0] + known.sum() <= self.traits:
                raise InputError(f"{known.sum()} rows are too few for {self.traits} traits.")
        self.terms: list[TraitsTerm] = []
        self.elements = []
        for name, spec in specs.items():
            try:
                self.elements.append(self._element(name, with_eigenpairs(spec), r2 / len(specs)))
            except ValueError as error:
                raise InputError(f"Term {name} of ETA: {error}") from error

    def _element(self, name: str, spec: Mapping[str, object], share: float) -> Element:
        model = one_of("model", spec.get("model"), _OPTIONS)
        element = Element(name, spec, {"model": model, "Name": f"ETA_{name}"})
        if unused := sorted(spec.keys() - _OPTIONS[model] - {"model"}):
            note(f"Term {name} of ETA: {model} has no use for {some(unused)}.")
        saves_float32(spec)  # refuses a bad mode before sampling
        if model == "FIXED":
            read_fixed(element, self.rows)
            element.fields |= self._owners(spec, element.fields["p"])
            return element
        known, rest = random_columns(element, self.rows)
        means, ones = known.summary.mean, np.ones(known.shape[1])
        if not self.intercept and known.summary.call_rate.min() < 1:
            raise InputError("without an intercept, X may have no missing values.")
        element.term = Term.of(Design(known, Coding(means * self.intercept, ones)))
        element.rest = Design(rest, element.term.coding) if rest.shape[0] else None
        total_variance = float(known.summary.variance @ known.summary.call_rate)
        with about("Cov"):
            mode = share * self._covariance / total_variance
            prior = covariance_prior(spec.get("Cov"), mode, self.traits + 1)
        element.fields |= {"colMeans": means, "Cov": settings_of(prior, spec.get("Cov"))}
        if prior.kind == UN:  # BGLR draws with this many more degrees of freedom than it states
            prior = replace(prior, degrees=prior.degrees + self.traits)
        counts = self._counts(element) if model == "SpikeSlab" else None
        self.terms.append(TraitsTerm(element.term.columns, prior, counts, counts is not None))
        return element

    def _owners(self, spec: Mapping[str, object], count: int) -> dict[str, object]:
        if spec.get("common") is None or spec["common"]:
            return {"common": True}
        owners = spec.get("idColumns")
        if owners is None and not count % self.traits:
            owners = np.arange(count) * self.traits // count + 1
        owners = np.ravel(np.asarray(owners))
        if len(owners) != count or not np.isin(owners, np.arange(self.traits) + 1).all():
            raise InputError(
                f"idColumns must give a trait, from 1 to {self.traits}, for each of the {count} "
                "columns of X."
            )
        return {"common": False, "idColumns": owners.astype(int)}

    def _counts(self, element: Element) -> np.ndarray:
        given = element.spec.get("inclusionProb") or {}
        if not isinstance(given, Mapping) or given.keys() - {"probIn", "counts"}:
            raise InputError("inclusionProb takes probIn and counts, by name.")
        share, counts = (
            by_trait(name, default if given.get(name) is None else given[name], self.traits)
            for name, default in (("probIn", 0.5), ("counts", 2))
        )
        proportion("probIn", share.max())
        both = np.array([counts * share, counts * (1 - share)])
        names = ("probIn", "counts", "countsIn", "countsOut")
        element.fields["inclusionProb"] = dict(zip(names, (share, counts, *both), strict=True))
        return both

    @property
    def random(self) -> list[Element]:
        return [element for element in self.elements if element.term]

    @property
    def fixed(self) -> list[Element]:
        return [element for element in self.elements if not element.term]

    @cached_property
    def design(self) -> np.ndarray:
        """All rows of the intercept, if there is one, and of the FIXED terms."""
        ones = np.ones((len(self.rows), int(self.intercept)))
        return np.hstack([ones, *(element.matrix for element in self.fixed)])

    @cached_property
    def model(self) -> TraitsModel:
        owners = [e.fields.get("idColumns", np.zeros(e.fields["p"])) for e in self.fixed]
        owner = np.concatenate([np.zeros(int(self.intercept)), *owners])[:, None]
        wanted, known = (owner == 0) | (owner == np.arange(self.traits) + 1), self.rows.known
        given = self.Y[known], np.ones(len(known)), self.design[known], wanted
        model = TraitsModel(*given, self.terms, self.residual)
        names = [f"{e.fields['Name']}: {name}" for e in self.fixed for name in e.fields["colNames"]]
        if (lost := (wanted & ~model.basis.estimable).any(axis=1)[int(self.intercept) :]).any():
            note(
                "These FIXED columns are constant or aliased among some trait's values, so their "
                f"effects on it are 0: {some(np.array(names)[lost])}."
            )
        return model


def _traits(y: object) -> np.ndarray:
    if np.ndim(y) != 2 or np.shape(y)[1] < 2:  # type: ignore[arg-type, call-overload]
        raise InputError("y must be a matrix with a column for each of two or more traits.")
    with about("y"):
        Y = np.array(numeric_matrix(y), float)
    if np.isinf(Y).any():
        raise InputError("y holds infinity.")
    for k, values in enumerate(Y.T, 1):
        if len(np.unique(values[~np.isnan(values)])) < 2:
            raise InputError(f"Column {k} of y has fewer than two different values.")
    return Y


def settings_of(prior: CovariancePrior, given: object) -> dict[str, object]:
    """The prior under BGLR's names."""
    if prior.kind == UN:
        return {"type": "UN", "df0": float(prior.degrees[0]), "S0": prior.scale}
    fields: dict[str, object] = {
        "type": KINDS[prior.kind],
        "df0": prior.degrees,
        "S0": prior.scale.diagonal(),
    }
    if prior.free is None:
        return fields
    turned = not isinstance(given, Mapping) or given.get("varimax") is None or given["varimax"]
    return fields | {"M": prior.free, "var": prior.loading_variance, "varimax": bool(turned)}
