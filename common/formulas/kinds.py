"""Putting terms together so that their kinds fit: no sum of a date and a stage, and no level that does not exist."""

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from wardround.common.formulas.operations import OPERATIONS, Kind
from wardround.common.formulas.terms import Term
from wardround.common.io.formatting import brief
from wardround.common.study.variables import Column

MISSING = Term("constant", "number", text="missing", values=(np.nan,))
NO_YES = {"no": 0, "n": 0, "false": 0, "0": 0, "yes": 1, "y": 1, "true": 1, "1": 1}
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9])?", re.ASCII)
_CALLED = {"number": "a number", "condition": "a condition", "level": "a category", "date": "a date"}


class Misfit(ValueError):
    """The parser adds where in the formula it is."""


def nearest(name: str, known: Collection[str]) -> str:
    folded = {other.casefold(): other for other in known}
    close = difflib.get_close_matches(name.casefold(), folded, 1)
    return f"Did you mean `{folded[close[0]]}`?" if close else f"Choose from {brief(known, 15)}."


def constant(value: float | str) -> Term:
    if isinstance(value, str):
        return Term("constant", "level", text=f'"{value}"', values=(0,), levels=(value,))
    if isinstance(value, bool):
        return Term("constant", "condition", text="yes" if value else "no", values=(float(value),))
    return Term("constant", "number", text=f"{value:.15g}", values=(float(value),))


def column(name: str, declared: Column) -> Term:
    if declared.levels:
        ordered = getattr(declared, "ordered", False)
        return Term("column", "level", text=name, levels=tuple(declared.levels), ordered=ordered)
    kinds: dict[str, Kind] = {"binary": "condition", "date": "date"}
    return Term("column", kinds.get(declared.value_type, "number"), text=name)


def apply(name: str, *parts: Term) -> Term:
    operation = OPERATIONS[name]
    if operation.takes:
        parts = tuple(convert(part, operation.takes) for part in parts)
    elif name == "if":
        parts = (convert(parts[0], "condition"), *_alike(parts[1:], new_levels=True))
    elif name != "known":
        parts = _alike(parts, new_levels=False)
        if parts[0].kind == "level" and not parts[0].ordered and name not in ("==", "!=", "in"):
            raise Misfit(f"{parts[0].words} has no order. Compare it with == or `in`, or set ordered = true.")
    if operation.gives:
        return Term(name, operation.gives, parts)
    return Term(name, parts[-1].kind, parts, levels=parts[-1].levels, ordered=parts[-1].ordered)


def joined(sign: str, parts: list[Term]) -> Term:
    """In halves, so that a long list of alternatives makes no deep tree."""
    half = (len(parts) + 1) // 2
    return apply(sign, joined(sign, parts[:half]), joined(sign, parts[half:])) if parts[1:] else parts[0]


def convert(term: Term, kind: Kind) -> Term:
    """A condition counts as 0 or 1, and so do levels that spell no and yes. Levels that are numbers count as those."""
    if term.kind == kind:
        return term
    if term is MISSING or (term.kind, kind) == ("condition", "number"):
        return Term("constant", kind, text=term.text, values=term.values) if term is MISSING else term
    if term.kind == "level" and kind == "number" and _are_numbers(term):
        return _recode(term, kind, [float(level) for level in term.levels])
    if term.kind == "level" and kind in ("number", "condition") and _are_no_yes(term):
        return _recode(term, kind, [NO_YES[level.casefold()] for level in term.levels])
    if term.operation == "constant" and term.kind == "level" and kind == "date":
        return Term("constant", kind, text=term.levels[0], values=(_seconds(term.levels[0]),))
    cures = {
        "level": f" Compare it with one of its levels, as in == '{term.levels[0] if term.levels else ''}'.",
        "date": " Use days(FROM, TO) or years(FROM, TO).",
        "number": " Compare it with something, as in > 0." * (kind == "condition"),
    }
    cure = "" if term.operation == "constant" else cures.get(term.kind, "")
    raise Misfit(f"{term.words} is {_CALLED[term.kind]}, but {_CALLED[kind]} is needed here.{cure}")


def fitted_to(term: Term, declared: Column) -> Term:
    """A whole formula, so that it gives the codes of the column that it defines."""
    levels = tuple(declared.levels)
    if declared.value_type in ("number", "date"):
        return convert(term, "date" if declared.value_type == "date" else "number")
    if levels and term.operation == "band":
        if len(term.parts) != len(levels):
            raise Misfit(f"its cuts make {len(term.parts)} bands, but there are {len(levels)} `levels`.")
        return term
    if levels and term.kind == "level":
        return _with_levels(term, levels)
    if levels and term.kind == "number" and all(map(_PLAIN_NUMBER.fullmatch, levels)):
        return replace(term, levels=levels)  # Its values are looked up among the levels.
    if declared.value_type != "binary":
        raise Misfit(f"it gives {_CALLED[term.kind]}. For levels, write 'A' if ... else 'B', or use band().")
    if term.kind == "number":
        return replace(term, levels=("0", "1"))
    yes_first = bool(levels) and NO_YES.get(levels[0].casefold()) == 1
    return (
        _recode(term, "condition", [1, 0])
        if yes_first and term.kind == "condition"
        else convert(term, "condition")
    )


def _alike(terms: Sequence[Term], new_levels: bool) -> tuple[Term, ...]:
    """Terms that are compared or chosen between, in one kind and with one coding."""
    known = [term for term in terms if term is not MISSING] or [MISSING]
    lead = next((term for term in known if term.columns), known[0])
    kinds = {term.kind for term in known}
    if lead.kind == "level" and not new_levels and not _are_numbers(lead):
        # 1 may be the name of a level, as among 1, 2a and 2b.
        terms = [
            constant(t.text) if t.operation == "constant" and t.text in lead.levels else t for t in terms
        ]
        kinds = {term.kind for term in terms if term is not MISSING}
    if kinds != {"level"}:
        kind = next(kind for kind in ("date", "number", "condition") if kind in kinds)
        return tuple(convert(term, kind) for term in terms)
    others = (level for term in terms if new_levels or term.columns for level in term.levels)
    levels = tuple(dict.fromkeys([*lead.levels, *others]))
    ordered = lead.ordered and levels == lead.levels
    return tuple(replace(_with_levels(term, levels), ordered=ordered) for term in terms)


def _with_levels(term: Term, levels: tuple[str, ...]) -> Term:
    if strays := [level for level in term.levels if level not in levels]:
        raise Misfit(f"there is no level `{strays[0]}`. {nearest(strays[0], levels)}")
    return replace(_recode(term, "level", [levels.index(level) for level in term.levels]), levels=levels)


def _recode(term: Term, kind: Kind, values: Sequence[float]) -> Term:
    return Term("recode", kind, (term,), values=tuple(values))


def _are_numbers(term: Term) -> bool:
    return all(map(_PLAIN_NUMBER.fullmatch, term.levels))


def _are_no_yes(term: Term) -> bool:
    return all(level.casefold() in NO_YES for level in term.levels)


def _seconds(text: str) -> float:
    try:
        date = datetime.fromisoformat(text)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise Misfit(f"'{text}' is not a date. Write it as '2020-12-31'.") from None
