"""The priors of `BLRCross`, and its fields and files from the sampler's draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from krmmpy.mirror.bglr.draws import Segments
from krmmpy.mirror.bglr.files import TRACE_FILES, EffectsFile, Files
from krmmpy.mirror.bglr.result import CrossFit, diagnostics, moments_of
from krmmpy.mirror.bglr.terms import OPTIONS, Element, saves_float32
from krmmpy.mirror.result import RList
from krmmpy.runtime.errors import InputError, about, note, some
from krmmpy.runtime.linalg import independent_products
from krmmpy.samplers.crossproducts import CrossModel
from krmmpy.samplers.gibbs.priors import (
    SPARSE,
    effect_prior,
    non_negative,
    proportion,
    residual_prior,
)
from krmmpy.samplers.recording import Pooled, Recording, Schedule, Traces, record, watched


@dataclass
class CrossLayout:
    """As in BGLR, a prior's scale follows the mean squares of its columns, uncentred."""

    products: np.ndarray
    scores: np.ndarray
    summary: tuple[float, float, int]  # the mean, variance and length of y
    elements: list[Element]
    columns: list[np.ndarray]  # of each element
    r2: float
    S0: float | None
    df0: float
    X: np.ndarray | None = None  # all rows, if they were given

    def __post_init__(self) -> None:
        (_, variance, count), r2 = self.summary, proportion("R2", self.r2)
        self.residual = residual_prior(variance, r2, non_negative("df0", self.df0))
        if self.S0 is not None:
            self.residual["S0"] = non_negative("S0", self.S0)
        for element, own in zip(self.elements, self.columns, strict=True):
            spec, total_variance = element.spec, self.products.diagonal()[own].sum() / count
            element.fields |= {"p": len(own), "idColumns": own + 1}
            if element.model != "FIXED":
                with about(f"Term {element.name}"):
                    if not total_variance > 0:
                        raise InputError("all of its columns are 0.")
                    saves_float32(spec)  # refuses a bad mode before sampling
                    share = proportion("R2", spec.get("R2") or r2 / len(self.elements))
                    sizes = {
                        "variance": variance,
                        "total_variance": total_variance,
                        "share": share,
                        "r2": r2,
                    }
                    prior = effect_prior(element.model, spec, **sizes)
                element.fields |= {**prior, "prior": prior, "R2": share, "MSx": total_variance}
            given = {name for name, value in spec.items() if value is not None}
            if unused := sorted(given - OPTIONS - element.fields.keys()):
                note(f"Term {element.name}: {element.model} has no use for {some(unused)}.")

    @property
    def random(self) -> list[Element]:
        return [element for element in self.elements if element.model != "FIXED"]

    @property
    def saved(self) -> list[Element]:
        return [element for element in self.random if element.spec.get("saveEffects")]

    def _columns_of(self, fixed: bool) -> list[np.ndarray]:
        pairs = zip(self.elements, self.columns, strict=True)
        return [own for element, own in pairs if (element.model == "FIXED") == fixed]

    @cached_property
    def fixed(self) -> np.ndarray:
        """The FIXED columns that are not aliased. The intercept, which is last, is kept first."""
        parts = self._columns_of(True)
        given = np.concatenate(
            [np.zeros(0, int), *(parts if self.elements[-1].name else parts[::-1])]
        )
        kept = given[independent_products(self.products[np.ix_(given, given)])]
        if len(lost := np.setdiff1d(given, kept)):
            note(f"The FIXED columns {some(lost + 1)} are aliased, so their effects are 0.")
        return kept

    @cached_property
    def order(self) -> np.ndarray:
        """The columns of the sampler's effects."""
        return np.concatenate([np.zeros(0, int), *self._columns_of(False)])

    @cached_property
    def model(self) -> CrossModel:
        mean, variance, count = self.summary
        data = self.products, self.scores, (count - 1) * variance + count * mean**2, count
        priors = [element.fields["prior"] for element in self.random]
        return CrossModel(*data, self.fixed, self._columns_of(False), priors, self.residual)


