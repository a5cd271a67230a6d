"""Timing whole processes, and putting tables of the results into the docs."""

import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

PAGE = Path(__file__).parent.parent / "docs/benchmarks.md"


@dataclass
class Cost:
    seconds: float
    megabytes: float  # The peak, over the process and its children, counting shared pages once.

    def __str__(self) -> str:
        return f"{self.seconds:.{1 if self.seconds > 3 else 2}f} s | {self.megabytes:,.0f} MB"


def timed(*command: object, env: dict[str, str] | None = None) -> Cost:
    samples, done = [0], threading.Event()

    def watch() -> None:
        # Sampling takes a share of a core, so it is frequent only while the process is young.
        while not done.wait(min(0.05 * len(samples), 0.5)):
            with suppress(psutil.Error):
                samples.append(sum(p.memory_full_info().pss for p in [process, *process.children(True)]))

    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=env)
        process = psutil.Process(child.pid)
        threading.Thread(target=watch).start()
        try:
            status, seconds = child.wait(), time.perf_counter() - start
        finally:
            done.set()
        if status:
            log.seek(0)
            sys.exit(log.read().decode()[-3000:])
    return Cost(seconds, max(samples) / 1e6)


def in_turns(jobs: Mapping[str, Callable[[], Cost]], repeats: int = 3) -> dict[str, Cost]:
    """Each job's median time and highest peak. They take turns, so that a busy machine slows them alike."""
    laps = [{name: job() for name, job in jobs.items()} for _ in range(repeats)]
    return {
        name: Cost(median(lap[name].seconds for lap in laps), max(lap[name].megabytes for lap in laps))
        for name in jobs
    }


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def publish(name: str, paragraphs: Iterable[str]) -> None:
    """Print them, and put them between the page's two marks of that name."""
    mark, text = f"<!-- {name} -->", "\n\n".join(paragraphs)
    print(text, end="\n\n", flush=True)
    page, found = re.subn(
        f"{mark}.*{mark}", lambda _: f"{mark}\n\n{text}\n\n{mark}", PAGE.read_text("utf-8"), flags=re.DOTALL
    )
    if not found:
        sys.exit(f"{PAGE} has no pair of {mark}.")
    PAGE.write_text(page, "utf-8")
