"""One fold's LASSO path: surveyed roughly, then solved on the markers that matter."""

from dataclasses import replace
from math import ceil

import numpy as np

from krmmpy.data.records import Records
from krmmpy.kernels.coding import Coding, Design
from krmmpy.runtime.compiled import spans
from krmmpy.solvers.lasso_path import fit_path

STEPS, THRESHOLD = 100, 1e-7  # R's defaults
STRIDE, _SURVEY_THRESHOLD = 6, 1e-5
_NEARLY = 0.9  # a marker whose gradient reaches this share of the penalty may enter
# The survey keeps only one of two markers whose r² is above this.
_ALIKE = 0.9


class Fold:
    """Each run leaves the `path` on the `kept` records, and all records' `residuals` along it.

    `design` has one row for each record.
    """

    def __init__(self, design: Design, records: Records, kept: np.ndarray) -> None:
        self.design, self.records, self.kept = design, records, kept
        self.covariates = records.fixed[:, 1:]
        self.weights = kept * records.weights / records.weights[kept].sum()
        self.p = design.shape[1]
        self.deviations = np.ones(self.p)  # of the markers; see `set_deviations`
        wide = kept.sum() < self.p + self.covariates.shape[1]
        self.ratio = (0.01 if wide else 1e-4) ** (1 / (STEPS - 1))

    def run_whole(self) -> None:
        self._run(np.arange(self.p), STEPS, self.ratio, THRESHOLD)

    def survey(self, markers: np.ndarray, steps: int) -> None:
        """Every few of the first `steps`, loosely converged, on these markers."""
        self._run(markers, _strides(steps), self.ratio**STRIDE, _SURVEY_THRESHOLD)
        self.rough, self.start = (self.residuals, self.path.penalties), self.path.penalties[0]
        if self.start:  # the first marker to enter may not be among these
            self.start *= self._gradients(self.residuals[:, :1], self.path.penalties[:1]).max()

    def refine(self, lowest: float, depth: int) -> None:
        """The exact path down to the penalty `lowest`, which is step `depth` of the whole fit.

        A fold with fewer records than columns takes smaller steps, and so needs more of them.
        """
        residuals, penalties = self.rough
        if not penalties.all():  # nothing varies, and the survey has said all there is
            return
        needed = 1 + np.log(lowest / self.start) / np.log(self.ratio) if lowest else depth
        steps = int(np.clip(ceil(needed - 1e-9), 3, STEPS))
        seen = slice(_strides(steps))
        chosen = self._gradients(residuals[:, seen], penalties[seen]) > _NEARLY
        while True:
            self._run(np.flatnonzero(chosen), steps, self.ratio, THRESHOLD)
            if not self.path.penalties.all():
                return
            gradients = self._gradients(self.residuals, self.path.penalties)
            if not (gradients[~chosen] > 1).any():
                return
            chosen |= gradients > _NEARLY

    def _run(self, markers: np.ndarray, steps: int, ratio: float, threshold: float) -> None:
        y, kept, n_free = self.records.y, self.kept, self.covariates.shape[1]
        path = fit_path(
            self._matrix(markers),
            y[kept],
            self.weights[kept],
            n_free,
            steps=steps,
            ratio=ratio,
            threshold=threshold,
        )
        columns = np.append(markers, self.p + np.arange(n_free))[path.columns]
        self.path, free = replace(path, columns=columns), columns >= self.p
        fitted = self.covariates[:, columns[free] - self.p] @ path.coefficients[free]
        if not free.all():
            fitted += self._markers(columns[~free]).block().T @ path.coefficients[~free]
        self.residuals = y[:, None] - path.intercepts - fitted

    def _markers(self, markers: np.ndarray) -> Design:
        coding = Coding(self.design.coding.mean[markers], np.ones(len(markers)))
        return Design(self.design.dosages.take_markers(markers), coding)

    def _matrix(self, markers: np.ndarray) -> np.ndarray:
        """Kept records × these markers, then covariates."""
        source = self.design if len(markers) == self.p else self._markers(markers)
        dosages = source.dosages.take_lines(self.kept)
        # Imputed calls alone must not make a marker vary: standardising would magnify them.
        design = Design(dosages, source.coding.scaled(dosages.summary.variance > 0))
        X = np.empty((len(markers) + self.covariates.shape[1], dosages.shape[0]))
        X[len(markers) :] = self.covariates[self.kept].T
        for span in dosages.marker_spans():
            X[span] = design.block(span)
        return X.T

    def _gradients(self, residuals: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """Each marker's largest gradient over the penalty. Past 1, it belongs in the model."""
        scaled = (self.weights[:, None] * residuals / penalties).astype(np.float32)
        return np.abs(self.design.project(scaled)).max(axis=1) / self.deviations


def set_deviations(folds: list[Fold]) -> None:
    """Give each fold its markers' standard deviations, from one pass over them."""
    design, weights = folds[0].design, np.column_stack([fold.weights for fold in folds])
    for span in design.dosages.marker_spans():
        block = design.block(span)
        means = block @ weights
        variances = np.square(block, out=block) @ weights - means**2
        for fold, variance in zip(folds, variances.T, strict=True):
            fold.deviations[span] = np.sqrt(np.where(variance > 1e-14, variance, np.inf))


def distinct_markers(design: Design) -> np.ndarray:
    """Those that no earlier marker nearby nearly repeats. They are enough for a survey."""
    kept = design.coding.used.copy()
    for span in spans(len(kept), 128):
        block, own = design.block(span, np.float32), kept[span]
        products = block @ block.T
        squares = products.diagonal()
        alike = np.triu(products**2 > _ALIKE * np.outer(squares, squares), 1)
        for j in np.flatnonzero(alike.any(axis=1)):
            if own[j]:
                own &= ~alike[j]
    return np.flatnonzero(kept)


def _strides(steps: int) -> int:
    """How many steps of the survey span this many of the path."""
    return ceil((steps - 1) / STRIDE) + 1
