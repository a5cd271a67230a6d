"""Writing files whole or not at all, and reading the TOML files that users edit."""

import os
import secrets
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import ValidationError

from wardround.common.errors import InputError

PRIVATE = 0o600  # The mode of a file that only its owner may read.
MOST_FAULTS = 10  # Listed for one settings file.


@contextmanager
def explained(action: str, cure: str) -> Iterator[None]:
    """Turn the system's error into an `InputError`: "Cannot <action>: <reason>. <cure>"."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot {action}: {error.strerror or error}. {cure}") from None


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} already exists. Choose another name, or remove it first.")


def refuse_used_folder(folder: Path, cure: str = "Choose another folder, or remove it first.") -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is already in use. {cure}")


@contextmanager
def atomic(path: Path, *, overwrite: bool = False, mode: int = 0o666) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` only once it is complete."""
    if not overwrite:
        refuse_existing(path)
    draft = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    with explained(f"write {path}", "Choose another place."):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(mode, exist_ok=False)
    try:
        with explained(f"write {path}", "Free some space, or choose another place."):
            yield draft
            os.replace(draft, path)  # noqa: PTH105
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str, *, overwrite: bool = False, mode: int = 0o666) -> None:
    with atomic(path, overwrite=overwrite, mode=mode) as draft:
        draft.write_text(text, encoding="utf-8")


def flush_to_disk(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def exclusive(path: Path, otherwise: str) -> Iterator[None]:
    """Lock a file or folder itself, so that no lock file is left. The lock ends when its process does."""
    from filelock import lock_descriptor  # Here, since most commands lock nothing.

    with ExitStack() as stack:
        with suppress(OSError):  # Windows cannot open a folder, and some network drives have no locks.
            descriptor = os.open(path, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            if not lock_descriptor(descriptor, blocking=False):
                raise InputError(otherwise)
        yield


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}. Correct it there.") from None
    except RecursionError:
        raise InputError(f"{path} is not valid TOML: it has too many nested brackets. Correct it.") from None


def explain(error: ValidationError, source: object) -> InputError:
    """Say what is wrong with a settings file, key by key."""
    lines = []
    for fault in error.errors()[:MOST_FAULTS]:
        key = ".".join(str(part) for part in fault["loc"])
        if fault["type"] == "extra_forbidden":
            lines.append(f"unknown key `{key}`. Remove it, or correct its spelling.")
        elif fault["type"] == "missing":
            lines.append(f"`{key}` is missing. Add it.")
        elif fault["type"] == "list_type":
            lines.append(f'`{key}` must be a list. Write it in brackets, as in [1, 2] or ["a"].')
        else:
            message = fault["msg"].removeprefix("Value error, ")
            lines.append(f"`{key}`: {message}" if key else message)
    return InputError(f"{source}: " + "\n  ".join(lines))
