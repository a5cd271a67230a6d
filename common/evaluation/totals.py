"""Round three: the sums behind every metric, with each patient placed in the pooled distributions."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from wardround.common.evaluation.outline import Outline
from wardround.common.evaluation.ratios import SUMS, ratio_sums
from wardround.common.evaluation.scored import Scored, Scoring
from wardround.common.floor import Groups, merge_thin_bins
from wardround.common.models.losses import as_target, logit, sigmoid
from wardround.common.moves import Cells, Shape, SumStep
from wardround.common.records import Flags, Floats, Record, Shared
from wardround.common.variables import Task

Terms = dict[str, tuple[Floats, Floats]]  # For each row, what it adds to a ratio's top and bottom.


class Pooled(Record):
    """The scores of all test patients for one output."""

    controls: Outline
    cases: Outline

    @property
    def sides(self) -> tuple[Groups, Groups]:
        return self.controls.distribution, self.cases.distribution


class Reference(Record):
    """What the first two rounds found out about one run."""

    outputs: dict[int, Pooled] = {}  # Those with enough cases and controls.
    calibration: tuple[float, float, float] = (0, 1, 0)  # About: intercept and slope; intercept at slope 1.
    mean: float = 0
    bias: float = 0


class MetricSums(SumStep):
    """Sums of errors, placements and their squares over all test patients, by subgroup and by risk band."""

    sees: ClassVar = Scoring
    task: Task
    outputs: int
    centre: float
    unit: float
    references: list[Shared[Reference]]  # By run.
    contrasts: Floats  # (contrasts, runs): single runs, arms' means and differences between arms.
    subgroups: list[Reference | None]  # For the first run. None for a subgroup that is too small.
    bands: Floats  # (runs, edges)

    @cached_property
    def names(self) -> list[str]:
        """Of the terms, in the order of the sums."""
        nobody = np.empty(0)
        return list(self._terms(self.references[0], nobody, np.empty((0, self.outputs)), nobody))

    def shapes(self, view: Scoring) -> list[Shape]:
        runs, size = len(self.references), len(self.names) * SUMS
        return [
            (1, 1, len(self.contrasts) * size),
            (1, 1, runs * self.outputs),
            (len(self.subgroups), 1, size),
            (runs, self.bands.shape[1] + 1, 4),
        ]

    def answer(self, rows: Scored) -> list[Cells]:
        runs = range(len(self.references))
        terms = np.array([self._stacked(self.references[run], rows, run, slice(None)) for run in runs])
        tops, bottom = np.einsum("cr,rtn->ctn", self.contrasts, terms[:, :, 0]), terms[0, :, 1]
        wins = np.zeros((len(runs), self.outputs))
        for run in runs:
            for output, pooled in self.references[run].outputs.items():
                wins[run, output] = _wins(rows, run, output, pooled)
        subgroups = np.zeros((len(self.subgroups), 1, len(self.names) * SUMS))
        for i, (reference, members) in enumerate(zip(self.subgroups, rows.subgroups, strict=True)):
            if reference:
                own = self._stacked(reference, rows, 0, members)
                subgroups[i] = ratio_sums(own[:, 0], own[:, 1], rows.patient[members]).ravel()
        return [
            Cells.single([ratio_sums(top, bottom, rows.patient) for top in tops], rows.counted.sum()),
            Cells.single(wins, rows.counted.sum()),
            rows.by_subgroup(subgroups),
            self._by_band(rows),
        ]

    def _stacked(self, reference: Reference, rows: Scored, run: int, chosen: Flags | slice) -> Floats:
        """(terms, 2, rows)."""
        y = rows.y[chosen]
        terms = self._terms(reference, y, rows.predictions[run, chosen], rows.thresholds[run, chosen])
        return np.array([terms.get(name, np.zeros((2, len(y)))) for name in self.names], dtype=float)

    def _terms(self, reference: Reference, y: Floats, predicted: Floats, threshold: Floats) -> Terms:
        ones = np.ones(len(y))
        if self.task == "regression":
            errors, scatter = (predicted[:, 0] - y) / self.unit, ((y - reference.mean) / self.unit) ** 2
            return {
                "mse": (errors**2, ones),
                "bias": (errors, ones),
                "r2": (scatter - errors**2, scatter),
                "explained_variance": (scatter - (errors - reference.bias / self.unit) ** 2, scatter),
            }
        target = as_target(self.task, y, self.outputs)
        if self.task == "binary":
            called = predicted >= threshold[:, None]
            likelihood = np.where(y == 1, predicted[:, 0], 1 - predicted[:, 0])
        else:
            called = predicted.argmax(axis=1)[:, None] == np.arange(self.outputs)
            likelihood = (predicted * target).sum(axis=1)
        terms = {
            "accuracy": (1.0 * (called == target).all(axis=1), ones),
            "brier": (((predicted - target) ** 2).sum(axis=1), ones),
            "log_loss": (-np.log(np.maximum(likelihood, 1e-15)), ones),
        }
        for k, pooled in reference.outputs.items():
            case, risk = target[:, k], predicted[:, k]
            terms[f"sensitivity {k}"] = case * called[:, k], case
            terms[f"cases {k}"] = case * pooled.controls.below(risk) / pooled.controls.rows, case
            terms[f"controls {k}"] = (
                (1 - case) * (1 - pooled.cases.below(risk) / pooled.cases.rows),
                1 - case,
            )
        if self.task == "binary":
            terms |= {
                "specificity": ((1 - y) * ~called[:, 0], 1 - y),
                "mean_risk": (predicted[:, 0], ones),
                "event_rate": (y, ones),
                **_calibration_terms(reference, y, logit(predicted[:, 0])),
            }
        return terms

    def _by_band(self, rows: Scored) -> Cells:
        """Rows, predictions, outcomes and squared errors in bands of the prediction."""
        size, sums, patients = self.bands.shape[1] + 1, [], []
        for edges, predicted in zip(self.bands, rows.predictions, strict=True):
            value, y = (predicted[:, 0] - self.centre) / self.unit, (rows.y - self.centre) / self.unit
            if self.task == "multiclass":  # How sure the model is, against how often it is right.
                value, y = predicted.max(axis=1), 1.0 * (predicted.argmax(axis=1) == rows.y)
            band = (np.searchsorted(edges, value) + 1).astype(np.uint8)
            band = merge_thin_bins(band, rows.counted, rows.floor)
            sums.append(
                [np.bincount(band, term, size + 1)[1:] for term in (None, value, y, (value - y) ** 2)]
            )
            patients.append(np.bincount(band, rows.counted, size + 1)[1:])
        return Cells(np.array(sums, dtype=float).swapaxes(1, 2), np.array(patients))


def _calibration_terms(reference: Reference, y: Floats, score: Floats) -> Terms:
    """Gradients and Hessians for one exact Newton step from the estimates that the groups gave."""
    intercept, slope, offset = reference.calibration
    fitted, shifted = sigmoid(intercept + slope * score), sigmoid(offset + score)
    curvature, ones = fitted * (1 - fitted), np.ones(len(y))
    return {
        "slope g0": (y - fitted, ones),
        "slope g1": ((y - fitted) * score, ones),
        **{f"slope h{power}": (curvature * score**power, ones) for power in range(3)},
        "intercept step": (y - shifted, shifted * (1 - shifted)),
    }


def _wins(rows: Scored, run: int, output: int, pooled: Pooled) -> float:
    """The summed placements of this site's cases: exact among its own controls, outlined among others'."""
    risk, events, everyone = rows.predictions[run, :, output], rows.events(output), pooled.controls
    cases, controls = risk[events], risk[~events]
    own = everyone.replace(
        groups=rows.groups(risk, ~events)[0],
        rows=len(controls),
        moments=everyone.ranks.moments(controls, everyone.count),
    )
    wins = everyone.below(cases) - own.below(cases) + Groups.exact(controls).below(cases)
    return float(wins.sum() / everyone.rows)
