"""Claiming the folder that a run writes to."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wardround.common.errors import InputError
from wardround.common.files import refuse_used_folder
from wardround.server.coordinator import JOURNAL, RESULTS


@contextmanager
def run_folder(folder: Path | None, resume: bool) -> Iterator[None]:
    """A run that is refused before training leaves nothing behind, so that the same command can be retyped."""
    if folder is None:
        if resume:
            raise InputError("Only a run with an output folder can be resumed. Give `out`.")
        yield
        return
    begun = (folder / JOURNAL).is_file()
    if begun and (folder / RESULTS).exists():
        raise InputError(f"{folder} holds a finished run. Choose another folder, or remove it first.")
    if not (begun and resume):
        cure = "Continue its run with --resume, or choose" if begun else "Choose"
        refuse_used_folder(folder, f"{cure} another folder.")
    existed = folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create {folder}: {error.strerror}. Choose another place.") from None
    try:
        yield
    except KeyboardInterrupt:
        if (folder / JOURNAL).exists():
            logging.getLogger("wardround").warning(
                "Interrupted. The same command with --resume continues the run."
            )
        raise
    except InputError:
        if not begun and not _has_trained(folder / JOURNAL):
            shutil.rmtree(folder / "sites", ignore_errors=True)
            (folder / JOURNAL).unlink(missing_ok=True)
            if not existed and not any(folder.iterdir()):
                folder.rmdir()
        raise


def _has_trained(journal: Path) -> bool:
    if not journal.exists():
        return False
    with journal.open("rb") as lines:
        return any(line.startswith(b'{"round": 3,') for line in lines)
