"""A joint fit of several traits against gaston, which takes them as one long trait."""

from collections.abc import Mapping

import numpy as np
from sklearn.base import clone

from krmmpy.bridge.inputs import check_r_memory
from krmmpy.bridge.session import call
from krmmpy.checks.estimators import APPROXIMATE, ITERATED
from krmmpy.checks.result import CrossCheck, Quantity
from krmmpy.checks.timing import packages_of, run_in_r, run_native
from krmmpy.data.dosages import Dosages
from krmmpy.data.joining import join_records, trait_columns
from krmmpy.models.gblup import GBLUP
from krmmpy.models.joint import JointModel
from krmmpy.models.multivariate.traits import Traits
from krmmpy.models.rkhs import RKHS
from krmmpy.models.values import GeneticValues
from krmmpy.runtime.errors import InputError, without_notes

# The steepest slope of the log-likelihood that counts as level: 1% more of any effect adds 0.002.
_LEVEL = 0.2


def check_joint(
    model: JointModel, X: object, y: object, options: Mapping[str, object]
) -> CrossCheck:
    single = clone(GBLUP() if model.model is None else model.model)
    if not isinstance(single, GBLUP | RKHS):
        raise InputError(f"R has no joint fit like {type(single).__name__}'s. Check Multitrait.")
    native, seconds = run_native(lambda: clone(model).fit(X, y, **options))
    with without_notes():
        lines = native.lines_of(X)
        given = {name: value for name, value in options.items() if name != "lower_is_better"}
        training = native.training(lines, join_records(lines, trait_columns(y), **given))  # type: ignore[arg-type]
        kernels = single.kernels_of(training)[1]
        traits = Traits(training.records, kernels, model.covariance, single.solver)
    data, sd, count = traits.fit.model.data, np.sqrt(traits.scale), len(traits.names)
    matrices = np.array(traits.fit.model.matrices(traits.fit.optimum.parameters)) / np.outer(sd, sd)
    check_r_memory(8.0 * len(data.y) ** 2, f"{len(data.y):,} values", 12 + matrices.size)
    levels = [data.line] * traits.fit.model.n_line_terms + [f.level for f in data.factors]
    fit, r_seconds, calls = run_in_r(
        lambda: call(
            "mixed_traits",
            ["gaston"],
            kernels=list(kernels.values()),
            levels=[level + 1 for level in [*levels, traits.record]],
            matrices=list(matrices),
            y=data.y / sd[data.slot],
            fixed=data.design[:, : data.n_fixed].toarray(),
            trait=data.slot + 1,
            weights=data.weights,
            free=native.covariance_ == "unstructured",
        )
    )
    share, rows = ITERATED if native.solver_ == "exact" else APPROXIMATE, training.records.rows
    table = native.predictions(lines)
    values, errors = (
        table[name].to_numpy().reshape(-1, count)[rows] / sd for name in ("genetic_value", "se")
    )
    theirs = GeneticValues(
        (fit["genetic"] * sd).ravel(), (fit["se"] * sd).ravel(), 0 * errors.ravel()
    )
    if isinstance(training.lines, Dosages):  # R knows nothing of the calls that were filled in
        theirs = native.with_missing_calls(theirs, training.lines)
    quantities = [
        Quantity("genetic values / SD", values, fit["genetic"], share),
        Quantity(
            "standard errors / SD", errors, theirs.table()["se"].reshape(-1, count) / sd, share
        ),
    ]
    remarks = []
    if fit["estimated"].all():
        sizes = np.r_[traits.kernel_variances, np.ones(len(matrices) - len(kernels))][:, None, None]
        both = zip(sizes * matrices, sizes * fit["matrices"].reshape(matrices.shape), strict=True)
        for name, (own, other) in zip(traits.terms, both, strict=True):
            quantities.append(Quantity(f"{name} covariance / SDs", own, other, share))
    else:
        slopes = fit["slopes"].reshape(matrices.shape)
        slopes = slopes if native.covariance_ == "unstructured" else np.einsum("tkk->tk", slopes)
        quantities.append(Quantity("the likelihood's slopes", 0 * slopes, slopes, _LEVEL))
        remarks.append(
            "gaston can neither give covariances factors nor keep them at a boundary. So R solved "
            "the model at krmmpy's, and measured whether the likelihood is level there."
        )
    title, times = f"A joint fit against {packages_of(calls)}", {"krmmpy": seconds, "R": r_seconds}
    return CrossCheck(title, quantities, native, fit, times, remarks)
