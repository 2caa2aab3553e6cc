"""What a comparison found."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from krmmpy.evaluate.metrics import LOSSES, METRICS
from krmmpy.evaluate.paired import ALPHA, paired_tests, standard_error
from krmmpy.evaluate.splitting import Scheme
from krmmpy.runtime.errors import InputError, one_of


@dataclass(eq=False, repr=False)
class Comparison:
    """The result of `compare`. Print it for the summary and the verdict.

    Attributes
    ----------
    models : dict
        The unfitted estimators, by name.
    scheme : Scheme
    scores : pandas.DataFrame
        One row for each trait, model and split, with its numbers of records and each metric.
    by_environment : pandas.DataFrame or None
        The same within each environment, where `n_test` counts lines.
    predictions : pandas.DataFrame
        One row for each trait, model, split and test record.
    """

    models: dict[str, Any]
    scheme: Scheme
    scores: pd.DataFrame
    by_environment: pd.DataFrame | None
    predictions: pd.DataFrame

    @property
    def traits(self) -> list[str]:
        return list(self.scores["trait"].unique())

    @property
    def metrics(self) -> list[str]:
        return [name for name in METRICS if name in self.scores]

    def by_split(self, trait: str, metric: str = "ability") -> pd.DataFrame:
        """Splits × models."""
        rows, metric = self._rows(trait), one_of("metric", metric, self.metrics)
        values = rows[metric].to_numpy().reshape(-1, len(self.models))
        return pd.DataFrame(values, rows["split"][:: len(self.models)], list(self.models))

    def summary(self, metric: str = "ability") -> pd.DataFrame:
        """Each metric's mean over the splits, for each trait and model, best first by `metric`.

        `sd` is the spread of `metric` among splits, and `se` the error of its mean, allowing for
        their overlap. `worse_than_best` is the paired test against the first row.
        """
        tables, metric = {}, self._ranking(metric)
        for trait in self.traits:
            table = self._rows(trait).groupby("model", sort=False)[self.metrics].mean()
            values, place = self.by_split(trait, metric), self.metrics.index(metric) + 1
            table.insert(place, "se", values.apply(standard_error, overlap=self._overlap(trait)))
            table.insert(place + 1, "sd", values.std())
            table = table.sort_values(metric, ascending=metric in LOSSES, kind="stable")
            tests = self._tests(trait, metric)
            pairs = tests.loc[tests["p_adjusted"] < ALPHA, ["model", "other"]]
            beaten = pairs["other"][pairs["model"] == table.index[0]]
            tables[trait] = table.assign(worse_than_best=table.index.isin(beaten))
        return pd.concat(tables, names=["trait", "model"])

    def differences(
        self,
        metric: str = "ability",
        *,
        reference: str | None = None,
        alternative: str = "two-sided",
        corrected: bool = True,
    ) -> pd.DataFrame:
        """Paired t-tests of `model` − `other`, with Benjamini–Hochberg within each trait.

        Every pair is tested, or `reference` against each other model. `corrected=False` treats
        the splits as independent, which finds differences that another data set would not show.
        """
        options = {"reference": reference, "alternative": alternative}
        tables = {trait: self._tests(trait, metric, corrected, **options) for trait in self.traits}
        return pd.concat(tables, names=["trait"]).reset_index("trait").reset_index(drop=True)

    def verdict(self, metric: str = "ability") -> dict[str, str]:
        """For each trait, in words: the best model, and those that cannot be told from it."""
        summary, metric = self.summary(metric), self._ranking(metric)
        return {
            trait: _verdict(summary.loc[trait], metric, self.by_split(trait, metric).count().max())
            for trait in self.traits
        }

    def plot(self, kind: str = "box", *, metric: str = "ability", trait: str | None = None) -> Any:
        """A matplotlib figure with a row for each trait, or for the one that is named.

        "box" shows each model's scores. "pairs" sets the best model against each other one, with
        a point for each split.
        """
        from krmmpy.evaluate.figures import figure

        kind = one_of("kind", kind, ("box", "pairs"))
        metric = one_of("metric", metric, self.metrics)
        tables = {t: self.by_split(t, metric) for t in (self.traits if trait is None else [trait])}
        return figure(kind, tables, metric)

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.3f}".format)
        verdicts = (f"{trait}: {text}" for trait, text in self.verdict().items())
        return "\n".join([f"Comparison by {self.scheme}", table, *verdicts])

    def _rows(self, trait: str) -> pd.DataFrame:
        trait = trait if trait in self.traits else one_of("trait", trait, self.traits)
        return self.scores[self.scores["trait"] == trait]

    def _overlap(self, trait: str) -> float:
        rows = self._rows(trait)
        return rows["n_test"].sum() / rows["n_train"].sum()

    def _ranking(self, metric: str) -> str:
        metric = one_of("metric", metric, self.metrics)
        if metric == "slope":
            raise InputError("The slope should be near 1, so it does not rank models.")
        return metric

    def _tests(self, trait: str, metric: str, corrected: bool = True, **more: Any) -> pd.DataFrame:
        """With the better model of each pair first."""
        values = self.by_split(trait, metric)
        order = values.mean().sort_values(ascending=metric.lower() in LOSSES, kind="stable").index
        return paired_tests(values[order], overlap=corrected * self._overlap(trait), **more)


def _verdict(table: pd.DataFrame, metric: str, n_splits: int) -> str:
    best, rest, label = table.index[0], table[1:], METRICS[metric]
    label, value = label if metric in ("auc", "brier") else label.lower(), table[metric].iloc[0]
    if not n_splits:
        return f"No split gives a value of the {label}."
    if rest.empty:
        return f"The {label} of {best} is {value:.3g}."
    text = f"{best} has the best {label}, {value:.3g}."
    if n_splits < 2:
        return f"{text} One split cannot tell models apart."
    if len(tied := rest.index[~rest["worse_than_best"]]):
        text += f" These data cannot tell it from {_listed(tied, 'or')}."
    if len(worse := rest.index[rest["worse_than_best"]]):
        text += f" It is clearly better than {_listed(worse, 'and')}."
    return text


def _listed(names: pd.Index, joint: str) -> str:
    return f"{', '.join(names[:-1])} {joint} {names[-1]}" if len(names) > 1 else names[0]
