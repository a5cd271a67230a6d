"""Drafting a time to an event, and noticing one that was given as a number or as a yes or no."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wardround.client.drafting.columns import described, is_number
from wardround.client.drafting.outcomes import draft_target
from wardround.client.drafting.pooling import Pooled
from wardround.client.drafting.timing import looks_like_a_time, timing
from wardround.client.drafting.writing import Drafted
from wardround.client.reading.units import split_unit
from wardround.common.errors import InputError
from wardround.common.io.formatting import brief


@dataclass(frozen=True)
class FollowUpWishes:
    event: str
    unit: str = ""
    horizons: Sequence[float] = ()
    competing: Sequence[str] = ()
    entry: str | None = None


def draft_survival(
    time: Pooled, event: Pooled, entry: str | None, positive: list[str], wishes: FollowUpWishes, floor: int
) -> Drafted:
    if time.sources and time.kind != "empty" and not is_number(time, floor) and not len(time.ordered):
        raise InputError(
            f"With --event, --outcome names the time, but `{time.name}` is not a number. For two dates, draft the "
            'study without --event, and give the outcome formula = "days(FROM, TO)".'
        )
    ended = draft_target(event, floor, positive)
    if ended.keys["type"] != "binary":
        raise InputError(
            f"Column `{event.name}` has the values {brief(event.common(floor))}. Name the event with --positive, "
            "and any event that rules it out with --competing."
        )
    drafted = described(time, Drafted({"type": "survival"}), floor)
    if unit := wishes.unit or drafted.keys.get("unit") or split_unit(time.name)[1].lower():
        drafted.keys["unit"] = unit
    drafted.keys |= {"event": event.name} | {
        key: ended.keys[key] for key in ("positive", "negative") if key in ended.keys
    }
    if wishes.competing:
        competing = draft_target(event, floor, list(wishes.competing)).keys["positive"]
        drafted.keys["negative"] = [
            value for value in drafted.keys.get("negative", []) if value not in competing
        ]
        drafted.keys["competing"] = competing
    elif len(others := drafted.keys.get("negative", [])) > 1:
        drafted.remarks.append(
            f"{brief(others)} all count as censored. Name an event that rules out yours with --competing."
        )
    drafted.keys |= {"entry": entry} if entry else {}
    horizons = sorted(set(wishes.horizons))
    if not horizons:
        if not len(time.ordered):
            raise InputError("Say by when the risk is wanted with --horizon, such as --horizon 365.")
        horizons = [float(f"{np.median(time.ordered):.1g}") or 1]
        drafted.remarks.append(
            "`horizons` is about the median time. Set the times by which you want the risk."
        )
    drafted.keys["horizons"] = [int(each) if each == int(each) else each for each in horizons]
    if "unit" not in drafted.keys:
        drafted.remarks.append(
            'Give its `unit`, such as "days", so that a site with another unit can be converted.'
        )
    return drafted


def censoring_remark(
    outcome: Pooled, target: Drafted, columns: Mapping[str, Pooled], timed: Sequence[str]
) -> str:
    """`timed` are the columns that were left out as follow-up times."""
    if target.keys["type"] == "binary" and timed:
        return (
            f"`{timed[0]}` is a follow-up time, so some patients may not have been followed long enough to have the "
            f"event. To allow for that, draft again with --outcome {timed[0]} --event {outcome.name}."
        )
    is_follow_up = timing(outcome.name, outcome.entry.description, np.empty(0), None) == "follow-up"
    flags = [
        name for name, column in columns.items() if len(column.levels) in (2, 3) and column is not outcome
    ]
    if target.keys["type"] == "regression" and (is_follow_up or (looks_like_a_time(outcome.name) and flags)):
        return (
            "It looks like a time to an event. If some times are censored, a regression on them is wrong. "
            "Draft again with --event, and name the column that says who had the event."
        )
    return ""
