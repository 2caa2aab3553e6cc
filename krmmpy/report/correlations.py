"""The map of genetic correlations, among environments or traits."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from scipy.cluster import hierarchy

from krmmpy.models.multivariate.reporting import correlation_table
from krmmpy.report.plots import GREEN, ORANGE, plot
from krmmpy.report.text import printable

MOST_PAIRS = 15
_MOST_NAMED, _MOST_WRITTEN = 120, 12
_COLOURS = LinearSegmentedColormap.from_list("correlation", [ORANGE, "white", GREEN])


def clustered(correlations: pd.DataFrame) -> pd.DataFrame:
    """In the order of an average-linkage tree of the distances 1 − r."""
    if len(correlations) < 3:
        return correlations
    distances = 1 - correlations.to_numpy()[np.triu_indices(len(correlations), 1)]
    tree = hierarchy.linkage(distances.round(9), "average", optimal_ordering=True)
    order = hierarchy.leaves_list(tree) if np.ptp(distances) > 1e-6 else slice(None)
    return correlations.iloc[order, order]


def joint_section(results: dict[str, Any]) -> dict[str, Any]:
    pairs = correlation_table(results)
    assert pairs is not None
    pairs = pairs[pairs["first"] != pairs["second"]]
    pairs = pairs.sort_values("genetic_correlation", key=np.abs, ascending=False, kind="stable")
    return {
        "map": correlation_map(clustered(results["genetic_correlations"])),
        "covariance": results["covariance"],
        "pairs": pairs[:MOST_PAIRS].to_dict("records"),
    }


def numbered_ticks(count: int, most: int) -> tuple[range, list[str]]:
    places = range(0, count, -(-count // most))
    return places, [str(place + 1) for place in places]


def correlation_map(correlations: pd.DataFrame) -> str:
    """It grows with the rows, so that each of 100 keeps a legible name."""
    height = float(np.clip(1 + 0.11 * len(correlations), 4.2, 12))
    return plot(9.8, height)(_draw)(correlations)


def _draw(axes: Axes, correlations: pd.DataFrame) -> None:
    count, values = len(correlations), correlations.to_numpy()
    box = axes.get_position()
    names = [f"{printable(name)[-28:]}  {k}" for k, name in enumerate(correlations, 1)]
    left = min(0.02 + 0.009 * max(map(len, names)), 0.25)  # room for the names
    axes.set_position((left, box.y0, 0.91 - left, box.height))
    image = axes.imshow(values, _COLOURS, vmin=-1, vmax=1, aspect="auto", interpolation="none")
    axes.figure.colorbar(image, axes.figure.add_axes((0.93, box.y0, 0.015, box.height)))
    axes.set_xticks(*numbered_ticks(count, 25))
    axes.set_yticks(*numbered_ticks(count, 50))
    if count <= _MOST_NAMED:
        axes.set_yticks(range(count), names, fontsize=9 if count <= 20 else 6.5)
    for (row, column), value in np.ndenumerate(values) if count <= _MOST_WRITTEN else ():
        colour = "white" if value > 0.7 else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
