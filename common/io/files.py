"""Writing files whole or not at all, and reading the TOML files that users edit."""

import os
import secrets
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wardround.common.errors import InputError


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} already exists. Choose another name, or remove it first.")


def refuse_used_folder(folder: Path, cure: str = "Choose another folder, or remove it first.") -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is already in use. {cure}")


@contextmanager
def atomic(path: Path, *, overwrite: bool = False, mode: int = 0o666) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` only once it is whole."""
    if not overwrite:
        refuse_existing(path)
    draft = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(mode, exist_ok=False)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    try:
        yield draft
        os.replace(draft, path)  # noqa: PTH105
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot write {path}: {cause}. Free some space, or choose another place.") from None
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str, *, overwrite: bool = False, mode: int = 0o666) -> None:
    with atomic(path, overwrite=overwrite, mode=mode) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def exclusive(path: Path, otherwise: str) -> Iterator[None]:
    """Lock a file or folder, where the system can. It releases the lock however its holder ends."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network drives lock nothing.
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(otherwise) from None
        yield
    finally:
        os.close(descriptor)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}. Correct it there.") from None
    except RecursionError:
        raise InputError(
            f"{path} is not valid TOML: its brackets are nested too deeply. Correct it."
        ) from None


def explain(error: ValidationError, source: object) -> InputError:
    """Say what is wrong with a settings file, key by key."""
    lines = []
    for fault in error.errors()[:10]:
        key = ".".join(str(part) for part in fault["loc"])
        if fault["type"] == "extra_forbidden":
            lines.append(f"unknown key `{key}`. Remove it, or correct its spelling.")
        elif fault["type"] == "missing":
            lines.append(f"`{key}` is missing. Add it.")
        elif fault["type"] == "list_type":
            lines.append(f'`{key}` is a list. Write it in brackets, as in [1, 2] or ["a"].')
        else:
            message = fault["msg"].removeprefix("Value error, ")
            lines.append(f"`{key}`: {message}" if key else message)
    return InputError(f"{source}: " + "\n  ".join(lines))
