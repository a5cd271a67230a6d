"""What keeps a file from being read at all: its size, its shape, or damage."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from wardround.common.errors import InputError

MAX_BYTES = 2_000_000_000
MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000


def check_shape(source: str, names: Sequence[str], rows: int) -> None:
    check_size(source, rows, len(names))
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source}: the header has `{twice[0]}` twice. Rename or remove one of the two.")
    if not names:
        raise InputError(f"{source} is empty. Export the table again, with a header and data rows.")
    if not rows:
        raise InputError(f"{source} has a header but no rows. Export the table again with its rows.")


def check_size(source: str, rows: int, columns: int) -> None:
    sizes = {
        "rows": (rows, MAX_ROWS),
        "columns": (columns, MAX_COLUMNS),
        "cells": (rows * columns, MAX_CELLS),
    }
    for what, (size, limit) in sizes.items():
        if size > limit:
            raise InputError(
                f"{source} has {size:,} {what}, and the limit is {limit:,}. Export only what the study needs."
            )


def check_bytes(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} has {size / 1e9:.1f} GB or more, and the limit is {MAX_BYTES / 1e9:g} GB. "
            "Export only what the study needs."
        )


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Around a library's reading of a file. On damaged bytes they raise errors of any type, and Rust's panics."""
    try:
        yield
    except (InputError, PermissionError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise InputError(
            f"{path} cannot be read as {path.suffix} ({error}). It may be damaged, locked by a password or in "
            "another format. Export it again, or save it as CSV."
        ) from None
