"""The outcome types. Each is one object, which base.py describes, and is imported when a study first names it."""

from importlib import import_module
from typing import TYPE_CHECKING

from wardround.common.outcomes.report_parts import BUILT_IN, ReportParts

if TYPE_CHECKING:
    from wardround.common.outcomes.base import OutcomeType

_types: dict[str, "OutcomeType"] = {}


def register(added: "OutcomeType") -> None:
    _types[added.name] = added


def outcome_type(name: str) -> "OutcomeType":
    if name not in _types:
        if name not in BUILT_IN:
            raise ValueError(
                f"there is no outcome type {name!r}. Choose one of {', '.join(BUILT_IN | _types)}."
            )
        import_module(f"{__name__}.{name}")
    return _types[name]


def report_parts(name: str) -> ReportParts:
    """The same as `outcome_type(name).report`. Importing numpy for that would double the time of `report`."""
    return BUILT_IN.get(name) or outcome_type(name).report
