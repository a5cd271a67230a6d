"""The saved model: what it relies on, and how it came to be."""

import math
from collections.abc import Iterator

from wardround.common.io.formatting import percent
from wardround.common.outcomes import report_parts
from wardround.server.report.blocks import Block, Cell, Figure, Header, Panel, ReportTable
from wardround.server.report.drawing.plots import Series, bars, plot
from wardround.server.report.drawing.row_plots import Mark
from wardround.server.report.drawing.svg import Axis, Drawing, shorten
from wardround.server.results.file import Json
from wardround.server.results.wording import unit_of_count

MOST_VARIABLES, MOST_LEVELS = 20, 8
SMALL, WIDE = (225, 112), (470, 150)  # The width and height of an effect's plot, and of the training plot.
STAGE_TICKS, STAGE_ROOM, WIDEST_STAGE = 5, 380, 110  # Steps that get a label; pixels for all, and for one.
MOST_DOTS = 60  # More would merge into a thick line.


def model(results: Json) -> Iterator[Block]:
    outcome = results["study"]["outcome"]
    scale = report_parts(results["task"]).score_scale or outcome["unit"] or "the outcome's unit"
    if importance := results["importance"]:
        axis = Axis.around("Importance", [0, importance[0]["importance"]])
        rows: list[list[Cell]] = [
            [e["variable"], Mark(e["importance"], shape="bar"), e["importance"], percent(e["share"])]
            for e in importance
        ]
        note = (
            f"Each variable's mean absolute contribution to the saved model's score, in {scale}, on its"
            f" training {unit_of_count(results)}s."
        )
        note += " The values include noise." * results["privacy"]["noise"]
        header: Header = ["Variable", axis, "Importance", "Share"]
        yield ReportTable("importance", "Variable importance", header, rows, note, most=MOST_VARIABLES)
    if shaped := [each for each in importance if each["effect"]]:
        yield _effects(results, shaped, scale)
    if ranking := results["ranking"]:
        axis = Axis.around("Weight", [0, *ranking.values()], 4)
        order = sorted(ranking.items(), key=lambda pair: -pair[1])
        rows = [[name, Mark(weight, shape="bar"), weight] for name, weight in order]
        note = "The weight that the model itself gives each variable, averaged over patients."
        header = ["Variable", axis, "Weight"]
        yield ReportTable("ranking", "The model's own ranking", header, rows, note, most=MOST_VARIABLES)
    if len((progress := results["model"]["progress"])["points"]) > 1:
        yield _progress(progress)


def _effects(results: Json, shaped: list[Json], scale: str) -> Figure:
    heights = [0, *(point["contribution"] for each in shaped for point in each["effect"])]
    shared = Axis.snug("Contribution", heights, steps=6)
    panels = []
    for place, each in enumerate(shaped, 1):
        drawing = _effect(results["study"]["variables"][each["variable"]], each["effect"], shared)
        panels.append(Panel(f"effect-{place}", each["variable"], drawing))
    note = (
        f"The mean contribution, in {scale}, for {unit_of_count(results)}s with each value. At most the {MOST_LEVELS}"
        " most common levels are shown. All panels have the same scale. They describe the model, not causal effects."
    )
    note += " They include noise. Values that few patients have are left out." * results["privacy"]["noise"]
    return Figure("effects", "Effects of the most important variables", panels, note, "small")


def _effect(variable: Json, points: list[Json], scale: Axis) -> Drawing:
    """A line for a number, and bars for levels."""
    known = [point for point in points if point["at"] is not None]
    if variable["type"] != "number" or not known:
        common = sorted(points, key=lambda point: -point["share"])[:MOST_LEVELS]
        shown = sorted((point for point in points if point in common), key=lambda point: not point["at"])
        return bars(scale, [(point["at"] or "(missing)", point["contribution"]) for point in shown], *SMALL)
    values = [point["at"] for point in known]
    x = Axis.snug(variable["unit"] or "Value", values)
    line = Series("", values, [point["contribution"] for point in known], dots=True)
    zero = Series("", [x.low, x.high], [0, 0], None, dashes="none")
    missing = [Series("missing", zero.x, [p["contribution"]] * 2, 1) for p in points if p["at"] is None]
    return plot(x, scale, [line, zero, *missing], *SMALL)


def _progress(progress: Json) -> Figure:
    stages, losses = zip(*progress["points"], strict=True)
    last = len(stages) - 1
    every = math.ceil(last / STAGE_TICKS)
    room = min(STAGE_ROOM / (last / every) - 10, WIDEST_STAGE)
    x = Axis("", 0, last, [(i, shorten(stages[i], room)) for i in range(0, last + 1, every)])
    series = Series("", range(last + 1), losses, dots=last < MOST_DOTS)
    drawing = plot(x, Axis.around("Loss", losses, 4), [series], *WIDE)
    note = "The saved model's loss on its training patients, step by step. It does not estimate performance."
    return Figure("progress", progress["title"], [Panel("progress", "", drawing)], note, "whole")
