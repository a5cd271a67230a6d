"""One network's way through the sites, as the coordinator leads it."""

from dataclasses import dataclass, field

import numpy as np

from wardround.common.models.dense import check_finite
from wardround.common.models.gatan.architecture import Architecture
from wardround.common.models.gatan.defaults import lap_schedule, starting_spread
from wardround.common.models.gatan.network import Network
from wardround.common.models.gatan.settings import GatanSettings
from wardround.common.models.gatan.steps import NetworkGradient, NetworkState, TrainNetwork
from wardround.common.models.gatan.training_data import Schedule
from wardround.common.models.laps import relay_laps
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.records import derive_seed
from wardround.common.protocol.rows import View

SUMMED_ROUNDS = 30
DOUBT = 4  # Times the noise's variance that is added to a weight's mean squared gradient.
FRESH_SHARE, LONG_STEP = 0.3, 6  # Of a new gradient in the momentum; and times the rate of a turn.


@dataclass
class NetworkTraining:
    settings: GatanSettings
    architecture: Architecture
    schedule: Schedule
    view: View
    sites: tuple[str, ...]  # That take turns, or that add up their gradients.
    idle: list[str] = field(default_factory=list)

    def by_turns(self) -> Plan[Network]:
        """Algorithm 1."""
        weights = self.architecture.start(self.view.seed, starting_spread(self.schedule))
        start, seed = NetworkState(weights=weights, squares=np.empty(0), steps=0), self.view.seed

        def step(lap: int, state: NetworkState) -> TrainNetwork:
            schedule = lap_schedule(self.settings, self.schedule, lap)
            return TrainNetwork(
                settings=self.settings, state=state, schedule=schedule, seed=derive_seed(seed, lap)
            )

        last, mean, self.idle = yield from relay_laps(
            self.settings.laps, self.sites, self.view, start, step, lambda _, old, new: new.steps - old.steps
        )
        return self.architecture.network(
            (last if self.settings.optimizer == "gd" else mean).astype(np.float32)
        )

    def add_gradients(self) -> Plan[Network]:
        """Where sites are too small for that: Adam on all sites' masked gradient, one long step a round."""
        weights = self.architecture.start(self.view.seed, starting_spread(self.schedule))
        momentum, squares, noise = np.zeros((3, len(weights)))
        for turn in range(SUMMED_ROUNDS):
            seed = derive_seed(self.view.seed, turn)
            step = NetworkGradient(settings=self.settings, weights=weights, schedule=self.schedule, seed=seed)
            [(total,)] = yield [Sum(step, self.view, self.sites)]
            momentum += FRESH_SHARE * (total.ravel() - momentum)
            squares += (total.ravel() ** 2 - squares) / (turn + 1)
            rate = LONG_STEP * self.schedule.rate * min(1, 2 * (1 - turn / SUMMED_ROUNDS))
            # Adam gives every weight steps of one size. One whose gradient is mostly noise must not take them.
            noise += ((noise_of(len(self.sites)) * step.cells(self.view)[0].bound) ** 2 - noise) / (turn + 1)
            change = (
                momentum / (np.sqrt(squares + DOUBT * noise) + 1e-6) + min(self.schedule.decay, 1) * weights
            )
            weights = (weights - rate * change).astype(np.float32)
            check_finite(weights)
        return self.architecture.network(weights)
