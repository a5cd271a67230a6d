"""A name of its own for each column, where the header repeats a name or takes two rows."""

import re
from collections import Counter
from collections.abc import Sequence

from wardround.client.reading.cells import ESCAPED
from wardround.client.reading.header import Row


def tidy(cells: Row) -> list[str]:
    return [re.sub(ESCAPED, r"\1", " ".join(cell.split())) for cell in cells]


def under_groups(groups: Row, names: Row) -> list[str]:
    """Each name after its group's, as `Visit 1 SBP`. A group's name stands over its first column only."""
    padded = [*groups, *[""] * len(names)][: len(names)]
    spread: list[str] = []
    for own in padded:
        spread.append(own or "".join(spread[-1:]))
    return [
        f"{group} {name}".strip() if name and name != group else own
        for group, name, own in zip(spread, names, padded, strict=True)
    ]


def distinct_names(names: Sequence[str], above: Row) -> tuple[list[str], dict[str, list[str]]]:
    """The names made distinct, by the row above or else by counting, and what each repeated name became."""
    counts = Counter(names)
    if len(counts) == len(names):
        return list(names), {}
    grouped = under_groups(above, names)
    distinct = [long if counts[name] > 1 else name for name, long in zip(names, grouped, strict=True)]
    if len(set(distinct)) < len(distinct):
        seen: Counter[str] = Counter()
        distinct = []
        for name in names:
            seen[name] += 1
            distinct.append(f"{name} ({seen[name]})" if counts[name] > 1 else name)
    repeated: dict[str, list[str]] = {}
    for name, own in zip(names, distinct, strict=True):
        if counts[name] > 1:
            repeated.setdefault(name, []).append(own)
    return distinct, repeated
