"""The `local` engine: a Flower Grid in this process, which serializes each message as the network would.

It needs two of Flower's internals, the task identity and `deflate`/`inflate`, and is the only module that does.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import cast

from flwr.app import Context, Message, RecordDict
from flwr.serverapp import Grid
from flwr.supercore.inflatable.inflatable_object import InflatableObject, no_object_id_recompute
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from wardround.client.app import make_client_app
from wardround.client.prepared import Prepared
from wardround.client.site import Site
from wardround.common.records import Library
from wardround.server.coordinator import Assignment, Finished, Progress, coordinate
from wardround.server.strategy import Courier
from wardround.simulations.sites import simulated_site

_RUN_ID = _COORDINATOR = 1
# Threads pay off once a site spends its time in numpy and LightGBM, which release the interpreter lock.
CELLS_FOR_THREADS, MOST_THREADS = 150_000, 4


def _over_the_wire(message: Message) -> Message:
    def copy(thing: InflatableObject) -> InflatableObject:
        children = {key: copy(child) for key, child in (thing.children or {}).items()}
        return type(thing).inflate(thing.deflate(), children or None)

    with no_object_id_recompute():
        return cast(Message, copy(message))


class LocalGrid(Grid):
    def __init__(self, sites: Sequence[Site], threads: int = 1) -> None:
        self._threads = threads
        TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = _RUN_ID, _COORDINATOR, 1
        self._run = Run.create_empty(_RUN_ID)
        self.sites = dict(enumerate(sites, start=_COORDINATOR + 1))
        self._app = make_client_app(lambda context: self.sites[context.node_id])
        self._replies: dict[str, Message] = {}

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        return list(self.sites)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        replies = {message.object_id: self._deliver(message) for message in messages}
        self._replies |= replies
        return list(replies)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return [self._replies.pop(key) for key in message_ids if key in self._replies]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterator[Message]:
        if self._threads == 1:
            yield from map(self._deliver, messages)
            return
        with ThreadPoolExecutor(self._threads) as pool:
            yield from pool.map(self._deliver, messages)

    def _deliver(self, message: Message) -> Message:
        context = Context(_RUN_ID, message.metadata.dst_node_id, {}, RecordDict(), {})
        return _over_the_wire(self._app(_over_the_wire(message), context))


class LocalCourier(Courier):
    sites_remember = True

    def nodes(self, grid: Grid) -> dict[int, str | None]:
        assert isinstance(grid, LocalGrid)
        return {node: site.name for node, site in grid.sites.items()}


def run_local(assignment: Assignment, sites: Sequence[Prepared], progress: Progress) -> Finished:
    library = Library()  # Shared, so that what several sites are sent is decoded once.
    large = sum(data.values.size for data in sites) >= CELLS_FOR_THREADS * len(sites)
    threads = min(os.cpu_count() or 1, MOST_THREADS) if large else 1
    grid = LocalGrid([simulated_site(data, assignment.folder, library) for data in sites], threads)
    return coordinate(assignment, grid, LocalCourier(), progress)
