"""Getting one reply from each site over a real network, where sites restart and messages get lost."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from flwr.app import Message
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from wardround.common.errors import InputError, StudyStopped
from wardround.common.io.formatting import brief
from wardround.server.protocol.transport import Transport

FIRST_REPEAT = 30  # Seconds without a reply until a request is sent again. Each repeat doubles it.
LONGEST_TURN = 2 * 3600  # Seconds that a site which is online may take over one request.
MOST_CRASHES = 3

# For each node that is online, a mark that changes whenever it connects anew.
Presence = Callable[[], Mapping[int, str]]


@dataclass
class _Errand:
    message: Message
    copies: set[str] = field(default_factory=set)  # The ids of those that may still be answered.
    sent_to: str | None = None  # The connection that got the last copy.
    repeat_at: float = 0
    patience: float = FIRST_REPEAT
    absent: float = 0  # Seconds in all, so that a site which keeps dropping out reaches the limit too.
    crashes: int = 0
    missed: bool = False


class RemoteTransport(Transport):
    """Repeating is safe: a site gives the same request the same reply, and only the first counts."""

    def __init__(
        self, names: Mapping[int, str], presence: Presence, wait: float, say: Callable[[str], None]
    ) -> None:
        self._names, self._presence, self._wait, self._say = names, presence, wait, say

    def nodes(self, grid: Grid) -> dict[int, str | None]:
        return dict(self._names)

    def deliver(self, grid: Grid, messages: list[Message]) -> Iterable[Message]:
        replies = self._replies(grid, messages)
        # Let every site see a new study before one refusal ends it. Later, each reply is journalled as it comes.
        return list(replies) if messages[0].metadata.group_id == "1" else replies

    def _replies(self, grid: Grid, messages: list[Message]) -> Iterator[Message]:
        errands = {message.metadata.dst_node_id: _Errand(message) for message in messages}
        began = before = time.monotonic()
        while errands:
            online, now = self._presence(), time.monotonic()
            self._mind_the_absent(errands, online, now - before)
            if now - began > LONGEST_TURN + self._wait:
                raise StudyStopped(
                    f"No reply came from {self._named(errands)} in {(now - began) / 3600:.0f} hours. "
                    "Ask its steward to look at its log, then continue with --resume."
                )
            self._send(grid, errands, online, now)
            before = now
            time.sleep(min(max((now - began) / 20, 0.1), 1))
            nodes = {copy: node for node, errand in errands.items() for copy in errand.copies}
            for reply in grid.pull_messages(list(nodes)) if nodes else []:
                node = nodes[reply.metadata.reply_to_message_id]
                if node not in errands:
                    continue
                if reply.has_error():
                    self._failed(node, errands[node], reply)
                else:
                    del errands[node]
                    yield reply

    def _mind_the_absent(self, errands: dict[int, _Errand], online: Mapping[int, str], passed: float) -> None:
        gone = [node for node, errand in errands.items() if node not in online and not errand.missed]
        back = [node for node, errand in errands.items() if node in online and errand.missed]
        for node, errand in errands.items():
            errand.absent += passed * errand.missed
            errand.missed = node not in online
        if any(errand.missed and errand.absent >= self._wait for errand in errands.values()):
            raise StudyStopped(
                f"Stopped after waiting {self._wait:g} s for {self._named(errands.keys() - online.keys())}. Once back, "
                "continue with --resume. To go on without a site, start a new run with --without NAME."
            )
        if gone:
            self._say(f"Waiting up to {self._wait:g} s for {self._named(gone)} to come online.")
        if back:
            self._say(f"Online now: {self._named(back)}.")

    def _send(self, grid: Grid, errands: dict[int, _Errand], online: Mapping[int, str], now: float) -> None:
        """A site that has connected anew has forgotten its request, and Flower does not say so."""
        due = {
            node: errand
            for node, errand in errands.items()
            if node in online and (online[node] != errand.sent_to or now >= errand.repeat_at)
        }
        copies = [_copy(errand.message) for errand in due.values()]
        for (node, errand), copy in zip(due.items(), grid.push_messages(copies), strict=True):
            errand.copies.update([copy] if copy else [])
            errand.sent_to, errand.repeat_at = online[node], now + errand.patience
            errand.patience = min(errand.patience * 2, 600)

    def _failed(self, node: int, errand: _Errand, reply: Message) -> None:
        errand.copies.discard(reply.metadata.reply_to_message_id)
        name, code = self._names[node], reply.error.code
        if code == ErrorCode.INVALID_FAB:
            raise InputError(f"Site {name} refuses this coordinator's bundle. Use one version on both sides.")
        errand.repeat_at = time.monotonic() + 2
        if code == ErrorCode.CLIENT_APP_CRASHED:
            errand.crashes += 1
            if errand.crashes >= MOST_CRASHES:
                raise StudyStopped(
                    f"Site {name} failed {errand.crashes} times on one request, perhaps for lack of memory. "
                    "Its log has the details. Continue with --resume."
                )
            self._say(f"Site {name} failed on a request. Asking again.")

    def _named(self, nodes: Iterable[int]) -> str:
        return brief(sorted(self._names[node] for node in nodes))


def _copy(message: Message) -> Message:
    """Flower takes a message once. A copy has its own time of making, and so its own id."""
    about = message.metadata
    return Message(
        message.content, about.dst_node_id, about.message_type, ttl=3 * 86400, group_id=about.group_id
    )
