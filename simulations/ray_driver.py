"""The process that `ray_engine` starts. It reads its job on stdin, and reports in JSON lines on stdout."""

import json
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import ray
from flwr.app import Context, Message
from flwr.serverapp import Grid, ServerApp

# What `flwr run` calls to simulate. Calling it here spares a SuperLink, which would outlive the run.
from flwr.simulation.run_simulation import _run_simulation
from flwr.supercore.telemetry import EventType

from wardround.client.app import make_client_app
from wardround.common.errors import InputError, StudyStopped
from wardround.server.coordinator import Assignment, coordinate
from wardround.server.protocol.transport import Transport
from wardround.simulations.ray_actor import SiteFinder
from wardround.simulations.site import SimulatedSite


class RayTransport(Transport):
    def __init__(self, count: int) -> None:
        self._count = count

    def nodes(self, grid: Grid) -> dict[int, str | None]:
        while len(nodes := super().nodes(grid)) < self._count:  # The runtime is still registering them.
            time.sleep(0.01)
        return nodes

    def deliver(self, grid: Grid, messages: list[Message]) -> Iterator[Message]:
        """Flower's own loop looks for replies ten times a second, which is most of a round."""
        waiting = set(grid.push_messages(messages))
        while waiting:
            time.sleep(0.003)
            for reply in grid.pull_messages(waiting):
                waiting.discard(reply.metadata.reply_to_message_id)
                yield reply


def _simulate(channel: TextIO) -> None:
    def tell(*event: Any) -> None:
        print(json.dumps(event), file=channel, flush=True)

    content, sites, address = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    assignment = Assignment.model_validate_json(content)
    try:
        _start_ray(address, len(sites))
    except (ConnectionError, ValueError) as error:
        tell("refused" if address else "stopped", f"Ray could not start or be reached: {error}")
        return
    simulated = [SimulatedSite.of(data, assignment.folder) for data in sites]
    # A cluster's other machines do not see the run folder, so there the journal is the only record.
    finder = SiteFinder([ray.put(replace(site, home=None) if address else site) for site in simulated])
    server = ServerApp()

    @server.main()
    def main(grid: Grid, context: Context) -> None:
        try:
            model, results = coordinate(
                assignment, grid, RayTransport(len(sites)), lambda *p: tell("progress", *p)
            )
            tell("finished", model.to_json(), results)
        except (InputError, StudyStopped) as error:
            tell("refused" if isinstance(error, InputError) else "stopped", str(error))
        except Exception:
            tell("stopped", traceback.format_exc())

    _run_simulation(
        num_supernodes=len(sites),
        exit_event=EventType.PYTHON_API_RUN_SIMULATION_LEAVE,
        client_app=make_client_app(finder),
        server_app=server,
        backend_config={"client_resources": {"num_cpus": 1, "num_gpus": 0}},
    )


def _start_ray(address: str | None, sites: int) -> None:
    if address:
        from ray._private.services import get_node_ip_address

        # Found by the route to the cluster. Left to itself, Ray goes by the route to a public DNS server.
        own = get_node_ip_address(address)  # type: ignore[no-untyped-call]
        ray.init(address=address, log_to_driver=False, _node_ip_address=own)
    else:
        cpus = min(sites, os.cpu_count() or 1)
        ray.init(
            "local", num_cpus=cpus, include_dashboard=False, log_to_driver=False, _temp_dir=str(Path.home())
        )


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Returns when the parent has gone, however it went.
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as reports:
        os.dup2(2, 1)  # Whatever Ray prints goes to the log.
        _simulate(reports)
