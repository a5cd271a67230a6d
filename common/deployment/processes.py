"""Starting the SuperLink, nginx and a site's workers, so that none calls out and none outlives its parent."""

import ctypes
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from wardround.common.io.files import exclusive, explained

LOOPBACK = "127.0.0.1"
STOP_SECONDS = 6  # A child that has not ended this long after SIGTERM is killed.
_PR_SET_PDEATHSIG = 1


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def without_proxy() -> Iterator[None]:
    """For making Flower's clients of a loopback port. They read the environment then, and offer no other switch."""
    before, os.environ["no_proxy"] = os.environ.get("no_proxy"), "*"
    try:
        yield
    finally:
        del os.environ["no_proxy"]
        os.environ.update({} if before is None else {"no_proxy": before})


def python(module: str, function: str, *arguments: object) -> list[str]:
    """A command that calls a function. With -P, no file in the working folder can pass for a module."""
    code = f"from {module} import {function}; {function}()"
    return [sys.executable, "-P", "-c", code, *map(str, arguments)]


def end_with_parent() -> None:
    """Even if the parent is killed. Only Linux offers this."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


@contextmanager
def child(command: Sequence[str], scratch: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """Importing wardround has already switched off Flower's calls out in the environment that it inherits."""
    environment = {"FLWR_LOG_LEVEL": "WARNING", **os.environ, "FLWR_HOME": str(scratch), "no_proxy": "*"}
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=sys.__stderr__,
        preexec_fn=end_with_parent,
    )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def kit_lock(kit: Path, name: str, otherwise: str) -> AbstractContextManager[None]:
    lock = kit / "state" / f"{name}.lock"
    with explained(f"write in {lock.parent}", "Run as its owner."):
        lock.parent.mkdir(mode=0o700, exist_ok=True)
        lock.open("a").close()
    return exclusive(lock, otherwise)


def scratch_of(kit: Path) -> Path:
    return kit / "state" / "scratch"


@contextmanager
def running(kit: Path) -> Iterator[Path]:
    """Claim a kit, and give a private folder that lasts as long as its service."""
    scratch = scratch_of(kit)
    with kit_lock(kit, "service", f"The kit {kit} is already running. Stop it first."):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(mode=0o700)
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
