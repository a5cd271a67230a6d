"""A time to an event: the follow-up, each horizon, the curves by risk group, and the check of proportional hazards."""

from collections.abc import Iterator, Mapping

from wardround.common.io.formatting import METRICS, number, percent
from wardround.server.report.blocks import Block, Cell, Figure, Panel, Precise, ReportTable
from wardround.server.report.drawing.plots import Series, plot
from wardround.server.report.drawing.svg import Axis
from wardround.server.report.sections.curves import calibration, net_benefit, roc
from wardround.server.results.file import Json
from wardround.server.results.wording import duration

MOST_TIMES = 7  # In a table of those at risk.
NOISE = "They come from counts in a few intervals, with noise. No patient's time left a site."


def follow_up(results: Json) -> Iterator[Block]:
    if not (found := results["follow_up"]):
        return
    median = duration(found["median"], results) if found["median"] else "not reached"
    rows: list[list[Cell]] = [
        ["Median follow-up (reverse Kaplan-Meier)", median],
        ["Time at risk, in all", duration(found["person_time"], results)],
    ]
    rows = (
        rows[1:] if results["study"]["outcome"].get("entry") else rows
    )  # Its times do not count from the entry.
    if rate := found["events_per_person_year"]:
        rows.append(
            ["Events per 100 person-years", f"{100 * rate:,.3g}" if rate < 9 else f"{100 * rate:,.0f}"]
        )
    yield ReportTable(
        "follow-up",
        "Follow-up",
        ["Measure", "Value"],
        rows,
        "Of all analysed patients. The figures include noise, and the median is rough.",
    )
    yield from _curves("outcome-curve", "all patients", {"All patients": found["curve"]}, results)


def horizons(results: Json) -> Iterator[Block]:
    if not results["horizons"]:
        return
    first, *later = results["horizons"]
    if later:
        names = list(first["metrics"])
        rows: list[list[Cell]] = [
            [duration(each["horizon"], results), *(each["metrics"][name] for name in names)]
            for each in (first, *later)
        ]
        note = (
            "With 95% intervals. A horizon is undefined if too few patients had the event "
            "by then, or were followed so long."
        )
        yield ReportTable(
            "horizons",
            "Performance at each horizon",
            ["Horizon", *map(METRICS.__getitem__, names)],
            rows,
            note,
        )
    for place, each in enumerate(later, 2):
        if each["curves"]["calibration"]:
            arms = {"": each["curves"]}
            panels = [roc(arms), calibration(arms, "Predicted risk", "Observed risk"), net_benefit(arms)]
            panels = [Panel(f"horizon-{place}-{panel.key}", *panel[1:]) for panel in panels]
            yield Figure(
                f"horizon-{place}", f"Performance at {duration(each['horizon'], results)}", panels, NOISE
            )
    if first["risk_groups"][1:]:
        groups = {
            f"{percent(low)} to {percent(high)}": group["curve"]
            for group in first["risk_groups"]
            for low, high in [group["risks"]]
        }
        whose = f"test patients, by their predicted risk at {duration(first['horizon'], results)}"
        yield from _curves("risk-groups", whose, groups, results)


def _curves(key: str, whose: str, curves: Mapping[str, Json], results: Json) -> Iterator[Block]:
    """With competing events, 1 less Kaplan and Meier's curve would overstate the risk."""
    outcome = results["study"]["outcome"]
    times = max((curve["time"] for curve in curves.values()), key=len)
    if len(times) < 2:
        return
    rising = bool(outcome.get("competing"))
    title, method = (
        ("Cumulative incidence", "Aalen-Johansen") if rising else ("Share without the event", "Kaplan-Meier")
    )
    series = []
    for i, (name, curve) in enumerate(curves.items()):
        value, low, high = ([y if rising else 1 - y for y in curve[end]] for end in ("value", "low", "high"))
        spans = list(zip(low, high, strict=True)) if len(curves) == 1 else []
        series.append(Series(name * (len(curves) > 1), curve["time"], value, i, spans=spans))
    across = Axis.around(f"Time ({outcome['unit']})" if outcome["unit"] else "Time", times)
    up = Axis.around(title, [0, *(y for each in series for y in each.y)] if rising else [0, 1])
    panel = Panel(key, "", plot(across, up, series, 520, 280))
    note = (
        "Bars are 95% intervals. " * (len(curves) == 1)
        + f"Lines join the estimates at the grid's times. {NOISE}"
    )
    yield Figure(key, f"{method} curve{'s' * (len(curves) > 1)} of {whose}", [panel], note, "whole")

    shown = sorted(
        {
            min(range(len(times)), key=lambda k: abs(times[k] - times[-1] * i / (MOST_TIMES - 1)))
            for i in range(MOST_TIMES)
        }
    )
    rows: list[list[Cell]] = [
        [name, *(f"≈{n:,}" if (n := (curve["at_risk"][k:] or [None])[0]) else "–" for k in shown)]
        for name, curve in curves.items()
    ]
    note = "– marks fewer patients than the floor" + ", or the start, where patients enter late." * bool(
        outcome.get("entry")
    )
    yield ReportTable(
        f"{key}-at-risk",
        f"Numbers at risk: {whose}",
        [across.title, *(f"{times[k]:g}" for k in shown)],
        rows,
        note.rstrip(".") + ".",
    )


def hazards(results: Json) -> Iterator[Block]:
    if not (found := results["hazards"]):
        return
    times = results["study"]["outcome"]["horizons"]
    rows: list[list[Cell]] = [
        [duration(t, results), Precise(log)] for t, log in zip(times, found["log_baseline"], strict=True)
    ]
    note = "The risk is 1 − exp(−exp(this value + the sum of each coefficient times its term))."
    if results["study"]["outcome"].get("competing"):
        note = "Of the outcome's own event. The risk also needs the competing events' model, which model.json holds."
    yield ReportTable("baseline-hazard", "Baseline hazard", ["Horizon", "Log cumulative hazard"], rows, note)
    if found["checks"]:
        rows = [
            [c["variable"], number(c["chi2"]), c["degrees"], "<0.001" if c["p"] < 0.001 else number(c["p"])]
            for c in found["checks"]
        ]
        note = (
            "Grambsch and Therneau's test against the rank of time, with noise. "
            "A small p says that the effect changes over time."
        )
        yield ReportTable(
            "proportional-hazards",
            "Are the hazards proportional?",
            ["Variable", "χ²", "Degrees of freedom", "p"],
            rows,
            note,
        )
