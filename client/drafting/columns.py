"""Drafting what the study says of one column. No value that fewer patients than the floor share is named."""

from pathlib import PurePath

from wardround.client.drafting.ordering import ORDERED, in_order
from wardround.client.drafting.pooling import Pooled
from wardround.client.drafting.writing import Drafted
from wardround.client.quality.forms import are_pairs
from wardround.client.quality.missing_codes import suspected_codes
from wardround.client.quality.names import BOOKKEEPING_NAME, spaced
from wardround.client.quality.snippets import toml_key
from wardround.client.reading.numbers import parse
from wardround.client.reading.redcap import is_bookkeeping
from wardround.client.reading.words import labels_a_gap, number_text
from wardround.common.errors import InputError
from wardround.common.io.formatting import brief
from wardround.common.study.variables import MAX_LEVELS

_MAX_CLASSES = 10
_MADE_BY_PROGRAMS = ("filter_$", "_merge")  # by SPSS and by Stata
RARE = "Rare values, such as a code for no answer, are not listed and count as missing."


def reason_to_leave_out(column: Pooled, floor: int) -> str:
    if (
        BOOKKEEPING_NAME.fullmatch(spaced(column.name))
        or column.name in _MADE_BY_PROGRAMS
        or (column.sources and any(is_bookkeeping(site.table, source) for site, source in column.sources))
    ):
        return "bookkeeping, not data about the patient"
    reasons = {"identifier": "an identifier or a row number", "date": "a date or time", "empty": "empty"}
    if column.kind == "text":
        return _why_text_is_no_input(column) if column.sources else "free text, or of no stated type"
    if column.kind in reasons:
        return reasons[column.kind]
    if not column.sources:
        return ""
    if len({*column.ordered[:1], *column.ordered[-1:]} if column.kind == "number" else column.levels) < 2:
        return "constant"
    if column.tells_the_site:
        return "constant within each table, so it only identifies the site"
    if is_number(column, floor) or column.is_no_yes(floor):
        return ""
    return "" if len(column.common(floor)) > 1 else f"fewer than two values that {floor} patients share"


def _why_text_is_no_input(column: Pooled) -> str:
    sample = column.stacked.levels.names[:100]
    if are_pairs(sample):
        return "two numbers in each cell, which must be split into two columns"
    if column.stacked.is_code or not any(" " in text for text in sample):
        return "too many different values for a category, so group them first"
    if all(text[0].isdigit() for text in sample):
        return "numbers with other text, which is not understood"
    return "free text"


def draft_variable(column: Pooled, floor: int) -> Drafted:
    if is_number(column, floor):
        return described(column, Drafted({"type": "number"}), floor)
    # `level_aliases`, the cure for another coding, needs the levels spelled out.
    if column.is_no_yes(floor) and not (column.coded_otherwise and len(column.levels) == 2):
        return described(column, Drafted({"type": "binary"}), floor)
    levels = sorted(column.common(floor), key=lambda name: -column.levels[name])[:MAX_LEVELS]
    if not levels:
        raise InputError(
            f"Column `{column.name}` has no numbers, and no value that {floor} patients share, "
            "so it cannot be an input. Leave it out, or make a number or a category from it."
        )
    levels = [name for name in column.levels if name in levels]
    two = len(levels) == 2 and (len(column.levels) == 2 or _are_answers(column, levels))
    drafted = Drafted({"type": "binary" if two else "category", "levels": levels})
    if len(levels) > 2 and (ordered := in_order(f"{column.name} {column.entry.description}", levels)):
        drafted.keys |= {"levels": ordered, "ordered": True}
        drafted.remarks.append(ORDERED)
    if len(levels) < len(column.levels):
        drafted.remarks.append(RARE)
    return described(column, drafted, floor)


def is_number(column: Pooled, floor: int) -> bool:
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


def described(column: Pooled, drafted: Drafted, floor: int) -> Drafted:
    entry = column.entry
    numeric = drafted.keys["type"] in ("number", "regression")
    facts = {
        "description": entry.description,
        "unit": column.unit if numeric else "",
        "range": list(column.range or []) if numeric else [],
        "aliases": column.aliases,
        "missing": [
            *column.missing,
            *drafted.keys.get("missing", []),
            *([] if column.sources else entry.missing),
        ],
    }
    drafted.keys |= {key: value for key, value in facts.items() if value}
    suspected = {number_text(code): rows for code, rows in suspected_codes(column.ordered).items()}
    for code in (*entry.labels, *facts["missing"]):
        suspected.pop(code, None)
    if codes := [code for code, rows in suspected.items() if rows >= floor]:
        drafted.remarks.append(f"If {' or '.join(codes)} means missing, add missing = [{', '.join(codes)}].")
    if numeric and len(codes) < len(suspected):
        drafted.remarks.append("A rare value may be a code for missing. `wardround check` shows it.")
    read = [profile.numbers for profile in column.profiles if numeric and profile.numbers]
    if any(numbers.undetected for numbers in read):
        drafted.remarks.append('A result such as "not detected" is read as 0.')
    if numeric and any(map(labels_a_gap, entry.labels.values())):
        drafted.remarks.append('Codes with a label such as "Not asked" count as missing.')
    if not numeric and column.coded_otherwise:
        drafted.remarks.append(_other_coding(column, drafted, floor))
    if column.aliases:
        drafted.remarks.append(f"It is joined with {', '.join(column.aliases)}: same label and unit.")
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
    return f"It has other codes in {where}. Find out what each code means. Then {cure}."
