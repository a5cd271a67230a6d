"""The curves of the pooled test patients, with a comparison's arms overlaid."""

from wardround.common.io.formatting import brief, counted, number
from wardround.common.outcomes import report_parts
from wardround.server.report.blocks import Figure, Panel
from wardround.server.report.drawing.plots import Series, plot
from wardround.server.report.drawing.svg import COLOURS, Axis
from wardround.server.results.file import Json
from wardround.server.results.wording import described, duration, unit_of_count

Arms = dict[str, Json]  # Each arm's curves. A lone model has no name.


def curves(results: Json) -> Figure | None:
    if not results["curves"]:
        return None
    arms: Arms = {"": results["curves"]}
    if comparison := results["comparison"]:
        arms = {arm["name"]: arm["curves"] for arm in comparison["arms"]}
    unit = unit_of_count(results)
    banded = any(own["calibration"] for own in arms.values())
    if report_parts(results["task"]).figure == "residuals":
        if not banded:
            return None
        panels = _residuals(arms, results["study"]["outcome"])
        note = f"{unit.capitalize()}s are grouped in bands by their prediction. No single residual leaves a site."
    elif report_parts(results["task"]).figure == "classes":
        panels = _classes(results["curves"]["classes"])
        panels += [calibration(arms, "Probability of the predicted class", "Share correct")] if banded else []
        note = f"Each ROC curve compares one class with the rest{', for the first arm' * bool(comparison)}."
        if len(results["curves"]["classes"]) > len(COLOURS):
            note += f" The first {len(COLOURS)} classes are drawn."
    elif results["horizons"]:
        if not all("roc" in own for own in arms.values()):
            return None
        panels = [roc(arms), calibration(arms, "Predicted risk", "Observed risk"), net_benefit(arms)]
        note = f"At {duration(results['horizons'][0]['horizon'], results)}, allowing for censoring."
    else:
        panels = [calibration(arms, "Predicted risk", "Observed share with the outcome")] if banded else []
        note = f"For calibration, {unit}s are grouped in up to ten bands of risk." if banded else ""
        if "roc" in results["curves"]:
            panels = [
                roc(arms, _threshold(results)),
                *panels,
                net_benefit(arms),
                _precision_recall(arms, results),
                _det(arms),
            ]
            note += " The model is useful at the thresholds where its net benefit is above both grey lines."
    if not panels:
        return None
    if comparison:
        note += " Each arm is drawn for its first seed."
    elif banded:
        note += " Bars are 95% intervals."
    if results["privacy"]["noise"]:
        note += " The curves come from counts with noise."
        note += " A band with fewer patients than the floor is joined to the next." * banded
    elif outlined := results["tested"]["outlined"]:
        note += (
            f" For {counted(outlined, unit)} at small sites, the curves use a smooth estimate of the scores."
        )
    return Figure("curves", "Performance on the pooled test patients", panels, note.strip())


def missing_bands(results: Json) -> str:
    """Why calibration is not drawn, for all arms or for some."""
    if not results["curves"]:
        return ""
    arms = results["comparison"]["arms"] if results["comparison"] else [results]
    if not (without := [arm for arm in arms if not arm["curves"]["calibration"]]):
        return ""
    whose = f" for {brief([arm['name'] for arm in without])}" if len(without) < len(arms) else ""
    return f"Calibration is not drawn{whose}: every band would have fewer test patients than the floor."


def _unit(title: str) -> Axis:
    return Axis.around(title, [0, 1])


def _lines(arms: Arms, curve: str, x: str, y: str) -> list[Series]:
    return [Series(name, own[curve][x], own[curve][y], i) for i, (name, own) in enumerate(arms.items())]


def _guide(x: list[float], y: list[float], name: str = "") -> Series:
    return Series(name, x, y, None)


def _roc_panel(series: list[Series]) -> Panel:
    drawing = plot(_unit("1 − specificity"), _unit("Sensitivity"), [*series, _guide([0, 1], [0, 1])])
    return Panel("roc", "ROC", drawing)


def roc(arms: Arms, *points: Series) -> Panel:
    return _roc_panel([*_lines(arms, "roc", "fpr", "tpr"), *points])


def _threshold(results: Json) -> Series:
    """Results of earlier versions had a threshold for each fold, and so no one point on the curve."""
    sensitivity, specificity = (results["metrics"][name]["value"] for name in ("sensitivity", "specificity"))
    if not results["table_one"] or results["comparison"]:
        return Series("", [], [])
    name = f"threshold {number(results['model']['threshold'])}"
    return Series(name, [1 - specificity], [sensitivity], 1, dots=True)


