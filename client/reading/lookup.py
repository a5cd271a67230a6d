"""Finding the column that a person names."""

import difflib
from collections.abc import Collection

from wardround.client.matching import name_key
from wardround.client.reading.table import Table
from wardround.common.errors import InputError
from wardround.common.io.formatting import brief


def find_column(table: Table, name: str, option: str) -> str:
    """The column that a user names with an option."""
    found = [name] if name in table.cells else alike(name, table.cells)
    if len(found) != 1:
        raise no_such_column(table.source, name, option, list(table.cells))
    return found[0]


def no_such_column(source: str, name: str, option: str, names: list[str]) -> InputError:
    folded = {other.casefold(): other for other in names}
    if close := difflib.get_close_matches(name.casefold(), folded):
        hint = f"Did you mean {' or '.join(f'`{folded[key]}`' for key in close)}?"
    else:
        hint = f"Choose one of {brief(names, 30)}."
    return InputError(f"{option} {name}: there is no such column in {source}. {hint}")


def alike(name: str, sources: Collection[str]) -> list[str]:
    return [source for source in sources if name_key(source) == name_key(name)]
