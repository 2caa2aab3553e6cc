"""The genetic variance within the progeny of each pair of parents."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dgemm

from krmmpy.breeding.linkage import Linkage, RunningSums
from krmmpy.breeding.parents import Markers
from krmmpy.data.dosages import Dosages
from krmmpy.runtime import progress
from krmmpy.runtime.compiled import spans
from krmmpy.runtime.errors import InputError, note, one_of

KINDS = {"dh": "doubled haploids", "ril": "recombinant inbreds", "f1": "offspring"}
# Parents count as inbred below this share of the heterozygosity under random mating.
INBRED = 0.3
_BLOCK = 2**21  # how many dosages are expanded at a time


@dataclass(frozen=True)
class Segregation:
    """The progeny of parents i and j have the variance own[i] + own[j] − 2·shared[i, j]."""

    kind: str
    own: np.ndarray
    shared: np.ndarray | None

    @classmethod
    def of(
        cls,
        markers: Markers,
        effects: np.ndarray,
        linkage: Linkage,
        progeny: str,
        phase: Dosages | None,
    ) -> "Segregation":
        if progeny == "f1":
            return cls(progeny, _gametes(markers, effects, linkage, phase), None)
        n = markers.dosages.shape[0]
        sums, products = RunningSums(n, progeny == "ril"), np.zeros((n, n), order="F")
        loose = np.zeros(n)
        for at, calls, correlations in _along(markers, linkage, effects):
            # A line's gamete holds half of its value, and doubling it is what inbreeding does.
            centred = np.nan_to_num(calls - markers.frequencies[at, None], copy=False)
            u = centred * (effects[at, None] * markers.ploidy / 2)
            v = sums(u, correlations)
            products = dgemm(1, u.T, v.T, 1, products, trans_b=True, overwrite_c=True)
            loose += (effects[at] * markers.ploidy) ** 2 @ _unlike(calls) / 2
        for rows in spans(n, 512):  # in place, as there may be no room for a copy
            products[rows, rows.start :] += products[rows.start :, rows].T.copy()
            products[rows, rows.start :] /= 2
            products[rows.start :, rows] = products[rows, rows.start :].T.copy()
        return cls(progeny, products.diagonal() + loose, products.T)

    def deviations(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        variances = self.own[first] + self.own[second]
        if self.shared is not None:
            variances -= 2 * self.shared[first, second]
        return np.sqrt(variances.clip(0))


def kind_of_progeny(progeny: str, markers: Markers) -> str:
    """Doubled haploids of inbred parents, and otherwise their offspring, unless the user says."""
    kind, summary = one_of("progeny", progeny, ("auto", *KINDS)), markers.dosages.summary
    if markers.ploidy > 2:
        if kind in ("dh", "ril"):
            raise InputError(f'{KINDS[kind].capitalize()} need diploids. Use progeny="f1".')
        return "f1"
    frequency, n = markers.frequencies, markers.dosages.shape[0]
    blocks = (_as_frequencies(markers, span) for span in markers.dosages.marker_spans())
    seen = sum(_unlike(block).sum() for block in blocks) / n
    inbred = 2 * seen <= INBRED * (frequency * (1 - frequency)) @ summary.call_rate
    if kind in ("dh", "ril") and not inbred:
        note("The parents are not inbred. Their heterozygous markers are taken to be unlinked.")
    return kind if kind != "auto" else "dh" if inbred else "f1"


def _unlike(calls: np.ndarray) -> np.ndarray:
    """x·(1 − x) of calls as frequencies: ¼ for a diploid heterozygote, and 0 if it is missing."""
    return np.nan_to_num(calls * (1 - calls), copy=False).clip(0)


def _as_frequencies(markers: Markers, at: np.ndarray | slice) -> np.ndarray:
    """Markers × lines, from 0 to 1, with NaN for a missing call."""
    assert markers.panel.scale
    calls = markers.dosages.take_markers(np.arange(markers.dosages.shape[1])[at]).block()
    return (calls - markers.panel.scale.origin) / markers.ploidy


def _along(
    markers: Markers, linkage: Linkage, effects: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Runs of markers in the map's order, their calls, and their correlations."""
    with progress.task("Following the chromosomes", len(effects)) as advance:
        for span in spans(len(effects), _BLOCK // markers.dosages.shape[0]):
            at = linkage.order[span]
            yield at, _as_frequencies(markers, at), linkage.correlations[span]
            advance(len(at))


def _gametes(
    markers: Markers, effects: np.ndarray, linkage: Linkage, phase: Dosages | None
) -> np.ndarray:
    """Each parent's variance among its gametes. A call without phase is taken to be unlinked."""
    ploidy, n = markers.ploidy, markers.dosages.shape[0]
    sums, variances, unphased, every = RunningSums(n, False), np.zeros(n), 0.0, 0.0
    for at, calls, correlations in _along(markers, linkage, effects):
        loose = _unlike(calls)
        every += loose.sum()
        if phase is not None:
            first = phase.take_markers(at).block()
            known = (calls == 0.5) & ~np.isnan(first)
            u = np.where(known, first - 1, 0) * effects[at, None]
            variances += np.einsum("ji,ji->i", u, sums(u, correlations)) / 4
            loose[known] = 0
        # A gamete draws half of the alleles without replacement.
        variances += effects[at] ** 2 @ loose * ploidy**2 / (4 * max(ploidy - 1, 1))
        unphased += loose.sum()
    if unphased:
        note(
            f"{unphased / every:.0%} of the heterozygous calls have no phase, and are taken to "
            "segregate independently. The standard deviations are then rough, and usually too low."
        )
    return variances
