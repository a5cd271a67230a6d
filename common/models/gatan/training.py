"""Gradient steps in torch, for many networks at once.

Every array has the models along its first axis, and all towers of all models share one batched product.
No number of one model ever meets another's, so a model's result is the same, to the bit, in any company.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import zip_longest
from threading import RLock

import numpy as np
import torch
from torch import Tensor

from wardround.common.models.gatan.architecture import GAIN, Architecture
from wardround.common.models.gatan.network import TINY
from wardround.common.models.gatan.training_data import Batches, Schedule, TrainingData
from wardround.common.protocol.records import Floats, Singles

MOMENTUM, MEMORY = 0.9, 0.999  # Adam's β1 and β2
SIDE_BY_SIDE_CELLS = 400_000  # Activations of the models that train together; more would outgrow the cache.
DRAWN_CELLS = 50_000  # Inputs of one model that are drawn at a time.


@dataclass
class Learner:
    """One network on one visit. Training replaces `weights` and `squares`."""

    architecture: Architecture
    adam: bool
    data: TrainingData
    schedule: Schedule
    rng: np.random.Generator
    weights: Singles
    squares: Singles  # Adam's running mean of squared gradients.
    steps_before: int


def forward(architecture: Architecture, flat: Tensor, x: Tensor, limits: Sequence[Tensor] = ()) -> Tensor:
    """(models, weights) and (models, rows, columns) -> (models, outputs, rows). See `gradient` for `limits`."""
    models, towers = len(flat), architecture.towers
    pieces = torch.split(flat, [*architecture.sizes, architecture.size - sum(architecture.sizes)], dim=1)
    *layers, head, head_bias = (
        piece.reshape(models, *shape) for piece, shape in zip(pieces, architecture.shapes, strict=False)
    )
    centred = x[:, None].expand(-1, towers, -1, -1).flatten(0, 1)  # (models * towers, rows, columns)
    for depth, (weight, bias) in enumerate(zip(layers[::2], layers[1::2], strict=True)):
        z = torch.baddbmm(bias.flatten(0, 1), centred, weight.flatten(0, 1), alpha=GAIN if depth else 1)
        if limits:
            clip = partial(torch.clamp, min=-limits[depth], max=limits[depth])
            z.register_hook(clip)  # type: ignore[no-untyped-call]
        h = z.sigmoid() if limits else z.sigmoid_()  # Eq. 1
        centred = h - 0.5
    # Each output's head on each tower: (models, outputs, towers, rows).
    through = (head @ centred.view(models, -1, head.shape[2]).mT).view(*head.shape[:2], towers, -1)
    scores: Tensor = through[:, :, 0]
    if towers > 1:
        h, tower = h.view(models, towers, *h.shape[1:]), architecture.tower
        inverse = ((h * h).sum(3) + TINY).rsqrt()
        share = ((h * h[:, :1]).sum(3) * inverse * inverse[:, :1])[:, tower] / 2  # Eq. 4 and 5
        scores = scores + share * (through[:, range(len(tower)), tower] - scores)  # Eq. 2 and 3
    return GAIN * scores + head_bias[:, :, None]  # Eq. 6, before its link function


# `OutcomeType.derivatives` in torch's single precision. Cross-entropy is -y·log ŷ, which the paper misprints.
_SLOPES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "squared": lambda score, y: 2 * (score - y),
    "logistic": lambda score, y: score.sigmoid() - y,
    "softmax": lambda score, y: score.softmax(1) - y,
    # The label's fraction holds the exposure; see `Hazard.labels`.
    "poisson": lambda score, y: (
        (y.frac() / (1 - y.frac()) * score.clamp(max=20).exp()).clamp(max=4) - y.floor()
    ),
}


def gradient(
    architecture: Architecture,
    flat: Tensor,
    start: Tensor,
    batch: Sequence[Tensor],
    limits: Sequence[Tensor] = (),
) -> Tensor:
    """Of Eq. 7, for one batch of each model. `limits` cut off each row's slopes at each layer, and at the outputs."""
    x, y, weight = batch
    flat = flat.detach().requires_grad_()
    scores = forward(architecture, flat, x, limits)
    slopes = scores.detach() + start[:, :, None]
    for (loss, _), own in zip(architecture.tasks, architecture.outputs, strict=True):
        slopes[:, own] = _SLOPES[loss](slopes[:, own], y[:, own])
    slopes = (slopes * weight).clamp(-limits[-1], limits[-1]) if limits else slopes * weight
    return torch.autograd.grad((scores * slopes).sum(), flat)[0]


