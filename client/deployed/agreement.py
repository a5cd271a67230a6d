"""What an approval binds besides the study: the site's limits and mapping, as the steward saw them."""

import json
from pathlib import Path
from typing import Self

from wardround.client.answering.prepared import Prepared
from wardround.client.settings import SiteSettings
from wardround.common.io.formatting import brief
from wardround.common.protocol.records import Record, digest
from wardround.common.study.variables import Settings

# Bound one by one below, but for `data`: a new export may have a new name.
_APART = {"format", "floor", "min_partners", "secret", "id", "columns", "data"}


class Agreement(Record):
    floor: int
    min_partners: int
    has_secret: bool
    id: str | None
    columns: dict[str, str | None]  # The site's column for each of the study's.
    withheld: list[str]
    recoding: dict[
        str, str
    ]  # For each of the study's columns, a digest of its units, levels and missing codes.
    other_settings: str  # A digest, so a setting that a later release adds is bound too.

    @classmethod
    def of(cls, table: Prepared, settings: SiteSettings) -> Self:
        notes = table.facts.columns
        return cls(
            floor=table.floor,
            min_partners=table.min_partners,
            has_secret=bool(settings.secret),
            id=table.facts.id_source,
            columns={name: note.source for name, note in notes.items()},
            withheld=[name for name in notes if settings.column(name).source == ""],
            recoding={name: _digest(settings.column(name), {"source", "rejected"}) for name in notes},
            other_settings=_digest(settings, _APART),
        )

    def changes(self, now: "Agreement") -> list[str]:
        """These words go to the coordinator, so they name only the study's own columns."""
        remapped = [
            name
            for name, source in self.columns.items()
            if (source, self.recoding[name]) != (now.columns.get(name), now.recoding.get(name))
        ]
        differs = {
            f"its floor (from {self.floor} to {now.floor})": self.floor != now.floor,
            "its `min_partners`": self.min_partners != now.min_partners,
            "its `secret`": self.has_secret != now.has_secret,
            "its patient column": self.id != now.id,
            "its withheld columns": self.withheld != now.withheld,
            f"its mapping of {brief(remapped)}": bool(remapped),
            "its settings for reading the table": self.other_settings != now.other_settings,
        }
        return [words for words, changed in differs.items() if changed]


def _digest(settings: Settings, without: set[str]) -> str:
    """A file counts by its name, since a container sees it in another folder."""
    content = settings.model_dump(exclude=without, exclude_defaults=True)
    text = json.dumps(
        content, sort_keys=True, default=lambda it: it.name if isinstance(it, Path) else str(it)
    )
    return digest(text.encode())
