"""Deployed sites that answer in this process, with no network."""

from deployment.harness import QUICK
from simulated import grid_of
from typer.testing import CliRunner

import wardround
from wardround.cli import app
from wardround.client.deployed.answering import DeployedSite
from wardround.client.deployed.kit import SiteKit
from wardround.server.coordinator import Assignment, coordinate
from wardround.simulations.local.engine import LocalTransport


class Forgetful:
    """A new site for each message, as if it were restarted each time."""

    def __init__(self, kit, times):
        self.kit, self.times = kit, times

    def respond(self, *request):
        [reply] = {DeployedSite(SiteKit(self.kit)).respond(*request) for _ in range(self.times)}
        return reply


def without_network(
    study, kits, progress=lambda *_: None, restarts=0, compare=False, folder=None, model=None
):
    """Run a study on the sites of these kits, in this process. Nobody tells them that it has ended.

    With `restarts`, each request is answered that often, each time by a new site.
    """
    sites = [Forgetful(kit, restarts) if restarts else DeployedSite(SiteKit(kit)) for kit in kits]
    assignment = Assignment(study=study, compare=compare, engine="remote", folder=folder, model=model)
    transport = LocalTransport({node: SiteKit(kit).name for node, kit in enumerate(kits, 2)})
    transport.sites_remember = not restarts
    return coordinate(assignment, grid_of(sites), transport, progress)


def conduct(deployment, overrides=QUICK, **options):
    study = wardround.Study.load(deployment.study).changed(overrides)
    return without_network(study, deployment.sites.values(), **options)


def command(*arguments, **options):
    """The command line in this process, which is quicker. An `InputError` is raised as it is."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
