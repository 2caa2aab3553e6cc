"""Turning the draws of several traits into `Multitrait`'s fields and files."""

from collections.abc import Mapping

import numpy as np

from krmmpy.mirror.bglr.draws import Segments
from krmmpy.mirror.bglr.files import EffectsFile, Files
from krmmpy.mirror.bglr.multitrait_terms import TraitsLayout, settings_of
from krmmpy.mirror.bglr.result import MultitraitFit, deviance_fields, diagnostics, moments_of
from krmmpy.mirror.bglr.terms import Element, saves_float32
from krmmpy.mirror.result import RList
from krmmpy.samplers.multitrait.model import TraitsModel
from krmmpy.samplers.multitrait.state import State
from krmmpy.samplers.recording import Pooled, Recording, Schedule, Traces, record, watched
from krmmpy.solvers.multivariate.data import invert_blocks

_HIDDEN = ("V", "d", "tolD", "levelsU")  # a kernel's fields that Multitrait does not return


def sample_traits(layout: TraitsLayout, schedule: Schedule, files: Files | None) -> MultitraitFit:
    n_draws = schedule.n_burnt + schedule.n_kept
    recorders = [
        _Recorder(layout, schedule.n_kept, effects_files(layout, files, chain, n_draws))
        for chain in range(len(schedule.generators))
    ]
    shared = () if recorders[0].files else (TraitsModel, TraitsLayout)
    record(schedule, layout.model, recorders, shared)
    pooled = Pooled(recorders, schedule.n_kept)
    for stem, settings in covariance_settings(layout).items():
        if settings["type"] == "FA":  # `traces` are views of `history`
            _identify(pooled.history[f"{stem}W"], settings)
    if files:
        write_files(layout, files, pooled.history)
    return _summary(layout, pooled, [recorder.segments for recorder in recorders])


def covariance_settings(layout: TraitsLayout) -> dict[str, Mapping[str, object]]:
    """Each covariance's, by the start of its traces' names. The residual's come last."""
    terms = {f"{element.fields['Name']}_": element.fields["Cov"] for element in layout.random}
    return terms | {"": settings_of(layout.residual, layout.given_residual)}


class _Recorder(Recording):
    """The sampler centres every column. Here the intercept goes back to the columns as given."""

    def __init__(self, layout: TraitsLayout, n_kept: int, files: dict[str, EffectsFile]) -> None:
        super().__init__()
        self.layout, self.files, self.segments = layout, files, Segments(n_kept, layout.Y.size)

    def __call__(self, vectors: np.ndarray, burnt: int) -> None:
        layout, model, traces = self.layout, self.layout.model, Traces()
        draws, covariances = model.unpack(vectors)
        coefficients, beta = model.coefficients(draws), draws.effects * draws.included
        for t, (stem, prior) in enumerate(
            zip(covariance_settings(layout), model.priors, strict=True)
        ):
            traces[f"{stem}Omega" if stem else "R"] = covariances.matrices[:, t]
            if prior.free is not None:
                traces[f"{stem}W"] = covariances.loadings[:, t, :, : prior.free.shape[1]]
                traces[f"{stem}PSI"] = covariances.specific[:, t]
        first, effects = int(layout.intercept), {}
        for element in layout.fixed:
            own = coefficients[:, first:][:, : element.fields["p"]]
            first = first + element.fields["p"]
            effects[f"{element.fields['Name']}_beta"] = (
                own if element.fields["common"] else own.sum(2)
            )
        traces |= effects
        shift = np.zeros((len(vectors), layout.traits))
        for t, (element, span) in enumerate(zip(layout.random, model.spans, strict=True)):
            stem = element.fields["Name"]
            shift += element.fields["colMeans"] @ beta[:, span]
            effects[f"{stem}_beta"] = beta[:, span]
            if element.model == "SpikeSlab":
                effects |= {
                    f"{stem}_b": draws.effects[:, span],
                    f"{stem}_d": draws.included[:, span],
                }
                traces[f"{stem}_probIn"] = draws.inclusion[:, t]
                traces[f"{stem}_Sigma"] = np.array([_covariance(rows) for rows in beta[:, span]])
        if layout.intercept:
            traces["mu"] = coefficients[:, 0] - shift
        for name, values in effects.items():
            self.moments[name].add(values[burnt:])
            if name in self.files:
                self.files[name].add(values.swapaxes(1, -1))
        if burnt < len(vectors):
            kept = State(*(part[burnt:] for part in draws))
            traces |= self._rows(kept, coefficients[burnt:], beta[burnt:], traces["R"][burnt:])
        self.remember(traces)

    def _rows(
        self, draws: State, coefficients: np.ndarray, beta: np.ndarray, residual: np.ndarray
    ) -> Traces:
        layout, rows = self.layout, self.layout.rows
        means = layout.design @ coefficients
        for t, (element, span) in enumerate(zip(layout.random, layout.model.spans, strict=True)):
            means[:, rows.known] += draws.values[:, t].swapaxes(1, 2)
            if element.rest:
                columns = beta[:, span].swapaxes(0, 1).reshape(span.stop - span.start, -1)
                values = (element.rest @ columns).reshape(len(rows.unknown), len(beta), -1)
                means[:, rows.unknown] += values.swapaxes(0, 1)
        self.moments["ETAHat"].add(means)
        self.segments.add(means.reshape(len(means), -1))
        likelihoods = log_likelihoods(layout, means, residual)
        return {"logLik": likelihoods, "ETAHat": means[:, rows.known[watched(len(rows.known))]]}


