"""What a site knows and the coordinator lacks, and the words that it makes of that for modular sums."""

import hmac

import numpy as np

from wardround.client.privacy.keystream import Keystream
from wardround.client.privacy.masks import MaskingKey
from wardround.client.privacy.noise import Noise
from wardround.common.privacy.floor import PRIME, FloorTest
from wardround.common.protocol.mask_groups import MaskGroup
from wardround.common.protocol.records import Floats, Words


class Secrets:
    """For one run on one table."""

    def __init__(self, name: str, key: MaskingKey, secret: bytes, run: str) -> None:
        self.name = name
        self.key = key
        self.run = run
        self._secret = secret
        self._noises: dict[str, Noise] = {}
        self.alone = Noise(secret)  # For what leaves in the open.

    def common_key(self, mask_group: MaskGroup) -> bytes:
        return self.key.unseal(self.name, mask_group, self.run)

    def noise(self, mask_group: MaskGroup) -> Noise:
        if (key := mask_group.encoded.digest) not in self._noises:
            self._noises[key] = Noise(self._secret, self.common_key(mask_group))
        return self._noises[key]

    def key_part(self, mask_group: MaskGroup) -> Words:
        part = key_part(self._secret, mask_group.names)
        return part + self.key.pad(mask_group, self.run) if mask_group.names[0] == self.name else part

    def floor_test(self, step: FloorTest, patients: Floats, mask_group: MaskGroup, label: str) -> Words:
        """This site's part of the sums that `FloorTest` describes. `label` must be new for each."""
        common, shape = Keystream(self.common_key(mask_group)), (step.size, step.floor)
        factors = common.words(f"factors {label}", step.size * step.floor).reshape(shape) % (PRIME - 1) + 1
        counts = np.broadcast_to(patients.astype(np.uint64)[:, None], shape).copy()
        first = int(step.tells_none)
        if mask_group.names[0] == self.name and (secret := step.floor - first):
            turns = common.words(f"order {label}", step.size)[:, None] >> np.uint64(1)
            counts[:, first:] += PRIME - (first + (turns + np.arange(secret, dtype=np.uint64)) % secret)
        # The size of a total would tell how many sites have any patient. Multiples of the prime drown that.
        multiples = self.key.own.words(f"multiples {label}", counts.size).reshape(shape) >> np.uint64(44)
        return np.asarray(factors * (counts % PRIME) % PRIME + multiples * PRIME).ravel()


def key_part(secret: bytes, names: list[str]) -> Words:
    """Another for each set of sites, or a partner could subtract two keys and test guesses at one site's rows."""
    return np.frombuffer(hmac.digest(secret, repr(names).encode(), "sha256"), "<u8")
