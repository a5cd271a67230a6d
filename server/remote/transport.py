"""Getting one reply from each site over a real network, where sites restart and messages get lost."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import cast

from flwr.app import ConfigRecord, Message, MessageType, RecordDict
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from wardround.common.deployment.wire import ENDED_RUN, FORGOTTEN, PARTS_KEPT
from wardround.common.errors import InputError, StudyStopped
from wardround.common.io.formatting import brief
from wardround.common.protocol.messages import RECORD, Request
from wardround.server.protocol.transport import Transport

FIRST_REPEAT, LONGEST_REPEAT = 30, 600  # Seconds until a request is sent again. Each repeat doubles them.
REPEAT_AFTER_ERROR = 2  # Seconds.
SHORTEST_POLL = 0.5  # Seconds. The SuperLink holds one that finds nothing for longer.
FAREWELL = 10  # Seconds for sites to confirm the end of a run.
LIFETIME = 3 * 86400  # Seconds that Flower keeps a message: longer than any wait.
LONGEST_TURN = 2 * 3600  # Seconds that a site which is online may take over one request.
MOST_CRASHES = 3  # Of one site on one request.

# For each node that is online, a mark that changes whenever it connects anew.
Presence = Callable[[], Mapping[int, str]]


@dataclass
class _Pending:
    message: Message
    kept: int  # How many shared parts the site has from earlier requests.
    copies: set[str] = field(default_factory=set)  # The ids of those that may still be answered.
    sent_to: str | None = None  # The connection that got the last copy.
    repeat_at: float = 0
    interval: float = FIRST_REPEAT
    absent: float = 0  # Seconds in all, so that a site which keeps dropping out reaches the limit too.
    crashes: int = 0
    missed: bool = False


class RemoteTransport(Transport):
    """Repeating is safe: a site gives the same request the same reply, and only the first counts."""

    sites_remember = True

    def __init__(
        self,
        names: Mapping[int, str],
        presence: Presence,
        wait: float,
        say: Callable[[str], None],
        waiting: Callable[[Collection[str], float], None],
    ) -> None:
        """`waiting` hears which sites a round still waits for, and for how many seconds."""
        self._waiting = waiting
        self._parts: dict[int, list[bytes]] = {node: [] for node in names}  # For a site that loses them.
        self._run: str | None = None
        self._names = names
        self._presence = presence
        self._wait = wait
        self._say = say

    def nodes(self, grid: Grid) -> dict[int, str | None]:
        return dict(self._names)

    def deliver(self, grid: Grid, messages: list[Message]) -> Iterable[Message]:
        replies = self._replies(grid, messages)
        # Let every site see a new study before one refusal ends it. Later, each reply is journalled as it comes.
        return list(replies) if messages[0].metadata.group_id == "1" else replies

    def end_run(self, grid: Grid) -> list[str]:
        """Have the sites destroy the run's masking keys. Gives those that did not confirm it."""
        if self._run is None:
            return []
        content = RecordDict({RECORD: ConfigRecord({ENDED_RUN: self._run})})
        nodes = [node for node in self._presence() if node in self._names]
        sent = grid.push_messages([Message(content, node, MessageType.TRAIN, ttl=LIFETIME) for node in nodes])
        asked, confirmed = {key: node for key, node in zip(sent, nodes, strict=True) if key}, set()
        deadline = time.monotonic() + FAREWELL
        while asked and time.monotonic() < deadline:
            for reply in _poll(grid, asked):
                node = asked.pop(reply.metadata.reply_to_message_id)
                confirmed |= set() if reply.has_error() else {node}
        return sorted(name for node, name in self._names.items() if node not in confirmed)

    def _replies(self, grid: Grid, messages: list[Message]) -> Iterator[Message]:
        pending = {}
        for message in messages:
            node, record = message.metadata.dst_node_id, message.content.config_records[RECORD]
            pending[node] = _Pending(message, len(self._parts[node]))
            self._parts[node] += cast(list[bytes], record["parts"])
            self._run = self._run or Request.model_validate_json(cast(bytes, record["request"])).run
        began = before = time.monotonic()
        while pending:
            online = self._presence()
            now = time.monotonic()
            self._track_offline_sites(pending, online, now - before)
            if now - began > LONGEST_TURN + self._wait:
                raise StudyStopped(
                    f"No reply came from {self._named(pending)} in {(now - began) / 3600:.0f} hours. "
                    "Ask its steward to look at its log, then continue with --resume."
                )
            self._send(grid, pending, online, now)
            before = now
            self._waiting([self._names[node] for node in pending], now - began)
            nodes = {copy: node for node, request in pending.items() for copy in request.copies}
            for reply in _poll(grid, nodes):
                node = nodes[reply.metadata.reply_to_message_id]
                if node not in pending:
                    continue
                if reply.has_error():
                    self._failed(node, pending[node], reply)
                else:
                    del pending[node]
                    yield reply

    def _track_offline_sites(
        self, pending: dict[int, _Pending], online: Mapping[int, str], passed: float
    ) -> None:
        gone = [node for node, request in pending.items() if node not in online and not request.missed]
        back = [node for node, request in pending.items() if node in online and request.missed]
        for node, request in pending.items():
            request.absent += passed * request.missed
            request.missed = node not in online
        if any(request.missed and request.absent >= self._wait for request in pending.values()):
            raise StudyStopped(
                f"Stopped after waiting {self._wait:g} s for {self._named(pending.keys() - online.keys())}. When all "
                "are online, continue with --resume. To leave a site out, start a new run with --without NAME."
            )
        if gone:
            self._say(f"Waiting up to {self._wait:g} s for {self._named(gone)} to come online.")
        if back:
            self._say(f"Online now: {self._named(back)}.")

    def _send(self, grid: Grid, pending: dict[int, _Pending], online: Mapping[int, str], now: float) -> None:
        """A site that has connected anew has forgotten its request, and Flower does not say so."""
        due = {
            node: request
            for node, request in pending.items()
            if node in online and (online[node] != request.sent_to or now >= request.repeat_at)
        }
        copies = [_copy(request, self._parts[node]) for node, request in due.items()]
        for (node, request), copy in zip(due.items(), grid.push_messages(copies), strict=True):
            request.copies.update([copy] if copy else [])
            request.sent_to = online[node]
            request.repeat_at = now + request.interval
            request.interval = min(request.interval * 2, LONGEST_REPEAT)

    def _failed(self, node: int, request: _Pending, reply: Message) -> None:
        request.copies.discard(reply.metadata.reply_to_message_id)
        name = self._names[node]
        if reply.error.code == ErrorCode.INVALID_FAB:
            raise InputError(f"Site {name} refuses this coordinator's bundle. Use one version on both sides.")
        at_once = reply.error.code == FORGOTTEN and request.kept
        request.repeat_at = time.monotonic() + (0 if at_once else REPEAT_AFTER_ERROR)
        request.kept = 0  # Whatever went wrong, its worker may be a new one.
        if reply.error.code == ErrorCode.CLIENT_APP_CRASHED:
            request.crashes += 1
            if request.crashes >= MOST_CRASHES:
                raise StudyStopped(
                    f"Site {name} failed {request.crashes} times on one request, perhaps with too little memory. "
                    "Its log has the details. Continue with --resume."
                )
            self._say(f"Site {name} failed on a request. Asking again.")

    def _named(self, nodes: Iterable[int]) -> str:
        return brief(sorted(self._names[node] for node in nodes))


def _poll(grid: Grid, copies: Collection[str]) -> list[Message]:
    began = time.monotonic()
    if not (replies := list(grid.pull_messages(list(copies))) if copies else []):
        time.sleep(max(began + SHORTEST_POLL - time.monotonic(), 0))
    return replies


def _copy(request: _Pending, parts: list[bytes]) -> Message:
    """With the shared parts that the site lacks."""
    about, record = request.message.metadata, request.message.content.config_records[RECORD]
    content = RecordDict(
        {RECORD: ConfigRecord({**record, "parts": parts[request.kept :], PARTS_KEPT: request.kept})}
    )
    return Message(content, about.dst_node_id, about.message_type, ttl=LIFETIME, group_id=about.group_id)
