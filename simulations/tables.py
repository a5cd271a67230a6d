"""A simulation's tables, each read and harmonized as its own hospital would."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from wardround.client.answering.prepared import Prepared, floored
from wardround.client.reading import Source, find_site_tables, open_table
from wardround.common.errors import InputError, Refusal
from wardround.common.io.formatting import brief
from wardround.common.study.study import Study
from wardround.server.results.note import Note
from wardround.server.study.folds import SiteSize

MAX_SITES = 2000

Tables = str | Path | Mapping[str, Source]


def prepare_sites(sites: Tables | None, study: Study) -> list[Prepared]:
    """A fault is raised here in full, since whoever simulates a site holds its table."""
    if not isinstance(sites, str | Path | Mapping | None):
        raise InputError('Give the sites as a folder, or by name, as in {"north": table, "south": table}.')
    if sites is None:
        raise InputError("A simulation needs the sites' tables. Name their folder with --sites.")
    tables = (
        {str(name): t for name, t in sites.items()}
        if isinstance(sites, Mapping)
        else find_site_tables(Path(sites))
    )
    if not 0 < len(tables) <= MAX_SITES:
        raise InputError(
            f"A study takes 1 to {MAX_SITES} sites, and this one has {len(tables)}. Merge or add some."
        )

    def prepare(name: str) -> Prepared:
        table, settings = open_table(tables[name], name)
        try:
            return Prepared.of(name, table, study, settings)
        except Refusal as refusal:
            raise InputError(f"Site {name} refuses: {refusal}") from None

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(prepare, sorted(tables)))


def members(sites: Sequence[Prepared]) -> dict[str, SiteSize]:
    """What their greetings will say."""
    return {data.name: SiteSize(data.rough_sizes[1], data.floor, data.empty) for data in sites}


def overlaps(sites: Sequence[Prepared], by_site: bool) -> list[dict[str, str]]:
    """Notes on patients that sites have in common. Only a simulation can tell, since real sites share no rows."""
    notes, by_content = [], dict[bytes, list[str]]()
    for data in sites:
        if len(data.values) >= data.floor:
            by_content.setdefault(data.secret, []).append(data.name)
    if copies := [" = ".join(names) for names in by_content.values() if len(names) > 1]:
        text = (
            f"Some sites have the same table, which makes the model seem better than it is: {brief(copies)}."
        )
        notes.append(Note("validation", text, "Remove the copies."))
    ids = [np.unique(data.ids) for data in sites if data.ids is not None]
    if by_site and ids and (shared := (np.unique(np.concatenate(ids), return_counts=True)[1] > 1).sum()):
        text = (
            f"{floored(shared, max(data.floor for data in sites)) or 'A few'} patient "
            "ids occur at more than one site."
        )
        action = "If they are the same people, holding out a site does not keep them apart; kfold does."
        notes.append(Note("validation", text, action))
    return [note.as_json() for note in notes]
