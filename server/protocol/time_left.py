"""How long a study still needs, going by its latest rounds."""

import time
from collections import deque

from wardround.common.io.formatting import counted

LATEST, FEWEST = 20, 3  # Rounds.


class TimeLeft:
    def __init__(self) -> None:
        self.done = 0
        self.expected: int | None = None
        self._ends = deque[float](maxlen=LATEST + 1)

    def note(self, done: int, expected: int | None) -> None:
        self.done, self.expected = done, expected
        self._ends.append(time.monotonic())

    def __str__(self) -> str:
        """Empty until it can be told."""
        if self.expected is None or len(self._ends) <= FEWEST:
            return ""
        each = (self._ends[-1] - self._ends[0]) / (len(self._ends) - 1)
        return f"about {duration(each * max(self.expected - self.done, 1))} left"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return counted(round(seconds / 60), "minute") if seconds < 5400 else f"{seconds / 3600:.1f} hours"
