"""KRMM's cross-validation of the rate of decay."""

from typing import Any

import numpy as np

from krmmpy.mirror.krmm_problem import Problem, kernel_of
from krmmpy.runtime import progress
from krmmpy.runtime.errors import InputError


def cross_validated_losses(
    problem: Problem, options: list[dict[str, Any]], n_folds: int, loss: str
) -> np.ndarray:
    """Each option's mean loss over consecutive folds of lines, the larger folds first."""
    groups = problem.line if problem.mixing is None else np.arange(len(problem.y))
    if n_folds > len(lines := np.unique(groups)):
        raise InputError(f"nb_folds is {n_folds}, but there are only {len(lines)} lines.")
    held_out = [np.isin(groups, fold) for fold in np.array_split(lines, n_folds)]
    folds = [(problem.take(~records), problem.take(records)) for records in held_out]
    losses: dict[str, float] = {}
    with progress.task("Tuning", len(options)) as advance:
        for option in options:
            if str(option) not in losses:  # a kernel without a rate is the same all along the grid
                kernel = kernel_of(option)(problem.pairs)
                losses[str(option)] = float(np.mean([_loss(kernel, *fold, loss) for fold in folds]))
            advance(1)
    return np.array([losses[str(option)] for option in options])


def _loss(kernel: np.ndarray, training: Problem, test: Problem, loss: str) -> float:
    _, beta, alpha = training.solve(kernel)
    values = kernel @ alpha
    predicted = test.fixed @ beta + (
        values[test.line] if test.mixing is None else test.mixing @ values
    )
    if loss == "mse":
        return float(np.mean((test.y - predicted) ** 2))
    if len(test.y) < 3:
        raise InputError('loss="cor" needs at least 3 records in every fold. Lower nb_folds.')
    varies = np.ptp(predicted) > 0 and np.ptp(test.y) > 0
    return (1 - np.corrcoef(test.y, predicted)[0, 1]) / 2 if varies else 0.5
