"""A connection that a site has joined, which waits out passing faults. Two threads listen and keep up the heartbeat."""

import queue
import threading
from collections.abc import Callable
from typing import TypeVar

import httpx
from flwr.app import Message
from flwr.proto.message_pb2 import Message as ProtoMessage
from flwr.supercore.run import Run

from wardround.client.deployed.connection import Connection
from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.network_faults import explain_fault
from wardround.common.deployment.federation import Federation
from wardround.common.deployment.wire import REFUSAL

BEAT_SECONDS, RETRY_SECONDS = 4, 2
_SUPERLINK_DOWN = (502, 503, 504)  # What the coordinator's proxy answers then.

T = TypeVar("T")


class Line:
    """Its methods raise an `httpx.HTTPError` when the site must connect anew."""

    def __init__(self, kit: SiteKit, connection: Connection, tell: Callable[[str], None]) -> None:
        """`tell` hears how the connection is, again and again."""
        self._kit, self._connection, self._tell = kit, connection, tell
        self._inbox = queue.Queue[ProtoMessage | Exception]()
        self._closed = threading.Event()
        for action, pause in ((self._listen, 0), (self._beat, BEAT_SECONDS)):
            threading.Thread(target=self._repeat, args=(action, pause), daemon=True).start()

    def receive(self, seconds: float) -> ProtoMessage | None:
        try:
            arrived = self._inbox.get(timeout=seconds)
        except queue.Empty:
            return None
        if isinstance(arrived, Exception):
            raise arrived
        return arrived

    def send(self, reply: Message) -> None:
        self._patiently(lambda: self._connection.push(reply))

    def run(self, run_id: int) -> Run | None:
        """None if it has ended."""
        return self._patiently(lambda: self._connection.run(run_id))

    def close(self) -> None:
        self._closed.set()

    def _listen(self) -> None:
        """Also while the site computes and replies, so that the next request finds a poll waiting."""
        for message in self._connection.pull():
            self._inbox.put(message)

    def _beat(self) -> None:
        self._connection.beat()
        self._kit.heartbeat.touch()
        self._tell(f"{self._kit.name} is online at {self._kit.federation.address}.")

    def _repeat(self, action: Callable[[], None], pause: float) -> None:
        try:
            while not self._closed.is_set():
                self._patiently(action)
                self._closed.wait(pause)
        except Exception as error:
            self._inbox.put(error)

    def _patiently(self, action: Callable[[], T]) -> T | None:
        while not self._closed.is_set():
            try:
                return action()
            except httpx.HTTPStatusError as error:
                answer = error.response
                if answer.status_code == httpx.codes.FORBIDDEN and REFUSAL not in answer.headers:
                    break  # Flower's way to say that the run has ended.
                if answer.status_code not in _SUPERLINK_DOWN:
                    raise
                self._wait_out(error)
            except httpx.HTTPError as error:
                self._wait_out(error)
        return None

    def _wait_out(self, error: httpx.HTTPError) -> None:
        moved = Federation.of_kit(self._kit.folder).address != self._kit.federation.address
        if moved or self._closed.is_set() or (fault := explain_fault(error, self._kit)).lasting:
            raise error
        self._tell(f"{fault.text} Trying again.")
        self._closed.wait(RETRY_SECONDS)
