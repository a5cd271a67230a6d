"""Starting Flower's processes and nginx, so that none calls out and none outlives its parent."""

import ctypes
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from wardround.common.io.files import PRIVATE, exclusive, explained, write_text

LOOPBACK = "127.0.0.1"
STOP_SECONDS = 6  # A child that has not ended this long after SIGTERM is killed.
_PR_SET_PDEATHSIG = 1


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def direct_loopback() -> dict[str, str]:
    """The setting that keeps loopback traffic from a web proxy. Flower's clients offer no other switch."""
    hosts = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")).split(",")
    return {"no_proxy": ",".join(dict.fromkeys(filter(None, [*hosts, LOOPBACK])))}


def python(module: str, function: str, *arguments: object) -> list[str]:
    """A command that calls a function. With -P, no file in the working folder can pass for a module."""
    code = f"from {module} import {function}; {function}()"
    return [sys.executable, "-P", "-c", code, *map(str, arguments)]


@contextmanager
def child(command: Sequence[str], scratch: Path, **variables: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Importing wardround has already switched off Flower's calls out in the environment that it inherits."""
    environment = {"FLWR_LOG_LEVEL": "WARNING", **os.environ, "FLWR_HOME": str(scratch), **direct_loopback()}
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    process = subprocess.Popen(
        command,
        env=environment | variables,
        stdin=subprocess.DEVNULL,
        stdout=sys.__stderr__,
        preexec_fn=prctl and (lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)),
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


def secret_of(kit: Path) -> Path:
    """Flower hands a task only to whoever can read this file, and so to no other user of the machine."""
    return scratch_of(kit) / "task.secret"


@contextmanager
def running(kit: Path) -> Iterator[Path]:
    """Claim a kit, and give a private folder that lasts as long as its service."""
    scratch = scratch_of(kit)
    with kit_lock(kit, "service", f"The kit {kit} is already running. Stop it first."):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(mode=0o700)
        write_text(secret_of(kit), secrets.token_hex(32), mode=PRIVATE)
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
