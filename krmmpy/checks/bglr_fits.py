"""Comparing a native `BGLR` fit with one of R's, allowing for R's known faults."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from krmmpy.checks.monte_carlo import averaged, column_errors, sampling_remarks, traced
from krmmpy.checks.result import AGREES, CrossCheck, Quantity, discredit
from krmmpy.mirror.bglr.result import BGLRFit, terms_of
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.errors import InputError

SLOWER = 4  # how much worse R's chain is taken to mix, when its traces are lost
_TRACED = ("varE", "b", "varB", "varSets", "varU", "S", "probIn", "lambda")
_STUCK = 10  # a chain with fewer effective draws has not mixed
_MOST_ROWS = 8  # a longer vector takes one row of the table
_WITHOUT_ROWS = " Leave those rows out to check the rest."


def compare_fits(native: BGLRFit, r: BGLRFit, title: str = "BGLR() against R's fit") -> CrossCheck:
    if _shape(native) != _shape(r):
        raise InputError("The two fits differ in their rows, groups, classes, terms or columns.")
    quantities = [*_fitted(native, r), *_traces(native, r), *_effects(native, r), _dic(native, r)]
    remarks = discredit(quantities, _biased(r))
    remarks += sampling_remarks(native.convergence, r.get("convergence"), "nIter")
    if "draws" not in r:
        remarks.append(f"Without R's traces, its chain is taken to mix {SLOWER} times slower.")
    if not len(r.whichNa) and "levels" not in r:
        quantities += _priors(native, r)
    elif not all(quantity.verdict == AGREES for quantity in _priors(native, r)):
        remarks.append("The priors differ. R's defaults depend on rows without y, or on the seed.")
    for own, term in zip(terms_of(native), terms_of(r), strict=True):
        if not 0.7 < (ratio := own.get("MSx", 1) / term.get("MSx", own.get("MSx", 1))) < 1.4:
            remarks.append(
                f"{term.Name}'s X varies {ratio:.3g} times as much as R's. Was it scaled?"
            )
    return CrossCheck(title, quantities, native, r, {}, remarks)


def _shape(fit: BGLRFit) -> tuple:
    return len(fit.yHat), np.size(fit.varE), fit.get("nlevels"), [t.get("p") for t in terms_of(fit)]


def _draws_ratio(native: BGLRFit, r: BGLRFit) -> float:
    """How many times as many draws the native fit has."""
    count = r.draws.mu.size if "draws" in r else r.nIter // r.thin - r.burnIn // r.thin
    return native.draws.mu.size / count


def _fitted(native: BGLRFit, r: BGLRFit) -> list[Quantity]:
    own, w = native.MCSE.yHat, r.weights
    # R's error is never taken to be below that of a native chain of its length.
    errors = own * np.sqrt(_draws_ratio(native, r) * (1 if "draws" in r else SLOWER))
    errors = np.fmax(errors, r.MCSE.yHat / w) if "draws" in r else errors
    if "levels" in r:  # the liability has no level of its own
        density = native["SD.probs"] / native["SD.yHat"][:, None]
        errors_of_probs = (density * e[:, None] for e in (own, errors))
        probs = averaged("probs", native.probs, r.probs, *errors_of_probs)
        centred = native.yHat - native.yHat.mean(), r.yHat - r.yHat.mean()
        return [averaged("centred yHat", *centred, own, errors), probs]
    raw = averaged("yHat", native.yHat, r.yHat, own, errors)
    if (w == 1).all():
        return [raw]
    mended = averaged("yHat, R's over weights", native.yHat, r.yHat / w, own, errors)
    if mended.verdict == AGREES:
        raw.excuse = "BGLR leaves yHat multiplied by the weights. Divided by them, it agrees."
    return [mended, raw]


def _traces(native: BGLRFit, r: BGLRFit) -> Iterator[Quantity]:
    """The variances and other hyperparameters, and the fixed effects."""
    owners: list[tuple[str, str, Any]] = [] if "levels" in r else [("", "", r)]
    for own, term in zip(terms_of(native), terms_of(r), strict=True):
        owners.append((f"{own.Name}_", f"{term.Name}_", term))
    for (stem, r_stem, owner), name in product(owners, _TRACED):
        if stem + name not in native.draws or name not in owner:
            continue
        draws = np.atleast_3d(native.draws[stem + name])
        count = draws.shape[2]
        for part in spans(count, 1 if count <= _MOST_ROWS else count):
            label = f"{r_stem[:-1]} {name}".strip() + f"[{part.stop}]" * (1 < count <= _MOST_ROWS)
            if r_stem + name in r.get("draws", ()):
                yield traced(
                    label, draws[..., part], np.atleast_3d(r.draws[r_stem + name])[..., part]
                )
            elif "draws" not in r:
                tolerance = _untraced_tolerance(draws[..., part], native, r)
                means = draws[..., part].mean(axis=(0, 1)), np.ravel(owner[name])[part]
                yield Quantity(label, *means, tolerance, on_average=True)


def _untraced_tolerance(draws: np.ndarray, native: BGLRFit, r: BGLRFit) -> float:
    """For a mean of which only the native draws are there."""
    return traced("", draws, draws).tolerance * np.sqrt((1 + SLOWER * _draws_ratio(native, r)) / 2)


def _effects(native: BGLRFit, r: BGLRFit) -> list[Quantity]:
    """From R's saved draws: its own b, for BayesB and BayesC, includes draws from the prior."""
    quantities = []
    for own, term in zip(terms_of(native), terms_of(r), strict=True):
        if "effects" in term:
            b, errors = term.effects.mean(axis=(0, 1)), column_errors(term.effects)
            own_errors = errors / np.sqrt(_draws_ratio(native, r))
            quantities.append(averaged(f"{term.Name} b", own.b, b, own_errors, errors))
    return quantities


