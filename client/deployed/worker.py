"""The process that reads the table and answers one run's requests. It has no connection to the coordinator."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from typing import IO

from flwr.app import Context, Error, Message, RecordDict
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as ProtoMessage

from wardround.client.deployed.kit import SiteKit
from wardround.common.deployment.checks import check_openmp
from wardround.common.deployment.processes import end_with_parent, python
from wardround.common.deployment.wire import FORGOTTEN, PARTS_KEPT
from wardround.common.errors import InputError, StudyStopped
from wardround.common.startup import end_startup, own_this_process

_SIZE = 8  # Bytes that give the length of what follows.


class WorkerEnded(Exception):
    pass


class Worker:
    """It starts ahead of its run, so that the run need not wait for its imports."""

    def __init__(self, kit: SiteKit) -> None:
        self.run: int | None = None  # Flower's id of the run that it serves.
        self._ready = False
        variables = {"WARDROUND_KIT": str(kit.folder), "WARDROUND_TABLE": str(kit.data)}
        self._process = subprocess.Popen(
            python(__name__, "main"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | variables,
        )

    def require_ready(self) -> None:
        """Wait until it has shown that it can compute."""
        try:
            if not self._ready and (fault := self._receive()):
                raise InputError(f"This site cannot compute, so it stays offline. {fault.decode()}")
        except WorkerEnded as error:
            raise StudyStopped(f"This site cannot compute, so it stays offline. {error}") from None
        self._ready = True

    @property
    def died_idle(self) -> bool:
        return self._ready and self._process.poll() is not None

    def answer(self, message: ProtoMessage) -> Message:
        assert self._process.stdin
        self.require_ready()
        self.run = message.metadata.run_id
        with suppress(OSError):  # Its reply will be missed.
            _write(self._process.stdin, message.SerializeToString())
        return message_from_proto(ProtoMessage.FromString(self._receive()))

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError):
            self._process.communicate()

    def _receive(self) -> bytes:
        assert self._process.stdout
        if (data := _read(self._process.stdout)) is None:
            raise WorkerEnded(f"The answering process ended with status {self._process.wait()}.")
        return data


def main() -> None:
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the site, which then ends this process.
    own_this_process()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
    try:
        check_openmp()
    except InputError as error:
        _write(replies, str(error).encode())
        return
    from wardround.common.models.registry import KINDS

    for module in ("client.deployed.answering", "client.harmonize.harmonize"):
        import_module(f"wardround.{module}")
    for kind in KINDS:
        import_module(f"wardround.common.models.{kind}")
    end_startup()
    _write(replies, b"")
    while (data := _read(sys.stdin.buffer)) is not None:
        reply = _answer(message_from_proto(ProtoMessage.FromString(data)))
        _write(replies, message_to_proto(reply).SerializeToString())


def _answer(message: Message) -> Message:
    from wardround.client.deployed.answering import app, site_of_this_process
    from wardround.common.protocol.messages import RECORD

    kept = message.content.config_records[RECORD].get(PARTS_KEPT, 0)
    if not isinstance(kept, int) or site_of_this_process().parts < kept:
        return Message(Error(FORGOTTEN), reply_to=message)
    about = message.metadata
    return app(message, Context(about.run_id, about.dst_node_id, {}, RecordDict(), {}))


def _write(pipe: IO[bytes], data: bytes) -> None:
    pipe.write(len(data).to_bytes(_SIZE) + data)
    pipe.flush()


def _read(pipe: IO[bytes]) -> bytes | None:
    """None once the other process has ended."""
    head = pipe.read(_SIZE)
    data = pipe.read(size := int.from_bytes(head))
    return data if (len(head), len(data)) == (_SIZE, size) else None