class _Recorder(Recording):
    def __init__(
        self,
        layout: CrossLayout,
        n_kept: int,
        files: dict[str, EffectsFile],
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        self.layout, self.files, self.rng = layout, files, rng
        self.segments = Segments(n_kept, len(layout.scores))

    def __call__(self, vectors: np.ndarray, burnt: int) -> None:
        layout, draws = self.layout, self.layout.model.unpack(vectors)
        b, traces = np.zeros((len(vectors), len(layout.scores))), {"varE": draws.residual[:, 0]}
        b[:, layout.order] = draws.effects
        b[:, layout.fixed] = layout.model.fixed_effects(draws, self.rng)
        for element, own in zip(layout.elements, layout.columns, strict=True):
            if element.model == "FIXED":
                traces[f"{element.fields['Name']}_b"] = b[:, own]
            if element.name in self.files:
                self.files[element.name].add(b[burnt:, own])
        for t, element in enumerate(layout.random):
            scalars = {
                "S": draws.scale,
                "varB": draws.scale,
                "probIn": draws.inclusion,
                "c": draws.spike,
            }
            for name in trace_file(element)[1]:
                traces[f"{element.fields['Name']}_{name}"] = scalars[name][:, t]
        self.remember(traces | {"b": b[:, watched(b.shape[1])]})
        for name, values in ("b", b), ("varB", draws.variances), ("d", draws.included):
            self.moments[name].add(values[burnt:])
        self.segments.add(b[burnt:])


def trace_file(element: Element) -> tuple[str, list[str], str]:
    """Its name, the traces in its columns, and its header."""
    file, names, header = TRACE_FILES["BRR" if element.model == "RKHS" else element.model]
    return f"{element.fields['Name']}_{file}.dat" if element.name else "mu.dat", names, header


def write_traces(layout: CrossLayout, files: Files, history: Traces) -> None:
    for chain, residual in enumerate(history["varE"]):
        files.write_table(chain, "varE.dat", residual)
        for element in layout.elements:
            file, names, header = trace_file(element)
            columns = [history[f"{element.fields['Name']}_{name}"][chain] for name in names]
            files.write_table(chain, file, np.column_stack(columns), header)


def sample_cross(layout: CrossLayout, schedule: Schedule, files: Files | None) -> CrossFit:
    recorders = [
        _Recorder(
            layout,
            schedule.n_kept,
            {e.name: files.start_effects(chain, e, schedule) for e in layout.saved if files},
            rng.spawn(1)[0],
        )
        for chain, rng in enumerate(schedule.generators)
    ]
    record(schedule, layout.model, recorders, () if layout.saved else (CrossModel, CrossLayout))
    pooled, spans = Pooled(recorders, schedule.n_kept), iter(layout.model.spans)
    if files:
        write_traces(layout, files, pooled.history)
    draws, terms = dict(pooled.traces), []
    for element, own in zip(layout.elements, layout.columns, strict=True):
        term = RList(element.fields)
        term |= moments_of(draws, f"{term.Name}_", ["varB", "S", "probIn", "c"])
        term["b"], term["SD.b"] = (part[own] for part in pooled.moments["b"])
        span = slice(0) if element.model == "FIXED" else next(spans)
        if element.model in ("BayesA", "BayesB"):
            term["varB"], term["SD.varB"] = (part[span] for part in pooled.moments["varB"])
        if element.model in SPARSE:
            term["d"] = pooled.moments["d"][0][span]
        terms.append(term)
    segments = [recorder.segments for recorder in recorders]
    fit = CrossFit(ETA=terms, **layout.residual, **moments_of(draws, "", ["varE"]))
    fit.update(diagnostics(draws, "b", Segments.errors(segments)[np.concatenate(layout.columns)]))
    if layout.X is not None:
        fit.MCSE["yHat"] = Segments.errors(segments, layout.X)
    return fit