def _covariance(rows: np.ndarray) -> np.ndarray:
    means = np.ones(len(rows)) @ rows / len(rows)
    return (rows.T @ rows - len(rows) * np.outer(means, means)) / max(len(rows) - 1, 1)


def log_likelihoods(layout: TraitsLayout, means: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Of the cells that have values, for each draw."""
    problem, known = layout.model.problem, layout.rows.known
    seen, counts = ~problem.gaps, np.diff(problem.gap_edges)
    blocks = residual[:, None] * (seen[:, None] & seen[:, :, None])
    precisions, logdets = invert_blocks(blocks.reshape(-1, *residual.shape[1:]))
    errors = np.nan_to_num(layout.Y[known] - means[:, known])[:, problem.gap_rows]
    parts = np.split(errors, problem.gap_edges[1:-1], axis=1)
    products = np.stack([part.swapaxes(1, 2) @ part for part in parts], axis=1)
    squares = (products * precisions.reshape(blocks.shape)).sum(axis=(1, 2, 3))
    constant = counts @ seen.sum(axis=1) * np.log(2 * np.pi)
    return -(squares + logdets.reshape(len(means), -1) @ counts + constant) / 2


def _identify(loadings: np.ndarray, settings: Mapping[str, object]) -> None:
    """Factors have no sign, and without zeros in M no rotation, so turn every draw the same way."""
    draws = loadings.reshape(-1, *loadings.shape[2:])
    if settings["varimax"] and draws.shape[2] > 1 and np.all(settings["M"]):  # type: ignore[call-overload]
        for _ in range(100):
            slopes = draws**3 - draws * (draws**2).mean(axis=1, keepdims=True)
            left, _, right = np.linalg.svd(draws.swapaxes(1, 2) @ slopes)
            draws[:] = draws @ left @ right
        order = np.argsort(-(draws**2).sum(axis=1, keepdims=True), axis=2)
        draws[:] = np.take_along_axis(draws, order, 2)
    leaders = np.abs(draws).mean(axis=0).argmax(axis=0)
    draws *= np.sign(draws[:, leaders, np.arange(len(leaders))])[:, None]


def _summary(layout: TraitsLayout, pooled: Pooled, segments: list[Segments]) -> MultitraitFit:
    draws = dict(pooled.traces)
    fitted, sd = pooled.moments["ETAHat"]
    unknown = layout.rows.unknown
    residual = RList(covariance_settings(layout)[""]) | moments_of(draws, "", ["R", "W", "PSI"])
    terms = [_term(element, layout, pooled) for element in layout.elements]
    for element, term in zip(layout.elements, terms, strict=True):
        if element.unexplained is not None:
            extra = np.outer(element.unexplained, term.Cov.Omega.diagonal())
            sd[unknown] = np.sqrt(sd[unknown] ** 2 + extra)
    at_mean = log_likelihoods(layout, fitted[None], residual["R"][None])[0]
    fit = MultitraitFit(ETA=terms, resCov=RList(residual), ETAHat=fitted)
    fit["SD.ETAHat"] = sd
    fit["fit"] = deviance_fields(at_mean, draws["logLik"])
    fit.update(moments_of(draws, "", ["mu"]))
    if (gaps := np.isnan(layout.Y)).any():
        fit.update(
            missing_records=np.flatnonzero(gaps.any(axis=1)), patterns=gaps[gaps.any(axis=1)]
        )
    fit.update(diagnostics(draws, "ETAHat", Segments.errors(segments).reshape(fitted.shape)))
    return fit


def _term(element: Element, layout: TraitsLayout, pooled: Pooled) -> RList:
    stem, rows = f"{element.fields['Name']}_", layout.rows
    term = RList({name: value for name, value in element.fields.items() if name not in _HIDDEN})
    for name in "beta", "b", "d":
        if stem + name in pooled.moments:
            term[name], term[f"SD.{name}"] = pooled.moments[stem + name]
    if element.term:
        names = ["Omega", "Sigma", "W", "PSI"]
        term["Cov"] = RList(term["Cov"] | moments_of(pooled.traces, stem, names))
    if "inclusionProb" in term:
        term["inclusionProb"] = RList(
            term.inclusionProb | moments_of(pooled.traces, stem, ["probIn"])
        )
    if element.to_alpha is not None:
        effects, term["p"] = term.pop("beta"), len(term.pop("SD.beta"))
        term["alpha"], term["u"] = np.zeros((2, *layout.Y.shape))
        term.alpha[rows.known] = element.to_alpha @ effects
        term.u[rows.known] = element.to_alpha @ (effects * element.fields["d"][:, None])
        if element.rest:
            term.u[rows.unknown] = element.rest @ effects + element.term.coding.mean @ effects  # type: ignore[union-attr]
    return term


def effects_files(
    layout: TraitsLayout, files: Files | None, chain: int, n_draws: int
) -> dict[str, EffectsFile]:
    """As in BGLR, they have the burn-in too."""
    found = {}
    for element in layout.elements if files else ():
        fields, spec = element.fields, element.spec
        shape = [n_draws, *[layout.traits] * fields.get("common", True), fields.get("p", 0)]
        wanted = {"beta": spec.get("saveEffects") and element.model != "RKHS"}
        wanted["d"] = spec.get("saveIndicators") and element.model == "SpikeSlab"
        for name in filter(wanted.get, wanted):
            single = name == "d" or saves_float32(spec)
            stem = f"{fields['Name']}_{name}"
            found[stem] = files.start_binary(chain, f"{stem}.bin", shape, single)  # type: ignore[union-attr]
    return found


def trace_files(layout: TraitsLayout) -> dict[str, str]:
    """Each trace's file. BGLR numbers a term's files by its place, whatever its name."""
    places = {f"{e.fields['Name']}_": str(k) for k, e in enumerate(layout.elements, 1)} | {"": "R"}
    names = {"R": "R.dat"} | ({"mu": "mu.dat"} if layout.intercept else {})
    for stem, settings in covariance_settings(layout).items():
        for name in ["W", "PSI"] if "M" in settings else ["Omega"] * bool(stem):
            names[stem + name] = f"{name}_{places[stem]}.dat"
    return names


def write_files(layout: TraitsLayout, files: Files, history: Traces) -> None:
    upper = np.triu_indices(layout.traits)  # by rows, which is the lower triangle by columns
    for name, file in trace_files(layout).items():
        for chain, draws in enumerate(history[name]):
            symmetric = name == "R" or name.endswith("_Omega")
            table = draws[:, *upper] if symmetric else draws.swapaxes(1, -1).reshape(len(draws), -1)
            files.write_table(chain, file, table)
    for element in layout.elements:
        packed = ["d", *["beta"] * bool(element.spec.get("compressEffects"))]
        for chain in range(len(history["R"])):
            for name in packed:
                files.compress(chain, f"{element.fields['Name']}_{name}.bin")
