"""What the report and the terminal show of each outcome type."""

from typing import Literal, NamedTuple


class ReportParts(NamedTuple):
    description: str  # For the methods paragraph. {classes} is their number.
    headline: str  # The metric on the first screen,
    explanation: str  # and what it means. It may name the {unit} of count, and metrics, as {auc}.
    site_metric: str  # The one shown for each site and subgroup,
    subgroup_metrics: tuple[str, ...]  # and those in the subgroups' second table.
    figure: Literal["risks", "classes", "residuals", "horizons"]
    intervals: str  # How they were made. {resampled} names the metrics that have bootstrap intervals.
    score_scale: str = ""  # Of contributions, unless that is the outcome's unit.
    has_classes: bool = False
    has_events: bool = False  # Whether one class is the event, which sites count and a threshold calls.
    has_times: bool = (
        False  # Whether events have a time. Risks are then by a horizon, and no threshold calls them.
    )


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
    "survival": ReportParts(
        description="time to an event",
        headline="c_index",
        explanation="In {c_index} of pairs, the one with the earlier event gets the higher risk.",
        site_metric="c_index",
        subgroup_metrics=("auc", "event_rate", "mean_risk"),
        figure="horizons",
        intervals="The C index is Harrell's, for the risk by the first horizon. The AUC and the Brier score at each "
        "horizon were weighted by the inverse chance of being uncensored. The integrated Brier score runs from 0 to "
        "the last horizon. The 95% intervals come from each patient's influence, and take the weights as known.",
        score_scale="log hazard",
        has_classes=True,
        has_events=True,
        has_times=True,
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
