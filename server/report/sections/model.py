"""The saved model: what it relies on, and how it came to be."""

from collections.abc import Iterator

from wardround.common.outcomes import report_parts
from wardround.server.report.blocks import (
    Block,
    Cell,
    Figure,
    Header,
    Panel,
    ReportTable,
    percent,
    unit_of_count,
)
from wardround.server.report.drawing.plots import Series, bars, plot
from wardround.server.report.drawing.row_plots import Mark
from wardround.server.report.drawing.svg import Axis, shorten
from wardround.server.results.file import Json

MOST_VARIABLES, MOST_LEVELS = 20, 8
SMALL = 225, 112


def model(results: Json) -> Iterator[Block]:
    outcome = results["study"]["outcome"]
    scale = report_parts(results["task"]).score_scale or outcome["unit"] or "the outcome's unit"
    if importance := results["importance"]:
        axis = Axis.around("Importance", [0, importance[0]["importance"]])
        rows: list[list[Cell]] = [
            [
                each["variable"],
                Mark(each["importance"], shape="bar"),
                each["importance"],
                percent(each["share"]),
            ]
            for each in importance
        ]
        note = (
            f"Each variable's mean absolute contribution to the saved model's score, in {scale}, on its"
            f" training {unit_of_count(results)}s."
        )
        note += " The values carry noise." * results["privacy"]["noise"]
        header: Header = ["Variable", axis, "Importance", "Share"]
        yield ReportTable("importance", "Variable importance", header, rows, note, most=MOST_VARIABLES)
    if shaped := [each for each in importance if each["effect"]]:
        yield _effects(results, shaped, scale)
    if ranking := results["ranking"]:
        axis = Axis.around("Weight", [0, *ranking.values()], 4)
        order = sorted(ranking.items(), key=lambda pair: -pair[1])
        rows = [[name, Mark(weight, shape="bar"), weight] for name, weight in order]
        note = "The weight that the model itself gives each variable, averaged over patients."
        yield ReportTable(
            "ranking",
            "The model's own ranking",
            ["Variable", axis, "Weight"],
            rows,
            note,
            most=MOST_VARIABLES,
        )
    if len((progress := results["model"]["progress"])["points"]) > 1:
        yield _progress(progress)


def _effects(results: Json, shaped: list[Json], scale: str) -> Figure:
    heights = [0, *(point["contribution"] for each in shaped for point in each["effect"])]
    shared, panels = Axis.snug("Contribution", heights, 6), []
    for place, each in enumerate(shaped, 1):
        name, points = each["variable"], each["effect"]
        variable = results["study"]["variables"][name]
        known = [point for point in points if point["at"] is not None]
        if variable["type"] == "number" and known:
            x = Axis.snug(variable["unit"] or "Value", [point["at"] for point in known])
            series = [
                Series(
                    "",
                    [point["at"] for point in known],
                    [point["contribution"] for point in known],
                    dots=True,
                ),
                Series("", [x.low, x.high], [0, 0], None, dashes="none"),
                *(
                    Series("missing", [x.low, x.high], [p["contribution"]] * 2, 1)
                    for p in points
                    if p["at"] is None
                ),
            ]
            drawing = plot(x, shared, series, *SMALL)
        else:
            common = sorted(points, key=lambda point: -point["share"])[:MOST_LEVELS]
            levels = [
                (p["at"] or "(missing)", p["contribution"])
                for p in sorted(points, key=lambda p: not p["at"])
                if p in common
            ]
            drawing = bars(shared, levels, *SMALL)
        panels.append(Panel(f"effect-{place}", name, drawing))
    note = (
        f"The mean contribution, in {scale}, of {unit_of_count(results)}s with each value or with one of the"
        f" {MOST_LEVELS} commonest levels. All panels share one scale. They describe the model, and are not causal"
        " effects."
    )
    note += " They carry noise, and values that few patients have are left out." * results["privacy"]["noise"]
    return Figure("effects", "Effects of the leading variables", panels, note, "small")


def _progress(progress: Json) -> Figure:
    stages, losses = zip(*progress["points"], strict=True)
    last = len(stages) - 1
    every = -(-last // 5)
    room = min(380 / (last / every) - 10, 110)
    x = Axis("", 0, last, [(i, shorten(stages[i], room)) for i in range(0, last + 1, every)])
    series = Series("", range(last + 1), losses, dots=last < 60)
    drawing = plot(x, Axis.around("Loss", losses, 4), [series], 470, 150)
    note = (
        "The saved model's training, step by step. These are training patients, so this is no estimate"
        " of performance."
    )
    return Figure("progress", progress["title"], [Panel("progress", "", drawing)], note, "whole")
