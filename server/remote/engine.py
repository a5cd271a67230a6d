"""The `remote` engine: a study over the SuperLink of a running coordinator."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import httpx
from flwr.supercore.constant import NodeStatus

from wardround.common.deployment.bundle import bundle
from wardround.common.deployment.federation import FEDERATION, Federation
from wardround.common.deployment.processes import kit_lock
from wardround.common.errors import InputError, StudyStopped
from wardround.common.io.formatting import brief
from wardround.server.coordinator import Assignment, Finished, Progress, coordinate
from wardround.server.remote.link import Link, coordinator_kit
from wardround.server.remote.transport import RemoteTransport
from wardround.server.results.note import Note

LONGEST_WAIT = 86400  # Seconds: one day.


def run_remote(
    assignment: Assignment,
    folder: Path | str,
    wait: float,
    without: Sequence[str],
    progress: Progress,
    say: Callable[[str], None],
) -> Finished:
    kit = coordinator_kit(folder)
    federation = Federation.of_kit(kit)
    if not 0 <= wait <= LONGEST_WAIT:
        raise InputError(f"--wait is {wait:g}. Choose 0 to {LONGEST_WAIT} seconds.")
    if unknown := sorted(set(without) - set(federation.sites)):
        raise InputError(f"--without: {kit / FEDERATION} has no site {unknown[0]!r}. See `wardround status`.")
    if not (chosen := sorted(set(federation.sites) - set(without))):
        raise InputError("No site is left. Add sites with `wardround provision`, or remove --without.")

    busy = "Another study is running on this coordinator. Wait for it to end."
    with Link.open(kit) as link, kit_lock(kit, "study", busy):
        try:
            names = _node_ids(link, federation, chosen)
            transport = RemoteTransport(names, lambda: _online(link, names), wait, say)
            with link.grid(bundle()) as grid:
                finished = coordinate(assignment, grid, transport, progress)
        except httpx.HTTPError:
            raise StudyStopped(
                "The coordinator's SuperLink stopped answering. When it runs again, continue with --resume."
            ) from None
    if without:
        text = f"The study lead chose to run without these sites: {brief(sorted(set(without)))}."
        finished.results["attention"].insert(
            0, Note("sites", text, "Report this, with the reason.").as_json()
        )
    return finished


def _node_ids(link: Link, federation: Federation, chosen: list[str]) -> dict[int, str]:
    for _ in range(10):  # Five seconds in all: the coordinator registers a new site within about one.
        nodes = link.sites(federation)
        names = {node.node_id: name for name in chosen if (node := nodes[name])}
        if len(names) == len(chosen):
            return names
        time.sleep(0.5)
    raise StudyStopped("Not every site is registered. See `wardround status` and the coordinator's log.")


def _online(link: Link, names: dict[int, str]) -> dict[int, str]:
    nodes = {node.node_id: node for node in link.nodes()}
    if revoked := [name for node, name in names.items() if node not in nodes]:
        raise StudyStopped(f"Revoked during the study: {brief(revoked)}. Start a new run, in another folder.")
    return {key: node.last_activated_at for key, node in nodes.items() if node.status == NodeStatus.ONLINE}
