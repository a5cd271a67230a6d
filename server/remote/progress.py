"""Which sites a round waits for, and how long is left. It is told to the study lead, and kept for `status`."""

import time
from collections.abc import Callable, Collection
from pathlib import Path

from wardround.common.deployment.processes import scratch_of
from wardround.common.io.files import write_text
from wardround.common.io.formatting import brief
from wardround.server.coordinator import Progress
from wardround.server.protocol.time_left import TimeLeft, duration

FIRST_NOTE, LONGEST_SILENCE = 5, 300  # Seconds into a round. The gap between notes doubles.
STALE_SECONDS = 120  # After which a note is taken to be that of a killed study.


def _path(kit: Path) -> Path:
    return scratch_of(kit) / "progress"


def current_progress(kit: Path) -> str | None:
    try:
        fresh = time.time() - _path(kit).stat().st_mtime < STALE_SECONDS
        return _path(kit).read_text(encoding="utf-8") if fresh else None
    except FileNotFoundError:
        return None


class Watch:
    def __init__(self, kit: Path, progress: Progress, say: Callable[[str], None]) -> None:
        self._path, self._progress, self._say = _path(kit), progress, say
        self._left = TimeLeft()
        self._next_note: float = FIRST_NOTE
        self._written = 0.0

    def round_done(self, done: int, expected: int | None) -> None:
        self._left.note(done, expected)
        self._next_note = FIRST_NOTE
        self._progress(done, expected)

    def waiting(self, sites: Collection[str], seconds: float) -> None:
        left = self._left
        of = f" of about {left.expected}" if left.expected else ""
        text = f"Round {left.done + 1}{of} has waited {duration(seconds)} for {brief(sorted(sites))}"
        text += f"; {left}." if str(left) else "."
        if seconds >= self._next_note:
            self._next_note = seconds + min(seconds, LONGEST_SILENCE)
            self._say(text)
        if time.monotonic() - self._written >= 1 and self._path.parent.is_dir():
            self._written = time.monotonic()
            write_text(self._path, text, overwrite=True)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
