"""All that depends on what is predicted: the outcome's columns, loss, link, metrics and report parts.

Scores are (rows, outputs), with any leading axes. `y` holds classes, or standardized values.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from wardround.common.evaluation.intervals import Interval
from wardround.common.evaluation.outline import Outline
from wardround.common.evaluation.terms import Reference, SummedMetrics, Terms
from wardround.common.outcomes.report_parts import ReportParts
from wardround.common.protocol.records import Flags, Floats, Ints

if TYPE_CHECKING:  # These know their outcome type.
    from wardround.common.evaluation.scored import Scored
    from wardround.common.statistics.layout import Layout, TargetScale
    from wardround.common.study.variables import Target

MIN_CURVATURE = 1e-6


class OutcomeType(ABC):
    name: str
    report: ReportParts

    # Columns

    value_type: Literal["number", "binary", "category"]  # How its column is read.
    keys: tuple[str, ...] = ()  # The study's keys that say what its values mean.
    comparator_scales: tuple[str, ...] = ()  # On which a published score can be set beside the model.
    ordered = True  # Whether a larger value means more of something.

    @property
    def has_classes(self) -> bool:
        return self.report.has_classes

    @property
    def has_events(self) -> bool:
        return self.report.has_events

    @property
    def has_times(self) -> bool:
        return self.report.has_times

    def columns(self, name: str, target: Target) -> Mapping[str, Target]:
        """The columns that it spans. The first is what the model predicts."""
        return {name: target}

    # Loss and link

    loss_name: str  # A model family with losses of its own serves only the names that it knows.
    lightgbm_objective: str  # The nearest, for baselines and for testing virtual patients.
    most_curvature: float  # Of one row.
    most_error: float = 1  # The same for its residual, where there are classes.
    usual_label: float = 0

    def given(self, shares: Floats) -> OutcomeType:
        """With the bounds that suit a study in which each class has this share."""
        return self

    def evidence(self, shares: Floats) -> float:
        """The share of patients from whom most is learned: those outside the commonest class."""
        return float(1 - shares.max(initial=0))

    def curvature(self, shares: Floats) -> float:
        """Of one row's loss at the best constant score, for the output where it is largest."""
        return float(self.variance(shares if len(shares) else self.start(shares)).max())

    def exposure(self, y: Floats) -> Floats | float:
        """What each row's `mean` is multiplied by."""
        return 1

    def outputs(self, classes: int) -> int:
        """How many scores a model gives a patient."""
        return 1

    @abstractmethod
    def start(self, shares: Floats) -> Floats:
        """The best constant score, given each class's share."""

    @abstractmethod
    def mean(self, scores: Floats) -> Floats:
        """The inverse link: the risks or values that scores stand for."""

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """The slope of `mean`, which under the canonical link is the loss's curvature."""

    @abstractmethod
    def loss(self, scores: Floats, y: Floats) -> Floats: ...

    def target(self, y: Floats, outputs: int) -> Floats:
        """What `mean` should give, as (rows, outputs)."""
        return y[:, None]

    def derivatives(self, scores: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The gradient of `loss`, and its Hessian's diagonal."""
        mean = self.mean(scores)
        return mean - self.target(y, scores.shape[-1]), np.maximum(self.variance(mean), MIN_CURVATURE)

    # Metrics at a site. docs/methods.md explains the three rounds of evaluation.

    metrics: tuple[str, ...]  # As they are shown. A comparison is judged by the first.
    summed: tuple[str, ...]  # What `terms` gives.
    open_count: int  # So many of those come in the open from a site that meets its floor.
    calibration_score: int  # Which of `scores` the calibration plot goes by.

    @abstractmethod
    def scores(self, rows: Scored) -> list[tuple[Floats, Ints]]:
        """Each score whose pooled distribution is needed, and whether each row is a case to it."""

    @abstractmethod
    def terms(self, reference: Reference, rows: Scored) -> Terms:
        """How far each row moves each metric from the first guess."""

    @abstractmethod
    def site_metrics(self, rows: Scored) -> dict[str, tuple[float, float]]:
        """The site's own metrics, each with its variance."""

    # Metrics at the coordinator

    score_edges: Floats  # Of wide bands that suit any model's scores.

    @abstractmethod
    def side_bounds(self, layout: Layout) -> Floats:
        """How many rows one patient may count for on each side of a score: controls and cases, or everyone."""

    def class_bounds(self, layout: Layout) -> Floats:
        """The same for each class."""
        return self.side_bounds(layout)

    @abstractmethod
    def side_sizes(self, classes: Floats, counts: Floats) -> Floats:
        """(scores, sides), from the rows of each class and the noisy `counts` of (scores, sides, bands)."""

    def judged_outputs(self, enough: Flags) -> list[int]:
        """The outputs that can have an AUC, given which classes meet the floor."""
        return []

    @abstractmethod
    def reference(self, outlines: list[Outline], judged: list[int], threshold: float) -> Reference:
        """First guesses at the metrics, from the outline of each of `scores`."""

    @abstractmethod
    def extremes(self, predictions: Floats, outlines: list[Outline]) -> tuple[Floats, Floats]:
        """Made-up (runs, rows, outputs) with some at the real scores' ends, and two outcomes for each row."""

    def derived(self, measures: SummedMetrics, classes: Floats) -> SummedMetrics:
        """The metrics, from the summed ones and the rows of each class."""
        return measures

    def from_outlines(
        self, outlines: list[Outline], outcome: TargetScale, rows: float
    ) -> dict[str, Interval]:
        """The metrics that are no sums."""
        return {}

    def curves(self, outlines: list[Outline]) -> dict[str, Any]:
        return {}
