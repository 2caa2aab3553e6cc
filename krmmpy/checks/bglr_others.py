"""Native fits of `Multitrait`, `BLRCross` and `BLRXy` against R's."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from krmmpy.checks.bglr_fits import SLOWER
from krmmpy.checks.monte_carlo import averaged, sampling_remarks, traced
from krmmpy.checks.result import CrossCheck, Quantity, discredit
from krmmpy.checks.timing import packages_of, run_in_r, run_native
from krmmpy.mirror.bglr.result import BGLRFit, MultitraitFit, terms_of
from krmmpy.runtime.errors import InputError

_TRACED = ("R", "Omega", "varE", "varB", "S", "probIn")


def check_other(
    function: Callable[..., BGLRFit], ETA: object, y: object, options: Mapping[str, object]
) -> CrossCheck:
    """For `BLRCross`, ETA is its `priors`."""
    settings = {"n_chains": 2, **options, "verbose": False, "saveAt": None}
    settings |= {"priors" if function.__name__ == "BLRCross" else "ETA": ETA}
    native, seconds = run_native(lambda: function(y, **settings | {"engine": "native"}))
    r, r_seconds, calls = run_in_r(lambda: function(y, **settings | {"engine": "r"}))
    check = compare_others(native, r, f"{function.__name__}() against {packages_of(calls)}")
    check.seconds = {"krmmpy": seconds, "R": r_seconds}
    return check


def compare_others(native: BGLRFit, r: BGLRFit, title: str = "A fit against R's") -> CrossCheck:
    if type(native) is not type(r):
        raise InputError("The two fits come from different functions.")
    if "draws" not in r:
        raise InputError("R's fit can only be judged with its traces. Give read_bglr their saveAt.")
    several = isinstance(native, MultitraitFit)
    name = "ETAHat" if several else "yHat" if "yHat" in native and "yHat" in r else "b"
    own, other = (
        fit[name] if name in fit else np.concatenate([np.ravel(t.b) for t in terms_of(fit)])
        for fit in (native, r)
    )
    if np.shape(own) != np.shape(other) or len(native.ETA) != len(r.ETA):
        raise InputError("The two fits differ in their rows, traits, terms or columns.")
    errors, lengths = native.MCSE[name], [f.draws["R" if several else "varE"] for f in (native, r)]
    # R keeps no trace of these, so its error is that of a slower native chain of its length.
    slower = np.sqrt(SLOWER * lengths[0].size / lengths[1].size)
    quantities = [averaged(name, own, other, errors, errors * slower), *_traces(native, r)]
    remarks = discredit(quantities, _biased(native))
    remarks += sampling_remarks(native.convergence, r.convergence, "nIter")
    return CrossCheck(title, quantities, native, r, {}, remarks)


def _traces(native: BGLRFit, r: BGLRFit) -> Iterator[Quantity]:
    pairs = zip(terms_of(native), terms_of(r), strict=True)
    for stem, r_stem in [("", ""), *((f"{own.Name}_", f"{term.Name}_") for own, term in pairs)]:
        for name in _TRACED:
            if stem + name in native.draws and r_stem + name in r.draws:
                both = native.draws[stem + name], r.draws[r_stem + name]
                flat = (draws.reshape(*draws.shape[:2], -1) for draws in both)
                yield traced(f"{r_stem[:-1]} {name}".strip(), *flat)


def _biased(native: BGLRFit) -> str:
    """Why all of R's posterior of this model is off, if it is."""
    terms = terms_of(native)
    covariances = [native.get("resCov", {}), *(term.get("Cov", {}) for term in terms)]
    if any(settings.get("type") == "REC" for settings in covariances):
        return "under REC, BGLR adds the prior's precision to all entries, not just the diagonal."
    if any(term.model == "SSVS" for term in terms):
        return "BGLR's step for SSVS's c does not leave the posterior as it is."
    return ""
