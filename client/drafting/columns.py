"""Drafting what the study says of one column. No value that fewer patients than the floor share is named."""

from pathlib import PurePath

import numpy as np

from wardround.client.drafting.pooling import Pooled
from wardround.client.drafting.writing import Drafted, toml_key
from wardround.client.quality.missing_codes import suspected_codes
from wardround.client.reading.numbers import parse
from wardround.client.reading.words import NO_YES, meaning, number_text, value_key
from wardround.common.errors import InputError
from wardround.common.variables import MAX_LEVELS
from wardround.common.wording import brief

_MAX_CLASSES = 10
_RARE = "Rare values, such as a code for no answer, are not named and count as missing."
_EVENTS = {
    *("dead", "died", "death", "deceased", "expired"),
    *("case", "event", "malignant", "relapse", "abnormal"),
}


def reason_to_leave_out(column: Pooled, floor: int) -> str:
    reasons = {"identifier": "an identifier", "date": "a date or time", "text": "free text", "empty": "empty"}
    if column.kind == "text" and not column.sources:
        return "free text, or of no stated type"
    if column.kind in reasons:
        return reasons[column.kind]
    if not column.sources:
        return ""
    if len(np.unique(column.ordered) if column.kind == "number" else column.levels) < 2:
        return "constant"
    if column.tells_the_site:
        return "constant within each table, so it only tells the site"
    if _is_number(column, floor) or column.is_no_yes(floor):
        return ""
    return "" if len(column.common(floor)) > 1 else f"without two values that {floor} patients share"


def draft_variable(column: Pooled, floor: int) -> Drafted:
    if _is_number(column, floor):
        return _described(column, Drafted({"type": "number"}), floor)
    # `level_aliases`, the cure for another coding, needs the levels spelled out.
    if column.is_no_yes(floor) and not (column.coded_otherwise and len(column.levels) == 2):
        return _described(column, Drafted({"type": "binary"}), floor)
    levels = sorted(column.common(floor), key=lambda name: -column.levels[name])[:MAX_LEVELS]
    if not levels:
        raise InputError(
            f"Column `{column.name}` holds no numbers, and no value that {floor} patients share, "
            "so it cannot be an input. Leave it out, or derive a number or a category from it."
        )
    levels = [name for name in column.levels if name in levels]
    two = len(levels) == 2 and (len(column.levels) == 2 or _are_answers(column, levels))
    drafted = Drafted({"type": "binary" if two else "category", "levels": levels})
    if len(levels) < len(column.levels):
        drafted.remarks.append(_RARE)
    return _described(column, drafted, floor)


def draft_target(column: Pooled, floor: int, positive: list[str]) -> Drafted:
    if column.kind in ("empty", "date") or (column.kind == "text" and not column.sources and not positive):
        faults = {"empty": "is empty", "date": "holds dates", "text": "has no type in the dictionary"}
        what = faults[column.kind]
        raise InputError(f"Column `{column.name}` {what}, so it cannot be predicted. Name another column.")
    if positive:
        return _described(column, _with_positive(column, floor, positive), floor)
    if _is_number(column, floor) and not _are_classes(column, floor):
        if column.sources and len(np.unique(column.ordered)) < 2:
            raise InputError(f"Column `{column.name}` has one value only. Add tables in which it varies.")
        few = 0 < len(np.unique(column.ordered)) <= _MAX_CLASSES
        remarks = ["It is drafted as a number. If its values are classes, say so, or use --positive."] * few
        return _described(column, Drafted({"type": "regression"}, remarks), floor)
    common = column.common(floor)
    if column.is_no_yes(floor) or {meaning(name, NO_YES) for name in column.levels} == {0}:
        return _described(column, Drafted({"type": "binary"}), floor)
    if not 2 <= len(common) <= MAX_LEVELS or column.kind in ("text", "identifier"):
        raise InputError(
            f"Column `{column.name}` has neither numbers nor a few classes of {floor} patients or more. "
            "Name the values that count as an event with --positive."
        )
    if len(common) == 2:
        event = min(common, key=lambda name: (value_key(name) not in _EVENTS, column.levels[name]))
        keys = {"type": "binary", "positive": [event], "negative": [name for name in common if name != event]}
        drafted = Drafted(
            keys, [f"{event} is taken as the event. If it is not, swap the two, or use --positive."]
        )
    else:
        remark = f"It is drafted as {len(common)} classes. For a risk, name the events with --positive."
        drafted = Drafted({"type": "multiclass", "levels": common}, [remark])
    if len(common) < len(column.levels):
        drafted.remarks.append(_RARE)
    return _described(column, drafted, floor)


