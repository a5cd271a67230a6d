"""How a Ray actor, which may serve any site, finds the one that a message is for."""

from dataclasses import dataclass
from typing import Any

from flwr.app import Context

from wardround.client.site import Site
from wardround.common.protocol.records import Library

_sites: dict[int, Site] = {}  # An actor lives for one run.
_library = Library()


@dataclass
class SiteFinder:
    references: list[Any]  # In Ray's object store: each `SimulatedSite`.

    def __call__(self, context: Context) -> Site:
        import ray

        if (index := int(context.node_config["partition-id"])) not in _sites:
            _sites[index] = ray.get(self.references[index]).start(_library)
        return _sites[index]
