"""The ClientApp of a deployed site. It keeps its table between requests, and checks it and the approval on each."""

import os
from collections.abc import Sequence
from functools import cache

from wardround.client.answering.prepared import Prepared
from wardround.client.app import make_client_app
from wardround.client.deployed import table
from wardround.client.deployed.agreement import Agreement
from wardround.client.deployed.approvals import Approval, Approvals, refusal
from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.runs import Runs
from wardround.client.privacy.masks import MaskingKey
from wardround.client.privacy.run_key import RunKey, Scope
from wardround.client.site import Site
from wardround.common.deployment.federation import FEDERATION
from wardround.common.errors import Refusal
from wardround.common.protocol.messages import Brief, Request
from wardround.common.protocol.site_steps import Greet
from wardround.common.study.study import Study


class DeployedSite(Site):
    def __init__(self, kit: SiteKit) -> None:
        self._kit, self._log = kit, kit.log()
        self._approvals, self._runs = Approvals(kit), Runs(kit)
        self._checked: tuple[object, ...] = ()  # All that the present table and key rest on.
        self._last: tuple[Request, bytes] | None = None
        super().__init__(kit.name, lambda _: self._table, MaskingKey(), self._log)  # Each run brings its key.

    @property
    def parts(self) -> int:
        return self._library.size

    def _open_study(self, request: Request) -> None:
        study = self._log.study = self._library.get(Brief, request.brief).study
        approval = self._approvals.require(study, request.run)
        source = table.identity(self._kit.data, study)
        grounds = request.run, approval.id, source, (self._kit.folder / FEDERATION).read_bytes()
        if grounds != self._checked or not self._runs.keep(request.run):
            self._checked, self._opened, self._last = (), ("", ""), None
            self._table = self._approved_table(study, approval, source)
            self._key = self._run_key(Scope(request.run, study.digest), approval)
            self._checked = grounds
        super()._open_study(request)
        # A run that another site refuses gets no further than its greeting, and uses up no approval.
        if any(task.name != Greet.name() for task in request.tasks):
            self._runs.count(request.run, approval.id)

    def _approved_table(self, study: Study, approval: Approval, source: str) -> Prepared:
        prepared = table.prepare(self.name, self._kit.data, study)
        now = Agreement.of(prepared, table.locate(self._kit.data)[1])
        if table.identity(self._kit.data, study) != source:
            raise Refusal("its table or settings were replaced while it read them. Try again.")
        if changes := approval.terms.agreement.changes(now):
            raise refusal(
                study, f"since its steward approved this study, the site has changed {', '.join(changes)}"
            )
        return prepared

    def _run_key(self, scope: Scope, approval: Approval) -> RunKey:
        """A partner must be in the approval, and still in the kit, with the same keys."""
        kit = SiteKit(self._kit.folder)  # With its list of sites as it is now.
        pinned = {
            name: keys for name, keys in kit.partners.items() if approval.terms.partners.get(name) == keys
        }
        return RunKey(*self._runs.key(scope), scope, kit.keys, pinned | {self.name: kit.keys.public})

    def _reply(self, request: Request, steps: Sequence[bytes]) -> bytes:
        """The coordinator repeats a request that takes long. The repeat must not take as long again."""
        if self._last and self._last[0] == request:
            self._log.append(request, self._last[1], [])  # Its first entry names the partners.
        else:
            self._last = request, super()._reply(request, steps)
        return self._last[1]


@cache
def site_of_this_process() -> DeployedSite:
    """`wardround site` says where the kit is. Nothing that the coordinator sends can change that."""
    return DeployedSite(SiteKit(os.environ["WARDROUND_KIT"], os.environ["WARDROUND_TABLE"]))


app = make_client_app(lambda _: site_of_this_process())
