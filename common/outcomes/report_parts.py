"""What the report and the terminal show of each outcome type."""

from typing import Literal, NamedTuple


class ReportParts(NamedTuple):
    description: str  # For the methods paragraph. {classes} is their number.
    headline: str  # The metric on the first screen,
    explanation: str  # and what it means. It may name the {unit} of count, and metrics, as {auc}.
    site_metric: str  # The one shown for each site and subgroup,
    subgroup_metrics: tuple[str, ...]  # and those in the subgroups' second table.
    figure: Literal["risks", "classes", "residuals"]
    intervals: str  # How they were made. {resampled} names the metrics that have bootstrap intervals.
    score_scale: str = ""  # Of contributions, unless that is the outcome's unit.
    has_classes: bool = False
    has_events: bool = False  # Whether one class is the event, which sites count and a threshold calls.


BUILT_IN = {
    "binary": ReportParts(
        description="binary",
        headline="auc",
        explanation="In {auc} of pairs, a {unit} with the outcome gets a higher risk than a {unit} without it.",
        site_metric="auc",
        subgroup_metrics=("event_rate", "mean_risk", "sensitivity", "specificity"),
        figure="risks",
        intervals="For 95% intervals we used DeLong's method on the log odds scale for the AUC, Wilson's method for "
        "proportions, resampling for {resampled}, and normal approximations for the other metrics.",
        score_scale="log odds",
        has_classes=True,
        has_events=True,
    ),
    "multiclass": ReportParts(
        description="{classes} classes",
        headline="auc",
        explanation="This is the mean over the classes. The predicted class is right for {accuracy} of {unit}s.",
        site_metric="auc",
        subgroup_metrics=("accuracy", "brier"),
        figure="classes",
        intervals="The AUC is the mean of the AUCs of each class against the rest. For 95% intervals we used "
        "DeLong's method for the AUC, and Wilson's method for the accuracy.",
        score_scale="log odds",
        has_classes=True,
    ),
    "regression": ReportParts(
        description="continuous",
        headline="r2",
        explanation="The model explains {r2} of the variance. Half of its predictions are within "
        "{median_absolute_error} of the observed value.",
        site_metric="r2",
        subgroup_metrics=("mse", "bias"),
        figure="residuals",
        intervals="The 95% intervals are normal approximations, on the log scale for the mean squared error.",
    ),
}
