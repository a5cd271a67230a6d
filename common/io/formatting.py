"""How results are named and written, in the terminal and in the report."""

from collections.abc import Iterable, Mapping
from typing import Any

METRICS = {
    "c_index": "C index",
    "integrated_brier": "Integrated Brier score",
    "auc": "AUC",
    "average_precision": "Average precision",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "brier": "Brier score",
    "log_loss": "Log loss",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "det_score": "DET score",
    "mean_risk": "Mean risk",
    "event_rate": "Event rate",
    "mse": "MSE",
    "r2": "R²",
    "explained_variance": "Explained variance",
    "median_absolute_error": "Median absolute error",
    "bias": "Mean error",
}


def number(value: float | None) -> str:
    if value is None:
        return "undefined"
    if abs(value) >= 100:
        return f"{value:,.0f}"
    if abs(value) >= 10:
        return f"{value:.1f}"
    return f"{value:.1g}" if 0 < abs(value) < 0.001 else f"{value:.3f}"


def with_interval(metric: Mapping[str, float | None] | None) -> str:
    if not metric or metric["low"] is None:
        return number(metric["value"] if metric else None)
    return f"{number(metric['value'])} ({number(metric['low'])} to {number(metric['high'])})"


def brief(names: Iterable[str], most: int = 8) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(count: int, one: str, several: str = "") -> str:
    """As in "1 cell is" and "2,000 cells are"."""
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def percent(share: float) -> str:
    """Never 0% or 100% for what is only close to it."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def event_in_words(outcome: Mapping[str, Any]) -> str:
    """From the keys of a study's [outcome], as in "status is dead or died"."""
    name, description = outcome["name"], outcome.get("description")
    values = outcome.get("positive") or outcome.get("levels")
    if outcome.get("event"):
        ended = event_in_words({"name": outcome["event"], "type": "binary", "positive": values})
        return f"{description} (time until {ended})" if description else f"Time until {ended}"
    if outcome.get("formula"):
        detail = outcome["formula"]
    elif values:
        detail = f"{name} is {' or '.join(filter(None, [brief(values[:-1], 12), values[-1]]))}"
    else:
        detail = (
            f"{name} is yes"
            if outcome["type"] == "binary"
            else f"{name}, in {outcome['unit']}"
            if outcome.get("unit")
            else name
        )
    return f"{description} ({detail})" if description else str(detail)
