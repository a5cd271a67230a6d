"""Algorithm 1 as a Flower Strategy: it drives a plan of relays and sums, one message a site a round."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from wardround.common.errors import InputError, StudyStopped
from wardround.common.protocol.messages import RECORD, Brief, Request
from wardround.common.protocol.moves import Move, Plan
from wardround.common.protocol.records import digest
from wardround.common.protocol.rows import Whole
from wardround.common.protocol.site_steps import Greet, Greeting
from wardround.common.study.study import Study
from wardround.server.protocol.handshake import greeted_before, read_greeting
from wardround.server.protocol.journal import Journal
from wardround.server.protocol.roster import Roster
from wardround.server.protocol.rounds import Bundle, Round, broken
from wardround.server.protocol.transport import Traffic, Transport

T = TypeVar("T")


class WardRound(Strategy, Generic[T]):
    def __init__(
        self,
        study: Study,
        plan: Callable[[Roster], Plan[T]],
        journal: Journal,
        transport: Transport,
        on_round: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._brief, self._plan = Brief(study=study), plan
        self._journal = journal
        self._transport = transport
        self._on_round = on_round
        self._greetings: dict[str, Greeting] = {}
        self._names: dict[int, str] = {}
        self._roster = Roster({})
        self._known = defaultdict[int, set[str]](set)
        self._known_before = defaultdict[str, set[str]](set)
        self.traffic: dict[str, Traffic] = {}  # As each site sees it.
        self.rounds = 0

    def start(self, grid: Grid) -> T:  # type: ignore[override]
        """Flower's own loop runs a fixed number of rounds and carries on after a failure; this does neither."""
        self._greet(grid)
        self._roster = Roster(self._greetings)
        plan, results = self._plan(self._roster), None
        while True:
            if not self._journal.has_round(
                self.rounds + 2
            ):  # Replayed rounds would spoil the time that is left.
                self._on_round(self.rounds)
            try:
                moves: list[Move] = plan.send(results)  # type: ignore[arg-type]
            except StopIteration as finished:
                outcome: T = finished.value
                return outcome
            self.rounds += 1
            self._round = Round(moves, self._roster.mask_group)
            self._replay()
            if messages := self.configure_train(self.rounds, ArrayRecord(), ConfigRecord(), grid):
                self.aggregate_train(self.rounds, self._transport.deliver(grid, messages))
            results = self._round.results()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return [
            self._message(node, self._round.bundles[name])
            for node, name in self._names.items()
            if name in self._round.waiting
        ]

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        for reply in replies:
            name = self._names[reply.metadata.src_node_id]
            if name in self._round.waiting:  # A retry may be answered twice.
                data = _content(name, reply)
                self._take(name, data)
                self._journal.append(server_round, name, _asked(self._round.bundles[name]), data)
        return None, None

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return []  # Evaluation is made of the same two moves, and travels in the same messages.

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        return None

    def summary(self) -> None:
        """Progress goes to `on_round`, not to Flower's log."""

    def _greet(self, grid: Grid) -> None:
        """Round 1 is always asked anew: node ids change, and so may a site's data."""
        self.rounds = 1
        bundle = Bundle()
        nodes = self._transport.nodes(grid)
        bundle.add(Greet(), Whole())
        greetings, replies = {}, {}
        for reply in self._transport.deliver(grid, [self._message(node, bundle) for node in nodes]):
            node = reply.metadata.src_node_id
            label = nodes[node] or f"on node {node}"
            replies[node] = _content(label, reply)
            greetings[node] = read_greeting(label, replies[node], nodes[node], self._brief.study)
        if silent := [name or f"node {node}" for node, name in nodes.items() if node not in greetings]:
            raise StudyStopped(f"No reply came from {', '.join(silent)}.")
        self._names = {
            node: greetings[node].name for node in sorted(greetings, key=lambda n: greetings[n].name)
        }
        self._greetings = {name: greetings[node] for node, name in self._names.items()}
        if len(self._greetings) < len(greetings):
            raise InputError("Two sites have the same name. Rename one.")

        before = greeted_before(self._journal, self._greetings)
        for node, name in self._names.items():
            self.traffic[name] = Traffic(len(replies[node]), 0, Counter([Greet.name()]))
            if name not in before:
                self._journal.append(1, name, self._greetings[name].fingerprint, replies[node])

    def _replay(self) -> None:
        for name, asked, data in self._journal.replies(self.rounds):
            if name not in self._round.waiting or asked != _asked(self._round.bundles[name]):
                raise InputError(
                    f"{self._journal.path} does not fit what this study asks in round {self.rounds}; another "
                    "version or machine may have begun it. Resume it there, or run again in another folder."
                )
            # The site received this request too, in a process that has since ended.
            self._request(name, self._round.bundles[name], self._known_before[name])
            self._take(name, data)

    def _take(self, name: str, data: bytes) -> None:
        self._round.take(name, data)
        self.traffic[name].sent_bytes += len(data)
        self.traffic[name].replies.update(task.name for task in self._round.bundles[name].tasks)

    def _message(self, node: int, bundle: Bundle) -> Message:
        request = self._request(self._names.get(node), bundle, self._known[node])
        content = RecordDict({RECORD: request})
        return Message(content, dst_node_id=node, message_type=MessageType.TRAIN, group_id=str(self.rounds))

    def _request(self, name: str | None, bundle: Bundle, known: set[str]) -> ConfigRecord:
        """Also counts its bytes, and adds to the `known` parts. A site has no name before its greeting."""
        bundle.share(self._brief)
        if federation := self._roster.federation:
            bundle.share(federation)
        new = bundle.parts.keys() - known
        if self._transport.sites_remember:
            known |= new
        request = Request(
            run=self._journal.run,
            round=self.rounds,
            brief=self._brief.encoded.digest,
            fingerprint=None if name is None else self._greetings[name].fingerprint,
            federation=federation.encoded.digest if federation else None,
            tasks=bundle.tasks,
        )
        header, steps = request.model_dump_json().encode(), list(bundle.steps.values())
        parts = [bundle.parts[key] for key in sorted(new)]
        if name is not None:
            self.traffic[name].received_bytes += sum(map(len, [header, *steps, *parts]))
        return ConfigRecord({"request": header, "steps": steps, "parts": parts})


def _asked(bundle: Bundle) -> str:
    return digest(repr(bundle.tasks).encode())


def _content(name: str, reply: Message) -> bytes:
    if reply.has_error():
        raise StudyStopped(f"Site {name} did not answer: {reply.error.reason}")
    data = reply.content.config_records.get(RECORD, ConfigRecord()).get("reply")
    if not isinstance(data, bytes):
        raise broken(name, ValueError("it has no content"))
    return data
