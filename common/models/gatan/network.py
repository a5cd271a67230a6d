"""The trained network, in numpy: Eq. 1 to 6, each variable's contribution, and the paper's ranking.

Tower 0 is shared. Tower 1 is the primary task's, and one follows for each auxiliary task. A network with
tower 0 alone is the paper's control, MLP-4.
"""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from wardround.common.models.dense import Encoding
from wardround.common.models.family import Fitted
from wardround.common.outcomes.links import sigmoid
from wardround.common.protocol.records import Floats, Ints, Record, Singles
from wardround.common.statistics.layout import blocks

CHUNK = 512  # Rows at a time, so that the activations stay in the processor's cache.
TINY = 1e-12


def squash(x: Floats) -> Floats:
    """Near the identity within two standard deviations, and logarithmic beyond them."""
    return np.asarray(2 * np.arcsinh(x / 2))


def _length(h: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("...h,...h->...", h, h) + TINY))


class Network(Record):
    weights: list[Singles] = Field(min_length=1)  # For each hidden layer, (towers, inputs, units).
    biases: list[Singles]  # (towers, 1, units)
    head: Singles  # (outputs, units): the outputs of every task, the primary one's first.
    head_bias: Singles
    tower: Ints  # The task-specific tower of each output.

    def activations(self, x: Floats) -> list[Floats]:
        """Eq. 1. (rows, columns) -> (towers, rows, units) for each layer."""
        layers = [x]
        for weight, bias in zip(self.weights, self.biases, strict=True):
            layers.append(sigmoid(layers[-1] @ weight + bias))
        return layers[1:]

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        """The scores before Eq. 6's link function, and a1 or b1 behind each. Both are (rows, outputs)."""
        chunks = [self._top(self.activations(x[rows])[-1]) for rows in blocks(len(x) or 1, CHUNK)]
        scores, shares = np.concatenate(chunks, axis=2)[:2]
        return scores.T, shares.T

    def _top(self, h: Floats) -> Floats:
        """Scores, shares, and the own tower's lead over the shared one, each (outputs, rows)."""
        cosine = np.einsum("trh,rh->tr", h, h[0]) / (_length(h) * _length(h[0]))
        share = cosine[self.tower] / 2  # Eq. 4 and 5
        shared = self.head @ h[0].T
        lead = np.einsum("orh,oh->or", h[self.tower], self.head) - shared
        return np.stack([shared + share * lead + self.head_bias[:, None], share, lead])  # Eq. 2, 3 and 6

    def contributions(self, x: Floats, mix: Floats) -> Floats:
        """(rows, columns): parts of `scores @ mix` that add up exactly to its change from x = 0.

        This is back-propagation with each slope taken as a secant between the row and that reference
        (DeepLIFT's rescale rule). A product's change is shared as Δ(uv) = mean(u) Δv + mean(v) Δu.
        """
        layers, reference = self.activations(x), self.activations(np.zeros((1, x.shape[1])))
        slopes = self._top_slopes(layers[-1], reference[-1], mix)
        for depth in reversed(range(len(layers))):
            h, h0 = layers[depth], reference[depth]
            moved = (layers[depth - 1] - reference[depth - 1] if depth else x) @ self.weights[depth]
            secant = np.divide(h - h0, moved, out=h * (1 - h), where=np.abs(moved) > 1e-6)
            slopes = (slopes * secant) @ self.weights[depth].swapaxes(1, 2)
        return np.asarray(slopes.sum(axis=0) * x)

    def _top_slopes(self, h: Floats, h0: Floats, mix: Floats) -> Floats:
        _, share, lead = (self._top(h) + self._top(h0))[..., None] / 2
        middle, slopes = (h + h0) / 2, np.zeros_like(h)
        length, length0 = _length(h)[..., None], _length(h0)[..., None]
        # The cosine is the product of two unit vectors, each of which is h times 1 / length.
        unit, inverse = (h / length + h0 / length0) / 2, (1 / length + 1 / length0) / 2
        inverse_slope = -2 * middle / (length * length0 * (length + length0))
        for output in np.flatnonzero(mix):
            own, head = self.tower[output], mix[output] * self.head[output]
            slopes[own] += share[output] * head
            slopes[0] += (1 - share[output]) * head
            for one, other in ((own, 0), (0, own)):
                along = (unit[other] * middle[one]).sum(axis=1, keepdims=True)
                cosine_slope = unit[other] * inverse[one] + along * inverse_slope[one]
                slopes[one] += mix[output] * lead[output] / 2 * cosine_slope
        return slopes

    def ranking(self, shares: Floats, spread: Floats) -> Floats:
        """(outputs, columns): the paper's back-propagated weights, given the mean a1 or b1 of each output.

        The first layer's weights count per standard deviation, `spread`, so that flags and numbers compare.
        """
        credit = _proportions(self.head, axis=1)[None]
        for depth in reversed(range(len(self.weights))):
            weight = self.weights[depth] * (1 if depth else spread[:, None])
            credit = credit @ _proportions(weight, axis=1).swapaxes(1, 2)
        own = credit[self.tower, np.arange(len(self.tower))]
        return np.asarray(shares[:, None] * own + (1 - shares[:, None]) * credit[0])


def _proportions(weights: Floats | Singles, axis: int) -> Floats:
    sizes = np.abs(weights, dtype=float) + TINY
    return np.asarray(sizes / sizes.sum(axis, keepdims=True))


class Gatan(Fitted):
    """A network, whose outputs are mixed into the primary score."""

    encoding: Encoding
    network: Network
    mix: Floats  # (every task's outputs, the primary outputs): the recalibration slope, and any link.
    intercept: Floats

    @model_validator(mode="after")
    def _mix_fits(self) -> Self:
        if self.mix.shape != (*self.network.head_bias.shape, *self.intercept.shape):
            raise ValueError("the mix does not fit the network's outputs")
        return self

    def scores(self, values: Floats) -> Floats:
        return self.intercept + self.network.forward(squash(self.encoding.encode(values)))[0] @ self.mix

    def contributions(self, values: Floats) -> Floats:
        x = squash(self.encoding.encode(values))
        found = np.zeros((len(x), self.encoding.variables, len(self.intercept)))
        for rows in blocks(len(x), CHUNK):
            for output, mix in enumerate(self.mix.T):
                by_column = self.network.contributions(x[rows], mix)
                found[rows, :, output] = self.encoding.by_variable(by_column)
        return found

    def ranking(self, shares: Floats) -> Floats:
        """Each variable's share of the back-propagated weights, with the mix as one more layer."""
        by_output = self.network.ranking(shares, np.sqrt(self.encoding.variance))
        return self.encoding.by_variable(_proportions(self.mix, axis=0).mean(axis=1) @ by_output)