def _dic(native: BGLRFit, r: BGLRFit) -> Quantity:
    """DIC holds four times the mean log-likelihood, of which R keeps no trace."""
    tolerance = 4 * _untraced_tolerance(native.draws.logLik, native, r)
    quantity = Quantity("DIC", native.fit.DIC, r.fit.DIC, tolerance)
    if np.ndim(r.varE):
        quantity.excuse = "with groups, BGLR's DIC uses the last draw of varE, not its mean."
    elif r.get("a") is not None or r.get("b") is not None:
        quantity.excuse = "BGLR counts censored rows in one of DIC's two likelihoods only."
    return quantity


def _priors(native: BGLRFit, r: BGLRFit) -> list[Quantity]:
    owners: list[tuple[str, Any, Any]] = [("", native, r)]
    owners += [(f"{t.Name} ", o, t) for o, t in zip(terms_of(native), terms_of(r), strict=True)]
    return [
        Quantity(f"prior {stem}{name}", own[name], other[name], 1e-5 * other[name])
        for stem, own, other in owners
        for name in ("S0", "rate")
        if name in own and name in other
    ]


def _biased(r: BGLRFit) -> str:
    """Why all of R's posterior is off, if it is."""
    if len(r.whichNa) and "levels" in r:
        return (
            "with missing values in an ordinal y, BGLR caps the top class's liability, which "
            "biases every result." + _WITHOUT_ROWS
        )
    if len(r.whichNa) and np.ndim(r.varE):
        return (
            "with groups, BGLR imputes a missing y with another row's residual variance, so its "
            "results depend on the rows' order." + _WITHOUT_ROWS
        )
    if any(term.get("type") == "beta" for term in terms_of(r)):
        return (
            'under type="beta", BGLR accepts lambda by another density than it proposes from, and '
            'misses the posterior. Check the rest with type="gamma".'
        )
    if "threshold" in r.get("draws", ()) and r.convergence.table.ess["threshold"] < _STUCK:
        return (
            f"BGLR moves its thresholds in such small steps that it has under {_STUCK} effective "
            "draws of them, so its chain cannot judge krmmpy's. Centre X in R, and run it longer."
        )
    return ""
