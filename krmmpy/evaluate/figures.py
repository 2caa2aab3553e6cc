"""The two papers' figures, from a splits × models table, in the first two current colours."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from krmmpy.evaluate.metrics import LOSSES, METRICS
from krmmpy.runtime.errors import InputError

_FEW_SPLITS = 30


def boxes(axes: Axes, scores: pd.DataFrame, metric: str) -> None:
    """Jacquin et al. (2016): each model's scores over the splits."""
    columns = [column[np.isfinite(column)] for column in scores.to_numpy().T]
    few = len(scores) <= _FEW_SPLITS
    axes.boxplot(
        columns,
        widths=0.55,
        patch_artist=True,
        showmeans=True,
        showfliers=not few,
        boxprops={"facecolor": ("C0", 0.25), "edgecolor": "C0"},
        whiskerprops={"color": "C0"},
        capprops={"color": "C0"},
        medianprops={"color": "C0", "linewidth": 2},
        meanprops={"marker": "D", "markerfacecolor": "C1", "markeredgewidth": 0, "zorder": 5},
        flierprops={"markersize": 3, "markeredgecolor": "C0"},
    )
    for place, column in enumerate(columns if few else [], 1):
        offsets = np.linspace(-0.15, 0.15, len(column) + 2)[1:-1]
        axes.plot(place + offsets, column, "o", color="C0", markersize=3, alpha=0.7)
    axes.set_xticks(range(1, len(columns) + 1), list(scores), parse_math=False)
    axes.set_ylabel(METRICS[metric])


def pair(axes: Axes, scores: pd.DataFrame) -> None:
    """Van Bergen et al. (2020): the first column against the second, with the line x = y."""
    values = scores.to_numpy()
    values = values[np.isfinite(values).all(axis=1)]
    if len(values):
        ends = values.min(), values.max()
        axes.plot(ends, ends, color="C1", linewidth=1.2)
    axes.plot(values[:, 1], values[:, 0], "o", color="C0", markersize=4.5, alpha=0.65, mew=0)
    axes.set_xlabel(scores.columns[1], parse_math=False)
    axes.set_ylabel(scores.columns[0], parse_math=False)


def figure(kind: str, tables: dict[str, pd.DataFrame], metric: str) -> Figure:
    from matplotlib import pyplot

    n_models = next(iter(tables.values())).shape[1]
    if kind == "pairs" and n_models < 2:
        raise InputError("Paired plots need at least two models.")
    columns, width = (1, 2 + 0.9 * n_models) if kind == "box" else (n_models - 1, 3.2)
    page = pyplot.figure(figsize=(columns * width, 3.2 * len(tables)), layout="constrained")
    grid = page.subplots(len(tables), columns, squeeze=False)
    for row, (trait, scores) in zip(grid, tables.items(), strict=True):
        row[0].set_title(trait, loc="left", parse_math=False)
        if kind == "box":
            boxes(row[0], scores, metric)
            continue
        best, *others = scores.mean().sort_values(ascending=metric in LOSSES).index
        for axes, other in zip(row, others, strict=True):
            pair(axes, scores[[best, other]])
    return page
