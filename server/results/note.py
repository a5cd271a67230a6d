"""One entry under "What needs attention"."""

from collections.abc import Collection
from typing import NamedTuple

from wardround.common.io.formatting import brief


class Note(NamedTuple):
    topic: str
    finding: str
    action: str  # What to do.

    def as_json(self) -> dict[str, str]:
        return {"topic": self.topic, "text": f"{self.finding} {self.action}", "action": self.action}


def listing(topic: str, title: str, names: Collection[str], action: str, most: int = 8) -> list[Note]:
    """The note "Title: names.", or none if there are no names."""
    return [Note(topic, f"{title}: {brief(names, most)}.", action)] if names else []
