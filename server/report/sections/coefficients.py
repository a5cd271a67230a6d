"""A regression's effects as a forest plot, and all its coefficients."""

import math
from collections.abc import Iterator

from wardround.common.outcomes import report_parts
from wardround.server.report.blocks import (
    Block,
    Cell,
    Header,
    IntervalJson,
    Precise,
    ReportTable,
    forest_axis,
    mark,
)
from wardround.server.report.drawing.svg import Axis
from wardround.server.report.sections.survival import hazards
from wardround.server.results.file import Json

SHOWN = ("number", "level", "interaction", "contrast")  # In the forest plot.
PLURALS = ("years", "months", "weeks", "days", "hours", "minutes", "points")
WIDEST = 50  # Odds ratios beyond this, or its inverse, are cut off in the plot.


def coefficients(results: Json) -> Iterator[Block]:
    if results["coefficients"]:
        yield _effects(results)
        yield _all(results)
        yield from hazards(results)


def _effects(results: Json) -> ReportTable:
    order = {name: place for place, name in enumerate(results["study"]["variables"])}
    entries = [each for each in (*results["coefficients"], *results["contrasts"]) if each["term"] in SHOWN]
    classes = list(dict.fromkeys(each.get("outcome") for each in entries))
    entries.sort(
        key=lambda each: (classes.index(each.get("outcome")), order.get(each["variable"], len(order)))
    )
    is_odds = report_parts(results["task"]).has_classes
    ratio = "Hazard ratio" if results["hazards"] else "Odds ratio"
    effects = [_interval(each, is_odds, _step(each, results)) for each in entries]
    outcome = results["study"]["outcome"]
    name = ratio if is_odds else f"Difference in {outcome['unit'] or outcome['name']}"
    ends = [end for effect in effects for end in effect.values() if end is not None]
    axis = Axis.ratios(name, ends, WIDEST) if is_odds else forest_axis(name, effects, 0)
    rows: list[list[Cell]] = [
        [
            _variable(each),
            _comparison(each, results) + _where(each, results),
            mark(effect),
            effect,
            _p(each["p"]),
        ]
        for each, effect in zip(entries, effects, strict=True)
    ]
    note = "Each is adjusted for all other variables. They describe associations, not causes."
    if outcome["levels"]:
        note += f" The odds are of each class against {outcome['levels'][0]}."
    if any(each["term"] == "contrast" for each in entries):
        note += " For a spline, the upper quartile is set against the lower."
    if any(each["term"] == "interaction" for each in entries):
        note += " A variable in an interaction has this effect where the other is 0, or at its first level."
    header: Header = ["Variable", "Comparison", axis, f"{name} (95% interval)", "p"]
    title = f"{ratio}s" if is_odds else "Effects on the outcome"
    return ReportTable(
        f"{ratio}s".lower().replace(" ", "-") if is_odds else "differences-by-variable",
        title,
        header,
        rows,
        note,
        words=(0, 1),
        grouped=True,
    )


def _all(results: Json) -> ReportTable:
    rows: list[list[Cell]] = [
        [
            _variable(each),
            each["level"] or "",
            _digits(each["estimate"]),
            _digits(each["se"]),
            _digits(each["low"]),
            _digits(each["high"]),
        ]
        for each in results["coefficients"]
    ]
    scale = report_parts(results["task"]).score_scale or "the outcome's own unit"
    note = f"The whole model, in {scale}, for each variable in the study's unit."
    if any(each["term"] == "spline" for each in results["coefficients"]):
        note += (
            " A spline's terms are those of Harrell's Regression Modeling Strategies "
            "(Eq. 2.25), as R's rms scales them."
        )
    if any(variable.get("ordered") for variable in results["study"]["variables"].values()):
        note += " Ordered levels count 0, 1, 2 and so on."
    if filled := [
        f"{e['variable']} {e['reference']}" for e in results["coefficients"] if e["term"] == "missing"
    ]:
        note += f" A missing value adds its own term, and otherwise counts as: {'; '.join(dict.fromkeys(filled))}."
    if sites := [each for each in results["coefficients"] if each["term"] == "site"]:
        note += f" Sites are set against {sites[0]['reference']}. The intercept is that of the average site."
    header = ["Variable", "Level", "Coefficient", "Standard error", "95% low", "95% high"]
    return ReportTable("coefficients", "Coefficients", header, rows, note, words=(0, 1), grouped=True)


def _step(entry: Json, results: Json) -> float:
    """The power of ten of a number that its effect is shown for. Per one platelet, every ratio would be 1.000."""
    spread = next(
        (each.get("sd") for each in results["variables"] if each["name"] == entry["variable"]), None
    )
    if entry["term"] != "number" or not spread or 0.1 < spread < 30:
        return 1
    return float(10 ** math.floor(math.log10(spread)))


def _interval(entry: Json, is_odds: bool, step: float) -> IntervalJson:
    keys = {"value": "estimate", "low": "low", "high": "high"}
    ends = {end: entry[key] and step * entry[key] for end, key in keys.items()}
    return {
        end: math.exp(min(value, 40)) if is_odds and value is not None else value
        for end, value in ends.items()
    }


def _variable(entry: Json) -> str:
    return f"{entry['outcome']}: {entry['variable']}" if "outcome" in entry else str(entry["variable"])


def _comparison(entry: Json, results: Json) -> str:
    if entry["term"] == "interaction":
        return f"interaction, {entry['level']}" if entry["level"] else "interaction"
    if entry["level"]:
        return f"{entry['level']} against {entry['reference']}"
    declared = results["study"]["variables"][entry["variable"]]
    step = _step(entry, results)
    unit = (
        declared["unit"].removesuffix("s") if step == 1 and declared["unit"] in PLURALS else declared["unit"]
    )
    return "each level higher" if declared["levels"] else f"per {step:,g} {unit}".strip()


def _where(entry: Json, results: Json) -> str:
    """A variable in an interaction has its own effect only at one value of the other."""
    pairs, variables = results["study"]["model"].get("interactions", []), results["study"]["variables"]
    others = [
        other for pair in pairs if entry["variable"] in pair for other in pair if other != entry["variable"]
    ]
    return "".join(
        f", at {'the first level of ' + name if variables[name]['type'] != 'number' else name + ' = 0'}"
        for name in others
    )


def _p(value: float | None) -> str:
    return "" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def _digits(value: float | None) -> Cell:
    return "" if value is None else Precise(value)
