"""Drafting a target: its type, and which of its values are events, are none, or are not known."""

import numpy as np

from wardround.client.drafting.columns import RARE, described, is_number
from wardround.client.drafting.pooling import Pooled
from wardround.client.drafting.writing import Drafted
from wardround.client.harmonize.values.events import event_of, is_unknown, may_be_event
from wardround.client.quality.missing_codes import suspected_codes
from wardround.client.reading.numbers import parse
from wardround.client.reading.words import NO_YES, meaning, number_text, value_key
from wardround.common.errors import InputError
from wardround.common.io.formatting import brief
from wardround.common.study.variables import MAX_LEVELS

_MAX_CLASSES = 10


def draft_target(column: Pooled, floor: int, positive: list[str], *, auxiliary: bool = False) -> Drafted:
    """`positive` are the events that the author names. Which way round an `auxiliary` target is matters little."""
    if column.kind in ("empty", "date") or (column.kind == "text" and not column.sources and not positive):
        faults = {"empty": "is empty", "date": "contains dates", "text": "has no type in the dictionary"}
        what = faults[column.kind]
        raise InputError(f"Column `{column.name}` {what}, so it cannot be predicted. Name another column.")
    if positive:
        drafted = _with_positive(column, floor, positive)
    elif is_number(column, floor) and not _are_classes(column, floor):
        if column.sources and len(np.unique(column.ordered)) < 2:
            raise InputError(f"Column `{column.name}` has one value only. Add tables in which it varies.")
        drafted = Drafted({"type": "regression"})
        if 0 < len(np.unique(column.ordered)) <= _MAX_CLASSES:
            drafted.remarks.append("It is drafted as a number. For classes, change `type` or use --positive.")
    else:
        drafted = _classes(column, floor, auxiliary)
    return described(column, drafted, floor)


def _classes(column: Pooled, floor: int, auxiliary: bool) -> Drafted:
    unknown = [name for name in column.common(floor) if is_unknown(name)]
    common = [name for name in column.common(floor) if name not in unknown]
    sides = {meaning(name, NO_YES) for name in column.levels if not is_unknown(name)}
    if column.is_no_yes(floor) or sides in ({0}, {0, 1}):
        return _without(unknown, Drafted({"type": "binary"}))
    if not 2 <= len(common) <= MAX_LEVELS or column.kind in ("text", "identifier"):
        raise InputError(
            f"Column `{column.name}` is not a number, and does not have a few classes of {floor} or more patients. "
            "Name the values that count as an event with --positive."
        )
    if len(common) > 2:
        remark = f"It is drafted as {len(common)} classes. For a risk, name the events with --positive."
        drafted = Drafted({"type": "multiclass", "levels": common}, [remark])
    else:
        event = event_of(*common) or (common[1] if set(common) in ({"0", "1"}, {"-1", "1"}) else None)
        if not event and not auxiliary:
            raise InputError(
                f"Column `{column.name}` has the values {common[0]} and {common[1]}. It is not clear which is the "
                f'event. Name it with --positive "{common[0]}" or --positive "{common[1]}".'
            )
        event = event or min(common, key=column.levels.__getitem__)
        keys = {"type": "binary", "positive": [event], "negative": [name for name in common if name != event]}
        drafted = Drafted(keys, [f"{event} is taken as the event. If that is wrong, use --positive."])
    if len(common) + len(unknown) < len(column.levels):
        drafted.remarks.append(RARE)
    return _without(unknown, drafted)


def _without(unknown: list[str], drafted: Drafted) -> Drafted:
    if unknown:
        drafted.keys["missing"] = unknown
        drafted.remarks.append(f"These values mean unknown, and count as missing: {brief(unknown)}.")
    return drafted


def _with_positive(column: Pooled, floor: int, given: list[str]) -> Drafted:
    values = [
        part.strip() for text in given for part in ([text] if _level(column, text) else text.split(","))
    ]
    absent = [value for value in values if not _level(column, value)]
    if len(absent) == len(values) and column.levels:
        held = ", ".join(column.common(floor)[:_MAX_CLASSES])
        raise InputError(f"--positive {given[0]}: column `{column.name}` has no such value. It has {held}.")
    positive = list(dict.fromkeys(_level(column, value) or value for value in values))
    sides = {meaning(value, NO_YES) for value in positive} if column.is_no_yes(floor) else set()
    others = [
        name for name in column.levels if name not in positive and meaning(name, NO_YES) not in sides - {None}
    ]
    if column.levels and not others:
        raise InputError(f"--positive names every value of `{column.name}`. Name only the events.")
    drafted = Drafted({"type": "binary", "positive": positive})
    drafted.remarks += [f"No row has the positive value {value}." for value in absent if column.sources]

    codes = set(map(number_text, suspected_codes(column.ordered))) if len(others) > 1 else set()
    unknown = [name for name in others if is_unknown(name) or name in codes]
    events = sum(column.levels.get(name, 0) for name in positive)
    doubtful = [name for name in others if may_be_event(name, column.levels[name], positive, events)]
    rest = [name for name in others if name not in (*unknown, *doubtful)]
    # A rare value may not be named. Among numbers, the rest of the scale is known without its names.
    negative = [name for name in rest if column.levels[name] >= floor]
    if len(negative) > MAX_LEVELS or (len(negative) < len(rest) and all(map(parse, rest))):
        negative = []
    if negative:
        drafted.keys["negative"] = negative
    if len(negative) > 1:
        drafted.remarks.append(f"These values count as no event: {brief(negative)}. Remove any wrong one.")
    if named := [name for name in doubtful if column.levels[name] >= floor]:
        drafted.remarks.append(
            f"These values may be events too. They count as missing until you add them to `positive`: {brief(named)}."
        )
    return _without([name for name in unknown if column.levels[name] >= floor], drafted)


def _level(column: Pooled, value: str) -> str | None:
    """The level that a value names: by its spelling, as a labelled code, or as another word for yes."""
    key = value_key(column.entry.labels.get(value_key(value), value))
    side = meaning(value, NO_YES)
    alike = (name for name in column.levels if value_key(name) == key)
    same_side = (name for name in column.levels if side is not None and meaning(name, NO_YES) == side)
    return next(alike, None) or next(same_side, None)


def _are_classes(column: Pooled, floor: int) -> bool:
    distinct = np.unique(column.ordered)
    if column.entry.unit or not 0 < len(distinct) <= 5 or (distinct % 1).any():
        return False
    return len(column.common(floor)) == len(distinct) > 1 or distinct.tolist() == [0]
