"""A site's noise, which the same question always gets again. common/privacy/noise.py says how large it is."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from wardround.client.privacy.keystream import Keystream
from wardround.common.privacy.noise import FRESH, LASTING
from wardround.common.protocol.moves import Blur, Step, SumStep, SumTable
from wardround.common.protocol.records import Floats, Record

# Four uniform 16-bit numbers add up to nearly a normal one. Unlike a logarithm, that is the same on every processor.
_MEAN, _SPREAD = 2 * (2**16 - 1), (4 * (2**32 - 1) / 12) ** 0.5


@dataclass(frozen=True)
class Question:
    """What the noise of a sum depends on, apart from the rows."""

    cells: list[SumTable]
    bounds: Floats  # Of all cells, end to end.
    fresh: str
    lasting: list[tuple[str, int, int]]  # For each table: its label, a variant's cells, and the variants.

    @classmethod
    def of(cls, step: SumStep, view: Record) -> "Question":
        if (key := (cls, view.encoded.digest)) not in step.memo:
            cells = step.cells(view)
            step.memo[key] = cls(
                cells,
                np.concatenate([np.broadcast_to(each.bound, each.shape).ravel() for each in cells]),
                _fresh(step, view),
                [
                    (f"{step.name()} {i} {each.label}", each.shape[1] * each.shape[2], each.shape[0])
                    for i, each in enumerate(cells)
                ],
            )
        question: Question = step.memo[key]
        return question


class Noise:
    def __init__(self, secret: bytes, partners: bytes = b"") -> None:
        """`secret` is the site's own. `partners` is the key that it shares with the other sites of a sum."""
        self._stream = Keystream(hmac.digest(secret, b"noise" + partners, "sha256"))

    def on_sums(self, questions: Sequence[Question]) -> Floats:
        """The whole noise for their cells, end to end, of which a site adds its share."""
        raw = self._stream.raw
        fresh = [raw(each.fresh, len(each.bounds)) for each in questions]
        lasting = [
            raw(label, size) * variants for each in questions for label, size, variants in each.lasting
        ]
        bounds: Floats = np.concatenate([each.bounds for each in questions])
        return _layers(b"".join(lasting), b"".join(fresh)) * bounds

    def on_reply(self, step: Step, view: Record) -> Blur:
        calls = count()

        def blur(values: Floats, bound: Floats | float) -> Floats:
            call, size = next(calls), np.size(values)
            lasting = self._stream.raw(f"{step.name()} {call}", size)
            fresh = self._stream.raw(f"{_fresh(step, view)} {call}", size)
            return values + bound * _layers(lasting, fresh).reshape(np.shape(values))

        return blur


def _fresh(step: Step, view: Record) -> str:
    return f"{step.name()} {step.encoded.digest} {view.encoded.digest}"


def _layers(lasting: bytes, fresh: bytes) -> Floats:
    return np.asarray(_bell(lasting) * (LASTING / _SPREAD) + _bell(fresh) * (FRESH / _SPREAD))


def _bell(raw: bytes) -> Floats:
    halves = np.frombuffer(raw, "<u4")
    pairs = (halves & 0xFFFF) + (halves >> 16)
    return np.asarray((pairs[::2] + pairs[1::2]).astype(float) - _MEAN)
