"""Lines of TOML for people to paste."""

import json
import re
from collections.abc import Mapping


def toml_key(name: str) -> str:
    return name if re.fullmatch("[A-Za-z0-9_-]+", name) else toml_value(name)


def toml_value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{toml_key(key)} = {toml_value(own)}' for key, own in value.items())} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")  # JSON's strings are TOML's too.


def column_setting(name: str, key: str, value: object) -> str:
    """One key of a site's settings for the study's column `name`."""
    return f"[columns.{toml_key(name)}]\n{key} = {toml_value(value)}"
