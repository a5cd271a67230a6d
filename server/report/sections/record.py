"""What left the sites, and the study as it ran."""

import math
from collections.abc import Iterator

import tomlkit

from wardround.common.io.formatting import counted
from wardround.server.report.blocks import Block, Cell, ReportTable, Text
from wardround.server.results.file import Json

CAUTION = (
    "This is disclosure control, not differential privacy. Totals still describe patients, and a model is not"
    " anonymous. Exact counts can be subtracted from those of a run on changed data."
)


def privacy(results: Json) -> Iterator[Block]:
    floor = counted(results["privacy"]["floor"], "patient")
    limits = "No patient's row left a site."
    if results["privacy"]["floor"] == 1:
        limits = "No table left a site, but single patients' values may have left."
    if results["privacy"]["noise"]:
        limits += (
            " Sums over several sites were sent with masks (secure aggregation). Sums included noise of at least one"
            " patient's contribution, except those for the pooled patient characteristics. A site's own numbers"
            " of rows, patients and outcomes are also exact, unless marked with ≈. Anything that a site sent without a"
            f" mask is based on at least {floor} (the floor, or minimum cell size)."
        )
    else:
        limits += f" Each released number is based on at least {floor} (the floor, or minimum cell size)."
    notes = [note["text"] for note in results["attention"] if note["topic"] == "privacy"]
    yield Text([limits, *notes, CAUTION])
    traffic = [site["traffic"] for site in results["sites"]]
    rows: list[list[Cell]] = [
        [name, text, sum(each["replies"].get(name, 0) for each in traffic)]
        for name, text in results["privacy"]["replies"].items()
    ]
    yield ReportTable("replies", "Kinds of reply", ["Reply", "What it holds", "Sent"], rows, words=(0, 1))
    rows = []
    for site, each in zip(results["sites"], traffic, strict=True):
        kilobytes = [math.ceil(each[way] / 1000) for way in ("sent_bytes", "received_bytes")]
        rows.append([site["name"], site["floor"], sum(each["replies"].values()), *kilobytes])
    note = f"In {counted(results['rounds'], 'round')}. Each site's own log lists every reply."
    header = ["Site", "Floor", "Replies", "Sent (kB)", "Received (kB)"]
    yield ReportTable("traffic", "Traffic by site", header, rows, note)


def study_file(results: Json) -> Iterator[Block]:
    study = results["study"]
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    yield Text([f"Seed {study['seed']}, engine {results['engine']}; {versions}."])
    # Sections are written one by one, since tomlkit slows down on a table with thousands of keys.
    head = {key: value for key, value in study.items() if key not in ("sources", "variables")}
    parts = [head | {"outcome": _declared(study["outcome"])}]
    for section in ("sources", "variables"):
        parts += [{section: {name: _declared(column)}} for name, column in study.get(section, {}).items()]
    text = "\n".join(tomlkit.dumps(_without_none(part)) for part in parts)
    yield Text([text], "The study as it ran, with defaults filled in", code=True)


def _declared(column: Json) -> Json:
    return {key: value for key, value in column.items() if value}


def _without_none(section: Json) -> Json:
    """TOML has no null; a key that is left out means the same."""
    return {
        key: _without_none(value) if isinstance(value, dict) else value
        for key, value in section.items()
        if value is not None
    }
