"""Plots as SVG data addresses, whose size does not grow with the data."""

import base64
import io
import re
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from krmmpy.report.text import printable

Arguments = ParamSpec("Arguments")

GREEN, PALE, ORANGE, GREY = "#2c6e49", "#8fb8a0", "#d9822b", "#66706a"
MOST_POINTS = 4000
MOST_CHROMOSOMES = 40
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # users' text stays text
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.image_inline": True,
    "savefig.bbox": None,
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "legend.frameon": False,
}


def plot(
    width: float, height: float
) -> Callable[[Callable[Concatenate[Axes, Arguments], None]], Callable[Arguments, str]]:
    """Turn a function that draws on axes into one that returns an <img>'s source. In inches."""

    def decorate(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, str]:
        @wraps(draw)
        def image(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
            file = io.BytesIO()
            with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph")  # the browser sets the text
                figure = Figure((width, height))
                # Fixed margins save the second drawing that a layout engine needs.
                box = (0.75 / width, 0.5 / height, 1 - 0.9 / width, 1 - 0.75 / height)
                axes = figure.add_axes(box)
                axes.locator_params(nbins=5)
                draw(axes, *args, **kwargs)
                figure.savefig(file, format="svg", dpi=160, metadata={"Date": None})
            return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()

        return image

    return decorate


def points(axes: Axes, x: Any, y: Any, colour: str, **style: Any) -> None:
    """A scatter of at most MOST_POINTS of the points."""
    shown = np.random.default_rng(0).permutation(len(x))[:MOST_POINTS]
    many = len(shown) > 600
    style = {"ms": 2.5 if many else 4.5, "alpha": 0.65, "mew": 0, "rasterized": many} | style
    axes.plot(np.asarray(x)[shown], np.asarray(y)[shown], "o", color=colour, **style)


@plot(4.8, 3.4)
def structure(axes: Axes, scores: np.ndarray, shares: np.ndarray, phenotyped: np.ndarray) -> None:
    for lines, colour, label in (
        (phenotyped, GREEN, "phenotyped"),
        (~phenotyped, ORANGE, "untested"),
    ):
        if lines.any():
            points(axes, scores[lines, 0], scores[lines, 1], colour, label=label)
    axes.set(xlabel=f"Component 1 ({shares[0]:.1%})", ylabel=f"Component 2 ({shares[1]:.1%})")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2, handletextpad=0)


@plot(4.8, 3.2)
def distribution(axes: Axes, observed: pd.Series, predicted: pd.Series) -> None:
    bins = np.histogram_bin_edges(np.concatenate([observed, predicted]), 28)
    seen, fitted = (100 * np.histogram(v, bins)[0] / len(v) for v in (observed, predicted))
    axes.stairs(seen, bins, label="observed", color=PALE, fill=True)
    axes.stairs(fitted, bins, label="predicted", color=GREEN, linewidth=1.6)
    axes.set(xlabel="Value of the trait", ylabel="% of lines")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2)


@plot(4.8, 3.2)
def validation(axes: Axes, lines: pd.DataFrame) -> None:
    points(axes, lines["predicted"], lines["observed"], GREEN)
    ends = [lines["predicted"].min(), lines["predicted"].max()]
    axes.plot(ends, ends, "--", color=ORANGE, linewidth=1.2)
    axes.set(xlabel="Predicted without the line's own records", ylabel="Observed")


@plot(9.8, 2.6)
def genome(axes: Axes, values: np.ndarray, marker_map: pd.DataFrame, label: str) -> None:
    """One spike for each stretch of the genome: the largest of its markers' values."""
    x, chromosome, names = genome_positions(marker_map)
    stretch = (x / max(x.max(), 1) * MOST_POINTS / 4).astype(int)
    peaks = pd.Series(np.nan_to_num(values)).groupby(stretch).idxmax().to_numpy()
    for parity, colour in enumerate((GREEN, PALE)):
        shown = peaks[chromosome[peaks] % 2 == parity]
        spikes = np.column_stack([0 * values[shown], values[shown], np.full(len(shown), np.nan)])
        axes.plot(np.repeat(x[shown], 3), spikes.ravel(), color=colour, linewidth=0.9)
    _label_genome(axes, x, chromosome, names, label)


@plot(9.8, 2.6)
def manhattan(axes: Axes, scores: np.ndarray, marker_map: pd.DataFrame) -> None:
    """−log10 p, with Bonferroni's 5% threshold. Points that would coincide are drawn once."""
    (x, chromosome, names), tested = genome_positions(marker_map), ~np.isnan(scores)
    threshold = -np.log10(0.05 / tested.sum())
    top = max(np.nanmax(scores), threshold)
    pixels = pd.DataFrame({"x": 600 * x // max(x.max(), 1), "y": 100 * scores // top})
    for parity, colour in enumerate((GREEN, PALE)):
        shown = tested & ~pixels.duplicated().to_numpy() & (chromosome % 2 == parity)
        axes.plot(x[shown], scores[shown], "o", color=colour, ms=2.5, mew=0, rasterized=True)
    axes.axhline(threshold, color=ORANGE, linestyle="--", linewidth=1.2)
    _label_genome(axes, x, chromosome, names, "−log10 p")


def _label_genome(
    axes: Axes, x: np.ndarray, chromosome: np.ndarray, names: list[str], label: str
) -> None:
    axes.set(ylabel=label, xlabel="Chromosome" if names else "Markers, in the file's order")
    axes.set_ylim(bottom=0)
    axes.margins(x=0.005)
    if names:
        extent = pd.Series(x).groupby(chromosome).agg(["min", "max"])
        wide = (extent["max"] - extent["min"]).nlargest(MOST_CHROMOSOMES)
        wide = wide.index[wide >= x.max() / 150]
        labels = [printable(names[number])[:10] or "?" for number in wide]
        axes.set_xticks(extent.mean(axis=1)[wide], labels, fontsize=9 if len(wide) < 16 else 7)


def genome_positions(marker_map: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each marker's place with the chromosomes end to end, its chromosome's number, and names."""
    if not (placed := marker_map["chrom"] != "").any():
        return np.arange(len(placed), dtype=float), np.zeros(len(placed), int), []
    names = sorted(marker_map["chrom"].unique(), key=_natural_order)
    chromosome = pd.Index(names).get_indexer(marker_map["chrom"])
    positions = marker_map["pos" if marker_map["pos"].nunique() > 1 else "cM"].where(placed, 0)
    groups = pd.Series(positions.to_numpy(float)).groupby(chromosome)
    offset = groups.obj - groups.transform("min")
    if not np.isfinite(offset).all() or offset.max() == 0:
        offset = groups.cumcount()
    lengths = offset.groupby(chromosome).max().to_numpy(float)
    lengths = lengths + lengths.sum() / (20 * len(names))
    return offset.to_numpy(float) + (lengths.cumsum() - lengths)[chromosome], chromosome, names


def _natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
