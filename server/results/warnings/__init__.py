"""What a reader of the results must not miss, in plain sentences, each with what to do."""

from wardround.server.results.file import Json
from wardround.server.results.warnings import columns, performance, sites
from wardround.server.study.findings import Findings


def attention(found: Findings, results: Json) -> list[dict[str, str]]:
    notes = [
        *columns.doubts(found),
        *performance.notes(found, results),
        *sites.notes(found, results),
        *columns.notes(found, results),
    ]
    return [note.as_json() for note in notes]