def _classes(classes: list[Json]) -> list[Panel]:
    series = [
        Series(f"{each['class']} (AUC {number(each['auc'])})", each["roc"]["fpr"], each["roc"]["tpr"], i)
        for i, each in enumerate(classes[: len(COLOURS)])
    ]
    return [_roc_panel(series)] if series else []


def _det(arms: Arms) -> Panel:
    series = _lines(arms, "roc", "fpr", "tpr")
    for each in series:  # A rate of zero has no place on a log scale.
        points = [(fpr, 1 - tpr) for fpr, tpr in zip(each.x, each.y, strict=True) if fpr > 0 and tpr < 1]
        each.x, each.y = [x for x, _ in points], [y for _, y in points]
    x = Axis.rates("False positive rate", min((x for each in series for x in each.x), default=1))
    y = Axis.rates("False negative rate", min((y for each in series for y in each.y), default=1))
    return Panel("det", "Detection error trade-off (DET)", plot(x, y, series))


def _precision_recall(arms: Arms, results: Json) -> Panel:
    rate = results["metrics"]["event_rate"]["value"]
    series = _lines(arms, "precision_recall", "recall", "precision")
    for each in series:  # Until a first case is found, precision says nothing.
        start = list(each.x).count(0)
        each.x, each.y = each.x[start:], each.y[start:]
    series.append(_guide([0, 1], [rate, rate], "event rate"))
    drawing = plot(_unit("Recall"), _unit("Precision"), series)
    return Panel("precision-recall", "Precision and recall", drawing)


def net_benefit(arms: Arms) -> Panel:
    series = _lines(arms, "net_benefit", "threshold", "model")
    first = next(iter(arms.values()))["net_benefit"]
    x = Axis.around("Risk threshold", [0, *first["threshold"]])
    top = max(value for each in series for value in each.y)
    series += [
        _guide(first["threshold"], first["treat_all"], "treat all"),
        Series("treat none", [0, x.high], [0, 0], None, dashes="none"),
    ]
    y = Axis.around("Net benefit", [-top / 10, top], steps=7)  # Only a little of what is below 0 is shown.
    return Panel("net-benefit", "Net benefit", plot(x, y, series))


def _bands(arms: Arms, minus_prediction: bool = False) -> list[Series]:
    """Intervals are drawn for a lone model only; those of several arms would hide each other."""
    series = []
    for i, (name, own) in enumerate(arms.items()):
        bands = own["calibration"]
        value, low, high = (
            [band["observed"][end] - minus_prediction * band["predicted"] for band in bands]
            for end in ("value", "low", "high")
        )
        spans = list(zip(low, high, strict=True)) if len(arms) == 1 else []
        series.append(Series(name, [band["predicted"] for band in bands], value, i, dots=True, spans=spans))
    return series


def _heights(series: list[Series]) -> list[float]:
    return [y for each in series for y in (*each.y, *(end for span in each.spans for end in span))]


def calibration(arms: Arms, across: str, up: str, start: float | None = 0) -> Panel:
    series = _bands(arms)
    values = [start, *_heights(series), *(x for each in series for x in each.x)]
    x, y = Axis.around(across, values), Axis.around(up, values)
    diagonal = _guide([x.low, x.high], [x.low, x.high])
    return Panel("calibration", "Calibration", plot(x, y, [*series, diagonal]))


def _residuals(arms: Arms, outcome: Json) -> list[Panel]:
    name = described(outcome["name"], outcome)
    means = _bands(arms, minus_prediction=True)
    spreads = [
        Series(each.name, each.x, [band["residual_sd"] for band in own["calibration"]], each.index, dots=True)
        for each, own in zip(means, arms.values(), strict=True)
    ]
    x = Axis.around(f"Predicted {name}", [x for each in means for x in each.x])
    mean_axis = Axis.around("Observed minus predicted", [0, *_heights(means)])
    spread_axis = Axis.around("Standard deviation", [0, *_heights(spreads)])
    return [
        calibration(arms, x.title, f"Observed {name}", None),
        Panel("residuals", "Mean residual", plot(x, mean_axis, [*means, _guide([x.low, x.high], [0, 0])])),
        Panel("residual-spread", "Spread of the residuals", plot(x, spread_axis, spreads)),
    ]
