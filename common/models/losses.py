"""Losses and their first two derivatives. Scores are (rows, outputs); `y` holds classes or values."""

import numpy as np

from wardround.common.records import Floats
from wardround.common.variables import Task

MIN_CURVATURE = 1e-6


def sigmoid(log_odds: Floats | float) -> Floats:
    """SciPy's would cost `predict` a quarter of a second to import."""
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))


def logit(risk: Floats) -> Floats:
    risk = np.clip(risk, 1e-9, 1 - 1e-9)
    return np.asarray(np.log(risk / (1 - risk)))


def mean_of(task: Task, scores: Floats) -> Floats:
    """The risks or values that scores stand for."""
    if task == "binary":
        return sigmoid(scores)
    if task == "multiclass":
        odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-1, keepdims=True))
    return scores


def as_target(task: Task, y: Floats, outputs: int) -> Floats:
    return (y[:, None] == np.arange(outputs)).astype(float) if task == "multiclass" else y[:, None]


def loss(task: Task, scores: Floats, y: Floats) -> Floats:
    """Logistic, softmax or half squared loss. Scores may have leading axes."""
    if task == "binary":
        return np.asarray(np.logaddexp(0, scores[..., 0]) - y * scores[..., 0])
    if task == "multiclass":
        return np.asarray(np.logaddexp.reduce(scores, -1) - scores[..., np.arange(len(y)), y.astype(int)])
    return (scores[..., 0] - y) ** 2 / 2


def derivatives(task: Task, scores: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The gradient and the Hessian's diagonal of `loss`."""
    mean = mean_of(task, scores)
    curvature = np.ones_like(mean) if task == "regression" else np.maximum(mean * (1 - mean), MIN_CURVATURE)
    return mean - as_target(task, y, scores.shape[-1]), curvature
