"""What a cross-check compared, and its verdicts."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

AGREES, DIFFERS, R_IS_WRONG = "agrees", "DIFFERS", "R is wrong"
UNJUDGED = "not judged"


@dataclass
class Quantity:
    """A number or a vector from both sides.

    A vector's difference is its largest, or with `on_average` its root mean square.
    """

    name: str
    native: Any
    r: Any
    tolerance: float
    on_average: bool = False
    excuse: str = ""  # the known fault of R's that accounts for a difference
    judged: bool = True  # False if it differs, and R's whole fit is known to be off

    def row(self) -> dict[str, Any]:
        native, r = np.ravel(self.native), np.ravel(self.r)
        gaps, name = np.abs(native - r), self.name
        worst = gaps.argmax()  # a NaN, if there is one
        values, difference = (native[worst], r[worst]), gaps[worst]
        if len(gaps) > 1 and self.on_average:
            name, values = f"{name} (SD of {len(gaps):,})", (native.std(), r.std())
            difference = np.sqrt(np.mean(gaps**2))
        elif len(gaps) > 1:
            name = f"{name} (worst of {len(gaps):,})"
        verdict = AGREES if difference <= self.tolerance else R_IS_WRONG if self.excuse else DIFFERS
        verdict = verdict if self.judged and np.isfinite(self.tolerance) else UNJUDGED
        numbers = map(float, (*values, difference, self.tolerance))
        columns = dict(zip(("krmmpy", "R", "difference", "tolerance"), numbers, strict=True))
        return {"quantity": name, **columns, "verdict": verdict}

    @property
    def verdict(self) -> str:
        return self.row()["verdict"]


def discredit(quantities: list[Quantity], fault: str) -> list[str]:
    """The remark on a fault that biases all of R's fit, if there is one.

    Such a fault would excuse any difference, so a quantity that differs is left unjudged.
    """
    for quantity in quantities if fault else ():
        quantity.judged = quantity.verdict != DIFFERS
    return [f"R's fit is no standard: {fault}"] if fault else []


@dataclass(repr=False)
class CrossCheck:
    """The result of `cross_check`. Print it for the table.

    Attributes
    ----------
    passed : bool
        Whether every quantity agrees, or differs only through a known fault of R's. It is
        False too if R's fit is so far off that it cannot judge.
    table : pandas.DataFrame
        Each quantity's two values, their difference, its tolerance and the verdict.
    native, r
        The two fits.
    seconds : dict
        The running times of "krmmpy" and of "R", where they were run here.
    """

    title: str
    quantities: list[Quantity]  # the first is plotted
    native: Any
    r: Any
    seconds: dict[str, float] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame([quantity.row() for quantity in self.quantities]).set_index("quantity")

    @property
    def passed(self) -> bool:
        verdicts = {quantity.verdict for quantity in self.quantities}
        return bool(verdicts) and not verdicts & {DIFFERS, UNJUDGED}

    @property
    def explanations(self) -> list[str]:
        """Why R is wrong where it is, and the remarks."""
        faults = dict.fromkeys(q.excuse for q in self.quantities if q.verdict == R_IS_WRONG)
        return [f"R is wrong: {fault}" for fault in faults] + self.remarks

    @property
    def verdict(self) -> str:
        verdicts = [quantity.verdict for quantity in self.quantities]
        if DIFFERS in verdicts:
            return f"FAILED: {verdicts.count(DIFFERS)} of {len(verdicts)} quantities differ."
        if not verdicts or not np.isfinite([q.tolerance for q in self.quantities]).all():
            return "Not judged: there is too little to compare."
        if UNJUDGED in verdicts:
            return "Not judged: R's fit is known to be wrong, so it cannot check krmmpy's."
        if R_IS_WRONG in verdicts:
            return "Passed: krmmpy agrees with R, except where R is known to be wrong."
        return "Passed: krmmpy agrees with R."

    @property
    def timing(self) -> str:
        return ", ".join(f"{side} {seconds:.3g} s" for side, seconds in self.seconds.items())

    def __str__(self) -> str:
        digits = {"krmmpy": 7, "R": 7, "difference": 2, "tolerance": 2}
        formats = {name: f"{{:.{count}g}}".format for name, count in digits.items()}
        table = self.table.rename_axis(None).to_string(formatters=formats, col_space=11)
        timing = [f"Running time: {self.timing}"] * bool(self.seconds)
        return "\n".join([self.title, table, *timing, *self.explanations, self.verdict])

    __repr__ = __str__

    def plot(self, axes: Any = None) -> Any:
        """Draw each line's prediction by krmmpy against R's, and return the axes."""
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.subplots(figsize=(4.8, 4.4), layout="constrained")[1]
        shown = self.quantities[0]
        r, native = np.ravel(shown.r), np.ravel(shown.native)
        ends = [min(r.min(), native.min()), max(r.max(), native.max())]
        axes.plot(ends, ends, "--", color="#d9822b", linewidth=1.2)
        axes.plot(r, native, "o", color="#2c6e49", ms=4, alpha=0.65, mew=0, rasterized=len(r) > 600)
        axes.set(xlabel=f"R: {shown.name}", ylabel=f"krmmpy: {shown.name}")
        return axes
