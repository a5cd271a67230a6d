"""The drafted study as commented TOML."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from wardround.client.quality.snippets import toml_key, toml_value
from wardround.common.io.formatting import event_in_words

_SETTINGS = """
[model]
kind = "trees"  # or "glm", "mart", "gatan", "linear", "naive_bayes"

[validation]
scheme = "leave-site-out"  # or "holdout" (with site = "NAME"), "kfold", "temporal", "none"
"""
_COHORT = """
# To define the cohort here, declare further columns under [sources], dates too, and give variables a `formula`.
# [cohort]
# include = ["age >= 18"]
"""
_ONE_ROW = """
# Each variable is the patient's first known value, unless it has a `take`. Give it a `window` to keep later values out.
[cohort]
one_row = true
"""


@dataclass
class Drafted:
    """A column's keys in the study file, and what its author should look at."""

    keys: dict[str, Any]
    remarks: list[str] = field(default_factory=list)


def write_study(
    outcome: str,
    targets: Mapping[str, Drafted],
    variables: Mapping[str, Drafted],
    id: str | None,
    left_out: Mapping[str, str],
    one_row: bool,
) -> str:
    lines = [
        "# A wardround study. Check each line, then run: wardround run THIS_FILE --sites FOLDER --out RUN",
        "format = 1",
        f"name = {toml_value(f'Predicting {outcome}')}",
        "seed = 0",
        (f"id = {toml_value(id)}" if id else '# id = "COLUMN"') + "  # Keeps a patient's rows in one fold.",
        "",
        "[about]  # For the report's first lines. Say in your own words who the patients are, and what is predicted.",
        'patients = "Patients in the sites\' tables"',
        f"event = {toml_value(event_in_words({'name': outcome} | targets[outcome].keys))}",
        "",
        "[outcome]",
        *_comments(*targets[outcome].remarks),
        f"name = {toml_value(outcome)}",
        *(f"{key} = {toml_value(value)}" for key, value in targets[outcome].keys.items()),
        *_SETTINGS.splitlines(),
        "",
        "# The inputs. Remove any that is not yet known at the time of prediction.",
        "# A variable may also have: description, unit, range = [lowest, highest], aliases, missing.",
        "[variables]",
        *_entries(variables),
    ]
    if auxiliary := {name: drafted for name, drafted in targets.items() if name != outcome}:
        lines += ["", "# Auxiliary targets. They help training, and are never inputs.", "[auxiliary]"]
        lines += _entries(auxiliary)
    lines += (_ONE_ROW if one_row else _COHORT).splitlines()
    if left_out:
        lines += ["", "# Left out. To keep one, add it to [variables], or draft again with --include."]
        for reason, names in by_reason(left_out).items():
            lines += _comments(f"- {reason}: {', '.join(names)}")
    return "\n".join(lines) + "\n"


def by_reason(left_out: Mapping[str, str]) -> dict[str, list[str]]:
    reasons = dict.fromkeys(left_out.values())
    return {reason: [name for name in left_out if left_out[name] == reason] for reason in reasons}


def _entries(columns: Mapping[str, Drafted]) -> list[str]:
    lines = []
    for name, drafted in columns.items():
        lines += _comments(*(f"{name}: {remark}" for remark in drafted.remarks))
        lines.append(f"{toml_key(name)} = {toml_value(drafted.keys)}")
    return lines


def _comments(*remarks: str) -> list[str]:
    printable = ("".join(letter if letter.isprintable() else " " for letter in remark) for remark in remarks)
    # A key to be copied stays on one line.
    whole = (re.sub(r"\w+ = \{.*?\}", lambda key: key[0].replace(" ", "\0"), text) for text in printable)
    lines = (line for text in whole for line in textwrap.wrap(text, 108, subsequent_indent="  "))
    return ["# " + line.replace("\0", " ") for line in lines]
