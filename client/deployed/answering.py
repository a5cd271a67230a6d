"""The ClientApp of a deployed site. Each message is answered by a new process, from what is on disk."""

import os
from collections.abc import Sequence

from wardround.client.answering.prepared import Prepared
from wardround.client.app import make_client_app
from wardround.client.deployed.approvals import Approvals
from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.table import prepare_cached
from wardround.client.site import Site
from wardround.common.io.files import PRIVATE, atomic
from wardround.common.protocol.messages import Request
from wardround.common.protocol.records import digest
from wardround.common.study.study import Study


class DeployedSite(Site):
    def __init__(self, kit: SiteKit) -> None:
        self._kit = kit
        self._log = kit.log()
        super().__init__(kit.name, self._approved_table, kit.masking_key(), self._log)

    def _approved_table(self, study: Study) -> Prepared:
        self._log.study = study
        Approvals(self._kit).require(study)  # On every message, so that a withdrawal applies at once.
        return prepare_cached(self.name, self._kit.data, study, self._kit.scratch / "table.npz")

    def _reply(self, request: Request, steps: Sequence[bytes]) -> bytes:
        """The coordinator repeats a request that takes long. The repeat must not take as long again."""
        last = self._kit.scratch / "last-reply"
        key = digest(request.model_dump_json().encode()).encode()
        # A greeting has no fingerprint to vouch that the table is still the same.
        if request.fingerprint and last.exists() and (kept := last.read_bytes()).startswith(key):
            self._log.append(request, kept.removeprefix(key), [])  # Its first entry names the partners.
            return kept.removeprefix(key)
        reply = super()._reply(request, steps)
        with atomic(last, overwrite=True, mode=PRIVATE) as draft:
            draft.write_bytes(key + reply)
        return reply


def kit_of_this_process() -> SiteKit:
    """`wardround site` says where the kit is. Nothing that the coordinator sends can change that."""
    return SiteKit(os.environ["WARDROUND_KIT"], os.environ["WARDROUND_TABLE"])


app = make_client_app(lambda _: DeployedSite(kit_of_this_process()))
