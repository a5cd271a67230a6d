"""One network's way through the sites, as the coordinator leads it."""

from dataclasses import dataclass, field

import numpy as np

from wardround.common.models.dense import check_finite
from wardround.common.models.gatan.architecture import Architecture
from wardround.common.models.gatan.lessons import Schedule
from wardround.common.models.gatan.network import Network
from wardround.common.models.gatan.pace import lap_schedule, starting_spread
from wardround.common.models.gatan.settings import GatanSettings
from wardround.common.models.gatan.steps import (
    NetworkGradient,
    State,
    TrainNetwork,
)
from wardround.common.moves import Plan, Relay, Sum
from wardround.common.noise import noise_of
from wardround.common.records import derive_seed
from wardround.common.rows import View

SUMMED_ROUNDS = 30
DOUBT = 4


@dataclass
class Tour:
    settings: GatanSettings
    architecture: Architecture
    schedule: Schedule
    view: View
    sites: tuple[str, ...]  # That take turns, or that add up their gradients.
    idle: set[str] = field(default_factory=set)

    def go_round(self) -> Plan[Network]:
        """Algorithm 1."""
        weights = self.architecture.start(self.view.seed, starting_spread(self.schedule))
        state = State(weights=weights, squares=np.empty(0), steps=0)
        for lap in range(self.settings.laps):
            schedule, seed = lap_schedule(self.settings, self.schedule, lap), derive_seed(self.view.seed, lap)
            total, first = np.zeros(len(weights)), state.steps
            for site in self.sites:
                if site not in self.idle:
                    step = TrainNetwork(settings=self.settings, state=state, schedule=schedule, seed=seed)
                    [reply] = yield [Relay(step, self.view, site)]
                    if reply is None:
                        self.idle.add(site)
                    else:
                        total += (reply.steps - state.steps) * reply.weights.astype(float)
                        state = reply
        if self.settings.optimizer == "gd" or not state.steps:
            return self.architecture.network(state.weights)
        # The mean along the last lap leans towards no one site.
        return self.architecture.network((total / (state.steps - first)).astype(np.float32))

    def add_gradients(self) -> Plan[Network]:
        """Where sites are too small for that: Adam on all sites' masked gradient, one long step a round."""
        weights = self.architecture.start(self.view.seed, starting_spread(self.schedule))
        momentum, squares, noise = np.zeros((3, len(weights)))
        for turn in range(SUMMED_ROUNDS):
            seed = derive_seed(self.view.seed, turn)
            step = NetworkGradient(settings=self.settings, weights=weights, schedule=self.schedule, seed=seed)
            [(total,)] = yield [Sum(step, self.view, self.sites)]
            momentum += 0.3 * (total.ravel() - momentum)
            squares += (total.ravel() ** 2 - squares) / (turn + 1)
            rate = 6 * self.schedule.rate * min(1, 2 * (1 - turn / SUMMED_ROUNDS))
            # Adam gives every weight steps of one size. One whose gradient is mostly noise must not take them.
            noise += ((noise_of(len(self.sites)) * step.cells(self.view)[0].bound) ** 2 - noise) / (turn + 1)
            change = (
                momentum / (np.sqrt(squares + DOUBT * noise) + 1e-6) + min(self.schedule.decay, 1) * weights
            )
            weights = (weights - rate * change).astype(np.float32)
            check_finite(weights)
        return self.architecture.network(weights)
