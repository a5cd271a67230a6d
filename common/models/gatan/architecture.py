"""A network in training: its weights as one flat vector, which is what travels from site to site."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import prod

import numpy as np

from wardround.common.errors import Refusal
from wardround.common.models.gatan.network import Network
from wardround.common.models.gatan.settings import GatanSettings
from wardround.common.protocol.records import Floats, Singles
from wardround.common.statistics.layout import Layout, TargetScale

# Training sees each hidden unit as GAIN * (sigmoid - 1/2), which is centred and has slope 1 at 0. That only
# shifts and scales the next layer's weights, and `network` undoes it.
GAIN = 4
# Each model's share of a batched array is a whole number of these blocks. Vector instructions round the
# remainder of an array differently, which would let a model's result depend on its neighbours.
BLOCK = 32
MOST_WEIGHTS = 5_000_000


def padded(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


def targets(settings: GatanSettings, layout: Layout) -> list[TargetScale]:
    """The primary task first. With ω = 0 it is the only one."""
    return [layout.outcome, *(layout.auxiliary if settings.omega else [])]


@dataclass(frozen=True)
class Architecture:
    columns: int
    hidden: tuple[int, ...]
    tasks: tuple[tuple[str, int], ...]  # The name of each one's loss, and its number of outputs.

    @classmethod
    def of(cls, settings: GatanSettings, layout: Layout, columns: int) -> "Architecture":
        tasks = tuple((target.outcome_type.loss_name, target.outputs) for target in targets(settings, layout))
        found = cls(columns, tuple(settings.hidden), tasks)
        if found.size > MOST_WEIGHTS:
            raise Refusal(
                f"The network would have {found.size:,} weights, and the limit is {MOST_WEIGHTS:,}. "
                "Use fewer variables or auxiliary targets, or a smaller `model.hidden`."
            )
        return found

    @property
    def towers(self) -> int:
        return len(self.tasks) + 1 if len(self.tasks) > 1 else 1

    @cached_property
    def outputs(self) -> list[slice]:
        """Where each task's outputs lie."""
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *(n for _, n in self.tasks)]).tolist())]

    @cached_property
    def tower(self) -> list[int]:
        """Of each output."""
        return [min(k + 1, self.towers - 1) for k, (_, count) in enumerate(self.tasks) for _ in range(count)]

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        """A weight and a bias for each hidden layer, and then for the heads."""
        shapes: list[tuple[int, ...]] = []
        for inputs, units in pairwise([self.columns, *self.hidden]):
            shapes += [(self.towers, inputs, units), (self.towers, 1, units)]
        return [*shapes, (len(self.tower), self.hidden[-1]), (len(self.tower),)]

    @cached_property
    def sizes(self) -> list[int]:
        return [prod(shape) for shape in self.shapes]

    @property
    def size(self) -> int:
        return padded(sum(self.sizes))

    def split(self, flat: Singles) -> list[Singles]:
        pieces = np.split(flat, np.cumsum(self.sizes))
        return [piece.reshape(shape) for piece, shape in zip(pieces, self.shapes, strict=False)]

    def slope_limits(self, flat: Singles, residuals: Floats) -> list[Floats]:
        """For each hidden layer, as (towers, 1, units): about the most that one row's loss changes with a unit's input.

        `residuals` has the same for each output. Near 0, where the sigmoids are steepest, the network is linear.
        """
        *layers, head, _ = self.split(flat)
        signed = np.broadcast_to(head * residuals[:, None], (self.towers, *head.shape))
        limits = [np.abs(signed).sum(axis=1, keepdims=True)]
        for weight in layers[2::2][::-1]:
            signed = signed @ weight.swapaxes(1, 2)
            # Not all units are equally steep.
            uneven = np.sqrt(limits[0] ** 2 @ (weight**2).swapaxes(1, 2)) / 2
            limits.insert(0, np.abs(signed).sum(axis=1, keepdims=True) + uneven)
        return limits

    def gradient_limits(self, flat: Singles, inputs: Floats, residuals: Floats) -> Floats:
        """The most that one row adds to each weight's gradient, where its slopes are cut off at `slope_limits`."""
        pieces = []
        for depth, slopes in enumerate(self.slope_limits(flat, residuals)):
            pieces += [
                (np.full((self.hidden[depth - 1], 1), GAIN / 2) if depth else inputs[:, None]) * slopes,
                slopes,
            ]
        pieces += [np.repeat(GAIN / 2 * residuals, self.hidden[-1]), residuals]
        return np.pad(np.concatenate(pieces, axis=None), (0, self.size - sum(self.sizes)))

    def start(self, seed: int, spread: float) -> Singles:
        """Random towers under heads of zero, so that training starts from the best constant.

        `spread` scales the first layer. The smaller it is, the longer the network stays near a linear model.
        """
        rng, flat = np.random.default_rng(seed), np.zeros(self.size, np.float32)
        for depth, weight in enumerate(self.split(flat)[:-2:2]):
            weight[:] = rng.normal(0, (1 if depth else spread) / np.sqrt(weight.shape[1]), weight.shape)
        return flat

    def network(self, flat: Singles) -> Network:
        """In the paper's terms. Its scores are relative to each task's best constant."""
        *layers, head, head_bias = self.split(flat)
        weights, biases = layers[::2], layers[1::2]
        for depth in range(1, len(weights)):
            weights[depth] = GAIN * weights[depth]
            biases[depth] = biases[depth] - weights[depth].sum(axis=1, keepdims=True) / 2
        head_bias = head_bias - GAIN * head.sum(axis=1) / 2
        return Network(
            weights=weights, biases=biases, head=GAIN * head, head_bias=head_bias, tower=np.array(self.tower)
        )
