"""The `remote` engine: a study over the SuperLink of a running coordinator."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
from flwr.proto.node_pb2 import NodeInfo
from flwr.supercore.constant import NodeStatus

from wardround.common.deployment.bundle import bundle
from wardround.common.deployment.federation import FEDERATION, Federation
from wardround.common.deployment.processes import kit_lock
from wardround.common.errors import InputError, StudyStopped
from wardround.common.io.formatting import brief
from wardround.server.coordinator import JOURNAL, Assignment, Finished, Progress, coordinate, save
from wardround.server.protocol.journal import has_trained
from wardround.server.remote.health import certificate_warnings
from wardround.server.remote.link import Link, coordinator_kit
from wardround.server.remote.progress import Watch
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

    for warning in certificate_warnings(kit):
        say(f"Warning: {warning}")

    busy = "Another study is running on this coordinator. Wait for it to end."
    with Link.open(kit) as link, kit_lock(kit, "study", busy), closing(Watch(kit, progress, say)) as watch:
        try:
            names = _node_ids(link, federation, chosen)
            transport = RemoteTransport(names, _Presence(link, names), wait, say, watch.waiting)
            with link.grid(bundle()) as grid, _ending(assignment, lambda: transport.end_run(grid), say):
                finished = coordinate(assignment, grid, transport, watch.round_done)
                if without:
                    text = f"The study lead chose to run without these sites: {brief(sorted(set(without)))}."
                    note = Note("sites", text, "Report this, with the reason.")
                    finished.results["attention"].insert(0, note.as_json())
                if assignment.folder:  # Now, since the run cannot be resumed once its keys are destroyed.
                    save(finished, assignment.folder, report=False)
        except httpx.HTTPError:
            raise StudyStopped(
                "The coordinator's SuperLink stopped answering. When it runs again, continue with --resume."
            ) from None
    return finished


@contextmanager
def _ending(
    assignment: Assignment, end_run: Callable[[], list[str]], say: Callable[[str], None]
) -> Iterator[None]:
    """End the run at the sites, unless it can still be resumed."""
    journal = assignment.folder and assignment.folder / JOURNAL
    begun = journal and journal.exists()
    try:
        yield
    except BaseException as error:
        # A run that is refused before training loses its folder.
        if not journal or (isinstance(error, InputError) and not begun and not has_trained(journal)):
            with suppress(httpx.HTTPError, StudyStopped):
                end_run()
        raise
    try:
        silent = brief(end_run())
    except (httpx.HTTPError, StudyStopped):
        silent = "Some sites"
    if silent:
        say(
            f"{silent} did not confirm the end of the run. They destroy its masking keys by themselves later."
        )


def _node_ids(link: Link, federation: Federation, chosen: list[str]) -> dict[int, str]:
    for _ in range(10):  # Five seconds in all: the coordinator registers a new site within about one.
        nodes = link.sites(federation)
        names = {node.node_id: name for name in chosen if (node := nodes[name])}
        if len(names) == len(chosen):
            return names
        time.sleep(0.5)
    raise StudyStopped("Not every site is registered. See `wardround status` and the coordinator's log.")


class _Presence:
    """Asks the SuperLink at most once a second, since a round may take a tenth of that."""

    def __init__(self, link: Link, names: dict[int, str]) -> None:
        self._link, self._names = link, names
        self._asked = -math.inf
        self._nodes: dict[int, NodeInfo] = {}

    def __call__(self) -> dict[int, str]:
        if time.monotonic() - self._asked >= 1:
            self._asked, self._nodes = time.monotonic(), {node.node_id: node for node in self._link.nodes()}
        if revoked := [name for node, name in self._names.items() if node not in self._nodes]:
            raise StudyStopped(
                f"Revoked during the study: {brief(revoked)}. Start a new run, in another folder."
            )
        return {
            key: node.last_activated_at
            for key, node in self._nodes.items()
            if node.status == NodeStatus.ONLINE
        }
