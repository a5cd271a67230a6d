"""Keys of a study that are replaced from outside its file, by `--set` or by an arm."""

import tomllib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from wardround.common.errors import InputError


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `KEY=VALUE` pairs, where a value is TOML or else a plain string."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write it as KEY=VALUE, such as model.kind=mart.")
        try:
            overrides[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            overrides[key.strip()] = text.strip()
    return overrides


def flatten(overrides: Mapping[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    for key, value in overrides.items():
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def replace_keys(
    content: dict[str, Any], changes: Mapping[str, Any], columns: Collection[str], source: str
) -> None:
    """In place. `changes` has dotted keys."""
    for key, value in changes.items():
        section = content
        *path, last = _split_key(key, columns)
        for part in path:
            section = section.setdefault(part, {})
            if not isinstance(section, dict):
                raise InputError(f"{source}: `{part}` has no keys, so `{key}` cannot be set.")
        section[last] = value


def _split_key(key: str, columns: Iterable[str]) -> list[str]:
    """Split at dots, except those inside a column's name."""
    section, _, rest = key.partition(".")
    for name in sorted(columns, key=len, reverse=True):
        if "." in name and f"{rest}.".startswith(f"{name}."):
            return [section, name, *filter(None, rest[len(name) :].split("."))]
    return key.split(".")
