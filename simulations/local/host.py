"""Simulated sites behind Flower's wire format, in this process or in a helper process of their own.

This is the only module of the `local` engine that needs Flower's internals: the task identity and the format.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress

from flwr.app import Context, Message, RecordDict
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as ProtoMessage
from flwr.supercore.task_identity import TaskIdentity

from wardround.client.answering.threads import one_thread
from wardround.client.app import make_client_app
from wardround.client.site import Site
from wardround.common.errors import StudyStopped
from wardround.common.protocol.records import Library
from wardround.simulations.site import SimulatedSite

RUN_ID = COORDINATOR = 1
AT_A_TIME = 16  # Requests that share one setting of the threads.


def to_bytes(message: Message) -> bytes:
    return bytes(message_to_proto(message).SerializeToString())


def from_bytes(data: bytes) -> Message:
    return message_from_proto(ProtoMessage.FromString(data))


def take_identity() -> None:
    """Flower makes messages only in a process that has one."""
    TaskIdentity.run_id = RUN_ID
    TaskIdentity.node_id = COORDINATOR
    TaskIdentity.task_id = 1


class Host:
    """Some sites in this process, by node. They answer when their replies are asked for."""

    def __init__(self, sites: Mapping[int, Site]) -> None:
        take_identity()
        self.nodes = list(sites)
        self._app = make_client_app(lambda context: sites[context.node_id])

    @classmethod
    def of(cls, sites: Mapping[int, SimulatedSite]) -> "Host":
        library = Library()  # Shared, so that what several sites are sent is decoded once.
        return cls({node: site.start(library) for node, site in sites.items()})

    def ask(self, requests: list[bytes]) -> Iterator[bytes]:
        for first in range(0, len(requests), AT_A_TIME):
            with one_thread():
                replies = [
                    self._answer(from_bytes(request)) for request in requests[first : first + AT_A_TIME]
                ]
            yield from replies

    def _answer(self, request: Message) -> bytes:
        return to_bytes(
            self._app(request, Context(RUN_ID, request.metadata.dst_node_id, {}, RecordDict(), {}))
        )


class Helper:
    """A `Host` in a new process, which answers while this one does other work.

    multiprocessing would run the user's script again, or fork a process that has threads, and loky's workers outlive
    a killed parent. Pickle only passes between this process and its child. The sites' messages in it stay typed JSON.
    """

    def __init__(self, sites: Mapping[int, SimulatedSite]) -> None:
        self.nodes, self._unsent = list(sites), [sites]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "wardround.simulations.local.helper"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the study, which then ends its helpers.
        )

    def ask(self, requests: list[bytes]) -> Iterator[bytes]:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # The replies will be missed.
            for content in (*self._unsent, requests):  # The tables wait until all helpers have been started.
                pickle.dump(content, self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
        self._unsent = []
        return self._replies()

    def _replies(self) -> Iterator[bytes]:
        assert self._process.stdout
        try:
            yield from pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise StudyStopped(
                "A process that simulates sites has ended, perhaps for lack of memory. "
                "Continue with --resume --processes 1."
            ) from None

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.communicate()
