"""The `local` engine: a Flower Grid on this machine, which serializes each message as the network would."""

import multiprocessing
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid
from flwr.supercore.run import Run

from wardround.client.answering.prepared import Prepared
from wardround.common.models.registry import family
from wardround.server.coordinator import Assignment, Finished, Progress, coordinate
from wardround.server.protocol.transport import Transport
from wardround.server.study.folds import balanced_groups, design
from wardround.simulations.local.host import COORDINATOR, RUN_ID, Helper, Host, from_bytes, to_bytes
from wardround.simulations.site import SimulatedSite
from wardround.simulations.tables import members

# Work is counted in cells. Each fit costs a site a fixed amount, and costs the sites together some more.
SITE_WORK, FIT_WORK = 20_000, 1_000_000
PROCESS_WORK = 4_000_000  # What repays the second that a helper takes to start.
MOST_PROCESSES = 8  # Beyond this, the helpers mostly wait for the coordinator.


class LocalGrid(Grid):
    def __init__(self, hosts: Sequence[Host | Helper]) -> None:
        self._hosts = hosts
        self._run = Run.create_empty(RUN_ID)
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
        return sorted(node for host in self._hosts for node in host.nodes)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        replies = {message.object_id: next(self.send_and_receive([message])) for message in messages}
        self._replies |= replies
        return list(replies)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return [self._replies.pop(key) for key in message_ids if key in self._replies]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterator[Message]:
        requests: dict[int, list[bytes]] = {}
        for message in messages:
            requests.setdefault(message.metadata.dst_node_id, []).append(to_bytes(message))
        # Every helper has its requests before this process turns to its own.
        replies = [
            host.ask(own)
            for host in self._hosts
            if (own := [request for node in host.nodes for request in requests.get(node, [])])
        ]
        return map(from_bytes, chain(*replies))


class LocalTransport(Transport):
    sites_remember = True

    def __init__(self, names: dict[int, str | None]) -> None:
        self._names = names

    def nodes(self, grid: Grid) -> dict[int, str | None]:
        return self._names


def run_local(
    assignment: Assignment, tables: Sequence[Prepared], progress: Progress, processes: int | None = None
) -> Finished:
    sites = {
        node: SimulatedSite.of(data, assignment.folder) for node, data in enumerate(tables, COORDINATOR + 1)
    }
    own, *others = _shares(sites, processes or _useful_processes(assignment, tables))
    with ExitStack() as stack:
        helpers = [stack.enter_context(closing(Helper(share))) for share in others]
        transport = LocalTransport({node: site.data.name for node, site in sites.items()})
        return coordinate(assignment, LocalGrid([Host.of(own), *helpers]), transport, progress)


def _useful_processes(assignment: Assignment, tables: Sequence[Prepared]) -> int:
    folds = design(assignment.study, members(tables)).folds
    effort = sum(family(arm.study.model.kind).effort for arm in assignment.arms())
    fits = effort * assignment.repeats * len(folds)
    work = fits * (FIT_WORK + sum(map(_work, tables)))
    if work < 2 * PROCESS_WORK or multiprocessing.parent_process():  # A pool has filled the cores already.
        return 1
    from joblib import cpu_count  # It knows a container's limit.

    return min(int(work / PROCESS_WORK), int(cpu_count()), MOST_PROCESSES)


def _work(data: Prepared) -> int:
    return SITE_WORK + data.values.size


def _shares(sites: dict[int, SimulatedSite], count: int) -> list[dict[int, SimulatedSite]]:
    groups = balanced_groups({node: _work(site.data) for node, site in sites.items()}, count)
    return [{node: sites[node] for node in group} for group in groups]
