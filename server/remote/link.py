"""Talking to the coordinator's own SuperLink, on its private port.

This reaches into Flower's internals. `flwr run` would start the study in another process, and exits with 0 when that
crashes. Here the study runs in the caller's.
"""

import itertools
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
from flwr.common.serde import fab_to_proto, run_from_proto
from flwr.proto import control_pb2 as control
from flwr.proto import runtime_pb2 as runtime
from flwr.proto.node_pb2 import NodeInfo
from flwr.serverapp import Grid
from flwr.supercore.constant import NodeStatus, TaskType
from flwr.supercore.control.control_http_client import ControlHttpClient
from flwr.supercore.fab import Fab
from flwr.supercore.heartbeat import HeartbeatSender
from flwr.supercore.interceptors import SuperExecAuthHttpInterceptor
from flwr.supercore.retry import RetryInvoker
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.grid import HttpGrid

from wardround.common.deployment.federation import AUTHORITY, Federation, is_coordinator
from wardround.common.deployment.processes import scratch_of, without_proxy
from wardround.common.errors import InputError, StudyStopped
from wardround.server.remote.grid import WholeMessageGrid


def coordinator_kit(folder: Path | str) -> Path:
    kit = Path(folder).absolute()
    Federation.of_kit(kit)
    if not is_coordinator(kit):
        raise InputError(f"{kit} is a site's kit. Name the coordinator's kit with --kit.")
    return kit


def address_file(kit: Path) -> Path:
    return scratch_of(kit) / "superlink"


def secret_of(kit: Path) -> Path:
    """Flower hands a task only to whoever can read this file, and so to no other user of the machine."""
    return scratch_of(kit) / "task.secret"


def _briefly() -> RetryInvoker:
    """Three tries, 0.2 s apart. Flower's own would retry for ever, and interrupts this process if a run is lost."""
    return RetryInvoker(lambda: (0.2 for _ in itertools.count()), httpx.TransportError, 3, None)


class Link:
    def __init__(self, kit: Path, address: str) -> None:
        self.kit, self._address = kit, address
        self._authority = (scratch_of(kit) / AUTHORITY).read_bytes()  # The SuperLink's own.
        with without_proxy():
            self.control = ControlHttpClient.from_server_address(
                address, False, self._authority, [], retry_invoker=_briefly()
            )

    @classmethod
    @contextmanager
    def open(cls, kit: Path) -> Iterator["Link"]:
        try:
            link = cls(kit, address_file(kit).read_text())
            link.nodes()
        except (OSError, httpx.HTTPError):
            raise StudyStopped(
                f"The coordinator of {kit} is not running here. Start it with `wardround coordinator`, as this user."
            ) from None
        with link.control:
            yield link

    def nodes(self) -> list[NodeInfo]:
        listed = self.control.ListNodes(control.ListNodesRequest()).nodes_info
        return [node for node in listed if node.status != NodeStatus.UNREGISTERED]

    def sites(self, federation: Federation) -> dict[str, NodeInfo | None]:
        """A node is a site by its key, whatever name it was registered under."""
        by_key = {node.public_key: node for node in self.nodes()}
        return {name: by_key.get(keys.node_pem) for name, keys in sorted(federation.sites.items())}

    def states(self, federation: Federation) -> dict[str, str]:
        nodes = self.sites(federation)
        return {
            name: node.status if node and node.last_activated_at else "not seen yet"
            for name, node in nodes.items()
        }

    def admit_only(self, federation: Federation) -> None:
        names = {keys.node_pem: name for name, keys in federation.sites.items()}
        for node in self.nodes():
            if names.pop(node.public_key, None) is None:
                self.control.UnregisterNode(control.UnregisterNodeRequest(node_id=node.node_id))
        for key, name in names.items():
            self.control.RegisterNode(control.RegisterNodeRequest(public_key=key, name=name))

    @contextmanager
    def grid(self, fab: Fab) -> Iterator[Grid]:
        """A new Flower run. Any other is stopped first, so that its messages do not hold up the sites."""
        for run_id, run in self.control.ListRuns(control.ListRunsRequest()).run_dict.items():
            if run.status.status != "finished":
                self._stop(run_id)
        run_id = self.control.StartRun(control.StartRunRequest(fab=fab_to_proto(fab))).run_id
        try:
            task = self.acquire(secret_of(self.kit).read_bytes())
            if task.task.run_id != run_id:
                raise StudyStopped("Another program is submitting runs here. Stop it, and try again.")
            grid = WholeMessageGrid(self._address, False, self._authority, token=task.token)
            with closing(grid), _alive(grid):
                yield grid
        finally:
            self._stop(run_id)

    def acquire(self, secret: bytes) -> runtime.AcquireTaskResponse:
        """The oldest pending ServerApp, with the token to run it. Flower's SuperExec would run a task of any kind."""
        signer = SuperExecAuthHttpInterceptor(
            master_secret=secret, protected_methods={"/flwr.proto.Runtime/AcquireTask"}
        )
        with (
            without_proxy(),
            RuntimeHttpClient.from_server_address(self._address, False, self._authority, [signer]) as client,
        ):
            return client.AcquireTask(runtime.AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP]))

    def _stop(self, run_id: int) -> None:
        with suppress(httpx.HTTPError):  # It has ended already, or the SuperLink has.
            self.control.StopRun(control.StopRunRequest(run_id=run_id))


@contextmanager
def _alive(grid: HttpGrid) -> Iterator[None]:
    """What Flower does for a ServerApp: start its task, and keep up its heartbeat."""
    grid._retry_invoker = _briefly()
    with without_proxy():
        client = grid._runtime_client
    given = client.PullTaskInput(runtime.PullTaskInputRequest())
    TaskIdentity.task_id, TaskIdentity.run_id = given.task_id, given.run.run_id
    TaskIdentity.node_id = given.context.node_id
    grid.set_run(run_from_proto(given.run))

    def beat() -> bool:
        with suppress(httpx.HTTPError):  # The study meets the same error, and reports it.
            client.SendTaskHeartbeat(runtime.SendTaskHeartbeatRequest())
        return True

    sender = HeartbeatSender(beat)
    sender.start()
    try:
        yield
    finally:
        sender.stop()
