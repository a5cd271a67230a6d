"""The `match` command."""

from pathlib import Path
from typing import Annotated

import typer

import wardround
from wardround.cli.terminal import say


def match(
    dictionary: Annotated[Path, typer.Argument(help="A table with `name` and, if known, `description`.")],
    to: Annotated[Path, typer.Option(metavar="REFERENCE", help="A study file, or another such table.")],
    out: Annotated[Path, typer.Option(metavar="CSV", help="Where to write five candidates for each name.")],
    athena: Annotated[
        Path | None, typer.Option(metavar="DIR", help="An unzipped OHDSI Athena download, for synonyms.")
    ] = None,
    ontology: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An OWL or SKOS ontology, for synonyms.")
    ] = None,
) -> None:
    """Suggest matches for the names in a data dictionary."""

    if athena:
        say("Opening the Athena vocabulary. Its first use builds an index, which can take some minutes.")
    table = wardround.match(dictionary, to, out=out, athena=athena, ontology=ontology)
    best = table.loc[table["rank"] == 1, "status"].tolist()
    counts = ", ".join(f"{best.count(status)} {status}" for status in ("exact", "stringent", "flexible"))
    say(f"Of {len(best)} names: {counts}, {best.count('none')} without a match. Wrote {out}.")
    say("Only exact matches are used automatically. Confirm the others with `wardround check --confirm`.")
