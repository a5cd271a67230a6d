"""Algorithm 1 for a model that is one array of weights: it goes from site to site, lap after lap."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wardround.common.protocol.moves import Plan, Relay, RelayStep
from wardround.common.protocol.records import Floats
from wardround.common.protocol.rows import View


class Laps(NamedTuple):
    last: Floats
    mean: Floats  # Along the last lap, which leans towards no one site.
    idle: list[str]  # The sites that could not take their turn.


def relay_laps(
    laps: int,
    sites: Sequence[str],
    view: View,
    state: Any,
    step: Callable[[int, Any], RelayStep],
    size: Callable[[str, Any, Any], float],
) -> Plan[Laps]:
    """`state` and each reply have `weights`. `step` asks for the next in a lap, and `size` weighs a site's reply."""
    idle: list[str] = []
    for lap in range(laps):
        total, sizes = np.zeros(state.weights.shape), []
        for site in [site for site in sites if site not in idle]:
            [reply] = yield [Relay(step(lap, state), view, site)]
            if reply is None:
                idle.append(site)
                continue
            sizes.append(size(site, state, reply))
            total += sizes[-1] * reply.weights.astype(float)
            state = reply
    return Laps(state.weights, total / np.sum(sizes) if sizes else state.weights, idle)