def _with_positive(column: Pooled, floor: int, given: list[str]) -> Drafted:
    def level(value: str) -> str | None:
        """The level that a value names: by its spelling, as a labelled code, or as another word for yes."""
        key = value_key(column.entry.labels.get(value_key(value), value))
        side = meaning(value, NO_YES) if column.is_no_yes(floor) else None
        alike = (
            n
            for n in column.levels
            if value_key(n) == key or (side is not None and meaning(n, NO_YES) == side)
        )
        return next(alike, None)

    values = [part.strip() for value in given for part in ([value] if level(value) else value.split(","))]
    absent = [value for value in values if not level(value)]
    if len(absent) == len(values) and column.levels:
        held = ", ".join(column.common(floor)[:_MAX_CLASSES])
        raise InputError(f"--positive {given[0]}: column `{column.name}` has no such value. It holds {held}.")
    positive = list(dict.fromkeys(level(value) or value for value in values))
    sides = {meaning(value, NO_YES) for value in positive} if column.is_no_yes(floor) else set()
    negative = [name for name in column.levels if name not in positive and meaning(name, NO_YES) not in sides]
    if column.levels and not negative:
        raise InputError(
            f"--positive names every value of `{column.name}`. Leave out those that are no event."
        )
    drafted = Drafted({"type": "binary", "positive": positive})
    drafted.remarks += [f"No row has the positive value {value}." for value in absent if column.sources]
    # Naming the other values lets a site with another coding be noticed, but a rare one may not be named.
    if 0 < len(negative) <= _MAX_CLASSES and all(column.levels[name] >= floor for name in negative):
        drafted.keys["negative"] = negative
    return drafted


def _is_number(column: Pooled, floor: int) -> bool:
    """What may be a count or a score with a rare value stays a number, which loses and names nothing."""
    if column.kind == "number" or not column.sources:
        return column.kind == "number"
    if not column.profiles or not all(profile.numbers for profile in column.coded):
        return False
    if column.kind not in ("binary", "category"):
        return True
    rare = any(count < floor and parse(name) for name, count in column.levels.items())
    return rare and not (column.entry.labels or column.is_no_yes(floor) or column.stacked.holds_codes)


def _are_answers(column: Pooled, levels: list[str]) -> bool:
    """Whether every other value of the column is a suspected code for missing."""
    return column.levels.keys() - levels <= set(map(number_text, suspected_codes(column.ordered)))


def _are_classes(column: Pooled, floor: int) -> bool:
    distinct = np.unique(column.ordered)
    if column.entry.unit or not 0 < len(distinct) <= 5 or (distinct % 1).any():
        return False
    return len(column.common(floor)) == len(distinct) > 1 or distinct.tolist() == [0]


def _described(column: Pooled, drafted: Drafted, floor: int) -> Drafted:
    entry, numeric = column.entry, drafted.keys["type"] in ("number", "regression")
    written = next((p.numbers.unit for p in column.profiles if p.numbers and p.numbers.unit), "")
    facts = {
        "description": entry.description,
        "unit": (entry.unit or written) if numeric else "",
        "range": list(entry.range) if entry.range and numeric else [],
        "aliases": column.aliases,
        "missing": [*column.missing, *(() if column.sources else entry.missing)],
    }
    drafted.keys |= {key: value for key, value in facts.items() if value}
    suspected = {number_text(code): rows for code, rows in suspected_codes(column.ordered).items()}
    suspected = {code: rows for code, rows in suspected.items() if code not in entry.labels}
    if codes := [code for code, rows in suspected.items() if rows >= floor]:
        drafted.remarks.append(f"If {' or '.join(codes)} means missing, add missing = [{', '.join(codes)}].")
    if numeric and len(codes) < len(suspected):
        drafted.remarks.append("A rare value may be a code for missing. `wardround check` shows it.")
    if not numeric and column.coded_otherwise:
        drafted.remarks.append(_other_coding(column, drafted, floor))
    if column.aliases:
        drafted.remarks.append(f"It is joined with {', '.join(column.aliases)}, for the same label and unit.")
    return drafted


def _other_coding(column: Pooled, drafted: Drafted, floor: int) -> str:
    """How to bring in the tables with another coding. Only a person knows which value is which."""
    where = brief((PurePath(profile.table.source).name for profile in column.coded_otherwise), 3)
    counts = column.count_levels(column.coded_otherwise)
    theirs = [name for name, count in counts.items() if count >= floor][:_MAX_CLASSES]
    ours = drafted.keys.get("levels") or ["no", "yes"]
    pairs = ", ".join(f'{toml_key(name)} = "?"' for name in theirs or ["VALUE"])
    cure = (
        f"write levels = {{ {pairs} }} under [columns.{toml_key(column.name)}] in that site's TOML, "
        f"with {' or '.join(ours[:_MAX_CLASSES])} for each ?"
    )
    if theirs and "levels" in drafted.keys and not counts.keys() & column.levels.keys():
        aliases = ", ".join(f'{toml_key(name)} = ["?"]' for name in ours[:_MAX_CLASSES])
        cure = f"add level_aliases = {{ {aliases} }} in the study, with {' or '.join(theirs)} for each ?; or {cure}"
    return (
        f"It is coded otherwise in {where}, and is not guessed. Once you know which value is which, {cure}."
    )
