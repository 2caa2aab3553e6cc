"""The report of `krmmpy compare`."""

from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.rcsetup import cycler

from krmmpy.evaluate import figures
from krmmpy.evaluate.metrics import METRICS
from krmmpy.evaluate.paired import ALPHA
from krmmpy.evaluate.results import Comparison
from krmmpy.report.page import render
from krmmpy.report.plots import GREEN, ORANGE, plot
from krmmpy.report.text import printable
from krmmpy.workflow.study import Study

MOST_ENVIRONMENTS = 30


def compare_report(
    study: Study, result: Comparison, top: float, notes: list[str], command: str
) -> bytes:
    summary, differences, verdicts = result.summary(), result.differences(), result.verdict()
    with rc_context({"axes.prop_cycle": cycler(color=[GREEN, ORANGE])}):
        traits = [
            _section(result, name, summary.loc[name], differences[differences["trait"] == name])
            | {"name": name, "verdict": verdicts[name]}
            for name in result.traits
        ]
    return render(
        "compare.html",
        command=command,
        study=study,
        traits=traits,
        scheme=str(result.scheme),
        models={name: model.get_params() for name, model in result.models.items()},
        labels=METRICS | {"snr": "SNR", "rmse": "RMSE", "top_overlap": f"Top {100 * top:g}%"},
        alpha=ALPHA,
        notes=list(dict.fromkeys(study.notes + notes)),
    )


def _section(
    result: Comparison, trait: str, summary: pd.DataFrame, differences: pd.DataFrame
) -> dict[str, Any]:
    scores, (best, *others) = result.by_split(trait), summary.index
    sizes = result.scores.loc[result.scores["trait"] == trait, ["n_train", "n_test"]].mean()
    return {
        "n_splits": len(scores),
        "sizes": sizes.round().astype(int),
        "metrics": [name for name in result.metrics[1:] if summary[name].notna().any()],
        "rows": summary.reset_index().to_dict("records"),
        "differences": differences.to_dict("records"),
        "environments": _environments(result.by_environment, trait, summary.index),
        "boxes": _boxes(scores[summary.index].rename(columns=printable)),
        "pairs": [
            {
                "other": other,
                "wins": int((scores[best] > scores[other]).sum()),
                "plot": _pair(scores[[best, other]].rename(columns=printable)),
            }
            for other in others
        ],
    }


def _environments(scores: pd.DataFrame | None, trait: str, models: pd.Index) -> dict[str, Any]:
    """Each model's mean predictive ability in each environment."""
    if scores is None:
        return {}
    means = scores[scores["trait"] == trait].groupby(["environment", "model"])["ability"].mean()
    return {name: list(row) for name, row in means.unstack()[models][:MOST_ENVIRONMENTS].iterrows()}


@plot(9.8, 3.0)
def _boxes(axes: Axes, scores: pd.DataFrame) -> None:
    figures.boxes(axes, scores, "ability")
    axes.tick_params(
        "x", labelsize=min(9, 130 / scores.columns.str.len().max() * 9 / scores.shape[1])
    )


@plot(3.2, 3.0)
def _pair(axes: Axes, scores: pd.DataFrame) -> None:
    figures.pair(axes, scores)
