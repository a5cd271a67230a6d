"""Claiming the folder that a run writes to."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wardround.common.errors import InputError
from wardround.common.io.files import exclusive, explained, refuse_used_folder
from wardround.server.coordinator import JOURNAL, MODEL, RESULTS
from wardround.server.protocol.journal import Journal, has_trained, set_aside_if_outdated

_log = logging.getLogger("wardround")


@contextmanager
def run_folder(folder: Path | None, resume: bool, identity: str) -> Iterator[None]:
    """A run that is refused before training leaves nothing behind, so that the same command can be retyped."""
    if folder is None:
        if resume:
            raise InputError("Only a run with an output folder can be resumed. Give `out`.")
        yield
        return
    existed = folder.exists()
    if not folder.is_dir():
        refuse_used_folder(folder, "Choose another folder.")
    with explained(f"create {folder}", "Choose another place."):
        folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder, f"A run is still going on in {folder}. Wait for it, or choose another folder."):
        begun = _has_begun(folder, resume)
        if begun and (aside := set_aside_if_outdated(folder / JOURNAL, identity)):
            _log.warning(
                "An earlier version began this run, so it starts again from the first round. Its journal is now %s. "
                "That file holds the sites' replies, so delete it unless you need it.",
                aside,
            )
            Journal(folder / JOURNAL, identity).close()  # So that the folder can always be resumed.
        try:
            yield
        except KeyboardInterrupt:
            if (folder / JOURNAL).exists():
                _log.warning("Interrupted. The same command with --resume continues the run.")
            raise
        except InputError:
            if not begun and not has_trained(folder / JOURNAL):
                shutil.rmtree(folder / "sites", ignore_errors=True)
                (folder / JOURNAL).unlink(missing_ok=True)
                if not existed and not any(folder.iterdir()):
                    folder.rmdir()
            raise


def _has_begun(folder: Path, resume: bool) -> bool:
    """Refuses a folder that holds anything but a run to resume."""
    begun = (folder / JOURNAL).is_file()
    if (folder / RESULTS).exists() and (begun or (folder / MODEL).exists()):
        raise InputError(f"{folder} holds a finished run. Choose another folder, or remove it first.")
    if not (begun and resume):
        cure = "Continue its run with --resume, or choose" if begun else "Choose"
        refuse_used_folder(folder, f"{cure} another folder.")
    return begun
