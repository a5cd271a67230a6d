"""Ranking matches between two data dictionaries, without any patient's row."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from wardround.client.matching import Term, load_vocabulary, name_key, rank
from wardround.client.reading import Source, Table, open_table, read_entries
from wardround.common.errors import InputError
from wardround.common.io.files import refuse_existing
from wardround.common.io.spreadsheet import write_csv
from wardround.common.study.study import Study

COLUMNS = ["name", "rank", "variable", "score", "status"]


def match(
    dictionary: Source,
    to: Source | Study,
    *,
    out: Path | str | None = None,
    athena: Path | str | None = None,
    ontology: Path | str | None = None,
) -> pd.DataFrame:
    """Suggest which variable each name in a data dictionary means. It reads no patient's row.

    Parameters
    ----------
    dictionary : path or DataFrame
        A table with a column `name`. It may also have `description`, `synonyms`, `values`, `type` and `unit`.
    to : path, DataFrame or Study
        The variables to match to: a study, or another such table.
    out : path, optional
        A new CSV file to write.
    athena : path, optional
        The folder of an unzipped OHDSI Athena download, for synonyms.
    ontology : path, optional
        An OWL or SKOS file, for synonyms.

    Returns
    -------
    DataFrame
        The five best variables for each name, in the columns `name`, `rank`, `variable`, `score` and `status`.
    """
    if out:
        refuse_existing(Path(out))
    sources, references = read_terms(dictionary), read_terms(to)
    vocabulary = load_vocabulary(Path(athena) if athena else None, Path(ontology) if ontology else None)
    rows = [
        (found.source, place, found.variable, round(found.score, 4), found.status)
        for matches in rank(sources, references, vocabulary)
        for place, found in enumerate(matches, 1)
    ]
    table = pd.DataFrame(rows, columns=COLUMNS)
    if out:
        write_csv(table, Path(out))
    return table


def read_terms(source: Source | Study) -> list[Term]:
    if isinstance(source, str | Path) and Path(source).suffix.lower() == ".toml":
        source = Study.load(source)
    if isinstance(source, Study):
        return [
            Term(name, column.description, column.aliases, column.labels, column.type, column.unit)
            for name, column in source.columns.items()
        ]
    return _table_terms(open_table(source, "The dictionary").table)


def _table_terms(table: Table) -> list[Term]:
    try:
        entries = read_entries(table)
    except InputError:
        entries = {}
    if not entries:
        raise InputError(
            f"{table.source} has no names in a column `name`. Give a data dictionary: a row for each column "
            "of the table, with its `name` and, if you have one, its `description`."
        )
    synonyms = _synonyms(table, set(entries))
    return [
        Term(name, entry.description, synonyms[name], list(entry.labels.values()), entry.type, entry.unit)
        for name, entry in entries.items()
    ]


def _synonyms(table: Table, names: set[str]) -> defaultdict[str, list[str]]:
    found: defaultdict[str, list[str]] = defaultdict(list)
    lists = [cells for header, cells in table.cells.items() if name_key(header) in ("synonyms", "aliases")]
    owners = max(table.cells.values(), key=lambda cells: len(names.intersection(cells.texts)))
    for cells in lists:
        for owner, code in zip(owners.codes, cells.codes, strict=True):
            found[owners.texts[owner]] += filter(None, map(str.strip, cells.texts[code].split("|")))
    return found