def total_gradient(
    architecture: Architecture,
    weights: Singles,
    data: TrainingData,
    schedule: Schedule,
    rng: np.random.Generator,
    residuals: Floats,
) -> Singles:
    """Summed over all of a data's rows, each within `Architecture.gradient_limits` times its weight."""
    schedule = schedule.replace(epochs=1, batch=min(len(data.x) + 1, 1024))
    flat = _stack([weights])
    start = _stack([data.start])
    total = torch.zeros(len(weights))
    limits = [_stack(each) for each in architecture.slope_limits(weights, residuals)]
    with _one_thread():
        for batches in data.batches(schedule, rng, at_once=1):
            x, y, weight = map(_stack, batches)
            # A row of a patient who has many counts for less, and so do its limits. Padding counts for nothing.
            share = (weight / _stack(data.importance)[:, None]).amax(dim=1)
            own = [
                *(limit * share[..., None] for limit in limits),
                _stack(residuals)[:, None] * share[:, None],
            ]
            total += gradient(architecture, flat, start, (x, y, weight), own)[0]
    return np.asarray(total.numpy() * data.batch(schedule))


def train(learners: Sequence[Learner]) -> None:
    """Train alike networks side by side."""
    groups: dict[tuple[Architecture, int, bool], list[Learner]] = {}
    for each in sorted(learners, key=lambda each: each.data.steps(each.schedule)):
        groups.setdefault((each.architecture, each.data.batch(each.schedule), each.adam), []).append(each)
    with _one_thread():
        for (architecture, batch, _), group in groups.items():
            cells = batch * architecture.towers * (architecture.columns + sum(architecture.hidden))
            parts = min(-(-len(group) * cells // SIDE_BY_SIDE_CELLS), len(group))
            for part in np.array_split(np.arange(len(group)), parts):
                exact = len(part) == 1 or _batching_is_exact(architecture, batch, len(part))
                for chosen in [part] if exact else part[:, None]:
                    _train_together([group[i] for i in chosen], architecture, batch)


@cache
def _batching_is_exact(architecture: Architecture, batch: int, models: int) -> bool:
    """Whether this processor gives a batch of models the very gradients that it gives each alone.

    The matrix library picks its routines by shape and alignment, and for some odd shapes they round differently.
    """
    rng, outputs = np.random.default_rng(0), len(architecture.tower)
    shapes = [(architecture.size,), (outputs,), (batch, architecture.columns), *[(outputs, batch)] * 2]
    arrays = [(rng.random((models, *shape), np.float32) - 0.5) / 4 for shape in shapes]

    def gradients(chosen: slice) -> Tensor:
        flat, start, *rows = (_stack(each[chosen]) for each in arrays)
        return gradient(architecture, flat, start, rows)

    return torch.equal(gradients(slice(None)), torch.cat([gradients(slice(i, i + 1)) for i in range(models)]))


def _train_together(group: list[Learner], architecture: Architecture, batch: int) -> None:
    flat, squares = _stack([e.weights for e in group]), _stack([e.squares for e in group])
    start, momentum = _stack([e.data.start for e in group]), torch.zeros_like(flat)
    lengths = [each.data.steps(each.schedule) for each in group]
    rates = _stack([_rates(each, max(lengths)) for each in group])[..., None]
    kept = _stack([[max(1 - each.schedule.rate * each.schedule.decay, 0)] for each in group])
    for step, rows in enumerate(_steps(group, max(DRAWN_CELLS // (batch * architecture.columns), 1))):
        change = gradient(architecture, flat, start, rows)
        if group[0].adam:
            momentum.lerp_(change, 1 - MOMENTUM)
            squares.lerp_(change.square_(), 1 - MEMORY)
            change = torch.add(squares, 1e-16, out=change).rsqrt_().mul_(momentum)
        flat.mul_(kept).addcmul_(change, rates[:, step], value=-1)
        for i, each in enumerate(group):
            if lengths[i] == step + 1:  # It idles from here on, and whatever becomes of it is ignored.
                each.weights, each.squares = flat[i].numpy().copy(), squares[i].numpy().copy()


def _rates(learner: Learner, steps: int) -> Singles:
    """With Adam's corrections. Its momentum starts afresh at each site, and its squares carry on."""
    step = np.arange(1, steps + 1)
    correction = np.sqrt(1 - MEMORY ** (learner.steps_before + step)) / (1 - MOMENTUM**step)
    return np.asarray(learner.schedule.rate * (correction if learner.adam else np.ones(steps)), np.float32)


def _steps(group: list[Learner], at_once: int) -> Iterator[tuple[Tensor, ...]]:
    """Each step's x, y and weight for all models, with zeros for a model that has finished."""
    for drawn in zip_longest(*(each.data.batches(each.schedule, each.rng, at_once) for each in group)):
        longest: Batches = max(filter(None, drawn), key=lambda batches: len(batches.x))
        stacks = [torch.zeros(len(each), len(group), *each.shape[1:]) for each in longest]
        for i, batches in enumerate(drawn):
            for stack, own in zip(stacks, batches or (), strict=False):
                stack.numpy()[: len(own), i] = own
        yield from zip(*stacks, strict=True)


def _stack(arrays: object) -> Tensor:
    """A copy in torch's own memory, whose alignment is always the same."""
    return torch.tensor(np.array(arrays, np.float32, order="C"))


_SETTING_THREADS = RLock()  # The setting is the whole process's, and a user may run studies in threads.


@contextmanager
def _one_thread() -> Iterator[None]:
    """How a sum is shared among threads changes its last bits, and these products are too small to gain."""
    with _SETTING_THREADS:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
