"""Deployed sites that answer in this process, with no network."""

from simulated import grid_of

from wardround.client.deployed.answering import DeployedSite
from wardround.client.deployed.kit import SiteKit
from wardround.server.coordinator import Assignment, coordinate
from wardround.server.protocol.transport import Transport


class Forgetful:
    """A new site for each message, as in a deployment."""

    def __init__(self, kit, times):
        self.kit, self.times = kit, times

    def respond(self, *request):
        [reply] = {DeployedSite(SiteKit(self.kit)).respond(*request) for _ in range(self.times)}
        return reply


def without_network(study, kits, progress=lambda *_: None, times=1, compare=False):
    """Run a study on the sites of these kits, in this process."""
    assignment = Assignment(study=study, compare=compare, engine="remote", folder=None)
    return coordinate(assignment, grid_of([Forgetful(kit, times) for kit in kits]), Transport(), progress)
