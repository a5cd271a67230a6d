"""Printing in which users' text stays text: no markup and no control characters."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    return _CONTROL.sub("\ufffd", str(text))


def say(text: object) -> None:
    """Progress, notes and errors, on stderr."""
    print(plain(text), file=sys.stderr)


def show(text: object) -> None:
    """Results, on stdout."""
    print(plain(text))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(Text(plain(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)


def show_frame(table: "pd.DataFrame", otherwise: str = "") -> None:
    if table.empty:
        show(otherwise)
    else:
        show_table([str(name).capitalize() for name in table.columns], table.itertuples(index=False))


def show_news() -> None:
    """Print what the Python functions tell the logger `wardround`."""
    import logging

    class Teller(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(record.getMessage())

    logger = logging.getLogger("wardround")
    logger.setLevel(logging.INFO)
    logger.handlers = [Teller()]
    logger.propagate = False
