"""The process of a site's SuperNode: Flower's own, with the filter put in.

Flower has no hook for that, so the function that opens the connection is replaced. This module and the filter are
the only ones at a site that reach into Flower's internals, and they are why Flower's version is pinned.
"""

import logging
import multiprocessing.forkserver
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL
from flwr.supercore import heartbeat
from flwr.supernode import fleet_http_connection, start_client_internal
from flwr.supernode.cli import flower_supernode
from flwr.supernode.fleet_http_client import FleetHttpClient

from wardround.client.deployed.answering import kit_of_this_process
from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.service import NOT_ADMITTED, UNTRUSTED
from wardround.client.deployed.task_filter import WORKERS, TaskFilter
from wardround.common.deployment.federation import AUTHORITY
from wardround.common.deployment.flower import pull_promptly
from wardround.common.deployment.keys import NODE_KEY
from wardround.common.deployment.processes import LOOPBACK, free_port, secret_of
from wardround.common.models.registry import KINDS

_SUPERLINK_DOWN = (502, 503, 504)  # What the proxy answers then.
# Each message gets a new process, forked from one that has imported these and has seen no data.
_PRELOAD = [
    __name__,
    "wardround.client.harmonize.harmonize",
    "lightgbm",
    *(f"wardround.common.models.{k}" for k in KINDS),
]


def _fleet_client(kit: SiteKit) -> type[FleetHttpClient]:
    class Client(FleetHttpClient):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            self._client.follow_redirects = False  # A site connects only to its coordinator.

        def ActivateNode(self, request: Any) -> Any:
            """Flower ends every failure to join with the same status, and the cures differ."""
            try:
                response = super().ActivateNode(request)
            except httpx.HTTPStatusError as error:
                if error.response.status_code not in _SUPERLINK_DOWN:
                    os._exit(NOT_ADMITTED)
                raise
            except httpx.ConnectError as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    os._exit(UNTRUSTED)
                raise
            print(f"{kit.name} is online at {kit.federation.address}.", file=sys.stderr)
            return response

        def SendNodeHeartbeat(self, request: Any) -> Any:
            response = super().SendNodeHeartbeat(request)
            kit.heartbeat.touch()
            return response

    return Client


def main() -> None:
    kit = kit_of_this_process()
    port = free_port()
    connect = fleet_http_connection.http_request_response

    @contextmanager
    def connect_through_filter(*arguments: Any) -> Iterator[tuple[Any, ...]]:
        with connect(*arguments) as connection:
            yield TaskFilter(kit, f"{LOOPBACK}:{port}", connection).functions()

    _replace(start_client_internal, "http_request_response", connect_through_filter)
    _replace(fleet_http_connection, "FleetHttpClient", _fleet_client(kit))
    for module in (fleet_http_connection, heartbeat):  # A killed site may rejoin after 20 s, not 60.
        _replace(module, "HEARTBEAT_DEFAULT_INTERVAL", HEARTBEAT_MIN_INTERVAL)
    pull_promptly()
    logging.disable(logging.INFO)
    WORKERS.set_forkserver_preload(_PRELOAD)
    multiprocessing.forkserver.ensure_running()
    sys.argv[1:] = [
        f"--superlink={kit.federation.address}",
        f"--root-certificates={kit.folder / AUTHORITY}",
        f"--auth-supernode-private-key={kit.folder / NODE_KEY}",
        f"--host={LOOPBACK}",
        f"--port={port}",
        "--isolation=process",  # Flower starts nothing by itself: no agent, model or connector task.
        f"--superexec-auth-secret-file={secret_of(kit.folder)}",
    ]
    try:
        flower_supernode()
    except Exception:
        traceback.print_exc()
    finally:  # After an error, a thread of Flower's would keep the process alive, and offline, for ever.
        os._exit(1)


def _replace(module: object, name: str, value: object) -> None:
    getattr(module, name)  # In another release of Flower, fail rather than run without the filter.
    setattr(module, name, value)
