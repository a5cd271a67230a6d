"""How a Ray actor, which may serve any site, finds the one that a message is for."""

from dataclasses import dataclass
from typing import Any

from flwr.app import Context

from wardround.client.masks import MaskingKey
from wardround.client.record import SiteRecord
from wardround.client.site import Site
from wardround.common.records import Library

_sites: dict[int, Site] = {}  # An actor lives for one run.
_library = Library()


@dataclass
class SiteFinder:
    references: list[Any]  # In Ray's object store: each site's table, masking key and log folder.

    def __call__(self, context: Context) -> Site:
        import ray

        if (index := int(context.node_config["partition-id"])) not in _sites:
            data, key, home = ray.get(self.references[index])
            _sites[index] = Site(data.name, lambda _: data, MaskingKey(key), SiteRecord(home), _library)
        return _sites[index]
