"""One of several classes. Each output is judged as one class against the rest."""

import numpy as np

from wardround.common.evaluation.outline import Outline, Ranking
from wardround.common.evaluation.scored import Scored
from wardround.common.evaluation.terms import Reference, Terms
from wardround.common.outcomes import register
from wardround.common.outcomes.classes import CONTROL_AND_CASE, Classification
from wardround.common.outcomes.links import logit, sigmoid
from wardround.common.outcomes.report_parts import BUILT_IN
from wardround.common.protocol.records import Flags, Floats, Ints
from wardround.common.statistics.layout import Layout


class Multiclass(Classification):
    name = lightgbm_objective = "multiclass"
    report = BUILT_IN[name]
    value_type = "category"
    keys = ("levels",)
    ordered = False
    loss_name = "softmax"
    metrics = "auc", "accuracy", "balanced_accuracy", "brier", "log_loss"
    summed = "auc", "accuracy", "brier", "balanced_accuracy", "log_loss"
    open_count = 3

    def outputs(self, classes: int) -> int:
        return classes

    def start(self, shares: Floats) -> Floats:
        return np.log(shares)

    def mean(self, scores: Floats) -> Floats:
        odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-1, keepdims=True))

    def loss(self, scores: Floats, y: Floats) -> Floats:
        return np.asarray(np.logaddexp.reduce(scores, -1) - scores[..., np.arange(len(y)), y.astype(int)])

    def target(self, y: Floats, outputs: int) -> Floats:
        return np.asarray(y[:, None] == np.arange(outputs), float)

    def scores(self, rows: Scored) -> list[tuple[Floats, Ints]]:
        """The last is how sure the model is, against whether it is right."""
        predicted = rows.predictions[0]
        by_class = [(logit(risk), (rows.y == k).astype(int)) for k, risk in enumerate(predicted.T)]
        return [*by_class, (logit(predicted.max(axis=1)), _right(rows).astype(int))]

    def terms(self, reference: Reference, rows: Scored) -> Terms:
        predicted = rows.predictions[0]
        target = self.target(rows.y, predicted.shape[1])
        terms = reference.of_means(
            accuracy=_right(rows),
            brier=((predicted - target) ** 2).sum(axis=1),
            log_loss=-np.log(np.maximum((predicted * target).sum(axis=1), 1e-15)),
        )
        if outlines := reference.outputs.items():
            placements = [each.influence("auc", logit(predicted[:, k]), target[:, k]) for k, each in outlines]
            weights = np.mean([target[:, k] / each.counts[1].sum() for k, each in outlines], axis=0)
            terms["auc"] = np.mean(placements, axis=0)
            terms["balanced_accuracy"] = (_right(rows) - reference.guesses["balanced_accuracy"]) * weights
        return terms

    def site_metrics(self, rows: Scored) -> dict[str, tuple[float, float]]:
        """The AUC is the mean over the classes that meet the floor here."""
        metrics, aucs, terms = {"accuracy": rows.mean(_right(rows))}, [], []
        for k, risk in enumerate(rows.predictions[0].T):
            case = rows.y == k
            if min(rows.patients[case].count, rows.patients[~case].count) >= rows.floor:
                ranking = Ranking.of(risk, 1.0 * ~case, 1.0 * case)
                aucs.append(ranking.metrics()["auc"])
                terms.append(ranking.influence()["auc"][case.astype(int), ranking.scores.searchsorted(risk)])
        return metrics | (
            {"auc": (float(np.mean(aucs)), rows.variance(np.mean(terms, axis=0)))} if aucs else {}
        )

    def side_bounds(self, layout: Layout) -> Floats:
        return np.full(2, layout.most_rows)

    def class_bounds(self, layout: Layout) -> Floats:
        return np.full(len(layout.outcome.shares), layout.most_rows)

    def side_sizes(self, classes: Floats, counts: Floats) -> Floats:
        rows = max(classes.sum(), 1.0)
        # How often the model is right is known from the counts of its confidence alone.
        right = rows * np.clip(counts[-1, 1].sum() / max(counts[-1].sum(), 1), 0, 1)
        return self._sides(rows, np.append(classes, right))

    def judged_outputs(self, enough: Flags) -> list[int]:
        return np.flatnonzero(enough).tolist() if enough.sum() > 1 else []

    def reference(self, outlines: list[Outline], judged: list[int], threshold: float) -> Reference:
        *by_class, confidence = outlines
        y = CONTROL_AND_CASE
        guesses = {
            "brier": sum(each.mean((sigmoid(each.points) - y) ** 2) for each in by_class),
            "log_loss": sum(each.mean(y * np.logaddexp(0, -each.points)) for each in by_class),
            "accuracy": confidence.mean(y),
            "balanced_accuracy": confidence.mean(y),
        }
        if judged:
            guesses["auc"] = float(np.mean([by_class[k].guess("auc") for k in judged]))
        return Reference(
            rows=outlines[0].counts.sum(), guesses=guesses, outputs={k: by_class[k] for k in judged}
        )

    def extremes(self, predictions: Floats, outlines: list[Outline]) -> tuple[Floats, Floats]:
        return self._in_turn(predictions)


def _right(rows: Scored) -> Floats:
    return np.asarray(rows.predictions[0].argmax(axis=1) == rows.y, float)


register(Multiclass())
