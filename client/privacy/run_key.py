"""A real site's masking key, which lasts for one run, and the partners whose masks hide its sums.

The graph of partners is that of Bell et al. 2020: a ring in shuffled order, with a degree that grows with the sites.
"""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import ceil, log2

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from wardround.client.privacy.keystream import Keystream
from wardround.client.privacy.masks import MaskingKey, exchange, in_ring
from wardround.common.deployment.federation import PublicKeys
from wardround.common.deployment.keys import PrivateKeys
from wardround.common.errors import Refusal
from wardround.common.protocol.mask_groups import MaskGroup

# Partners on each side, beyond log2 of the sites. If a third of the sites help the coordinator, fewer than one
# shuffle in 2**80 surrounds a given site with them, so trying many keys does not pay.
MARGIN = 20


@dataclass(frozen=True)
class Scope:
    """What a key is for."""

    run: str
    study: str

    def statement(self, name: str, pinned: PublicKeys, key: str) -> bytes:
        """What a site signs with its node key."""
        return f"wardround run key\n{self.run}\n{self.study}\n{name}\n{pinned.masking_key}\n{key}".encode()


class RunKey(MaskingKey):
    def __init__(
        self, private: bytes, signature: str, scope: Scope, own: PrivateKeys, pinned: Mapping[str, PublicKeys]
    ) -> None:
        """`pinned` has the only sites that may be in a sum, this one too."""
        super().__init__(private)
        self.signature = signature
        self._scope, self._pinned = scope, pinned
        self._lasting = X25519PrivateKey.from_private_bytes(own.masking)
        self._genuine: set[tuple[str, str]] = set()
        self._neighbours: dict[str, list[int]] = {}

    def neighbours(self, mask_group: MaskGroup, me: int) -> Collection[int]:
        if (group := mask_group.encoded.digest) not in self._neighbours:
            self._verify(mask_group)
            self._neighbours[group] = shuffled_neighbours(mask_group.keys, me)
        return self._neighbours[group]

    def _verify(self, mask_group: MaskGroup) -> None:
        """Every member, and not only the neighbours: each key has a say in the shuffle, and counts as a partner."""
        names = mask_group.names
        if not len(set(names)) == len(names) == len(mask_group.keys) == len(mask_group.signatures):
            raise Refusal("the sites of a sum must each be named once, with a signed key.")
        for name, key, signature in zip(names, mask_group.keys, mask_group.signatures, strict=True):
            if (name, key) in self._genuine:
                continue
            if (pinned := self._pinned.get(name)) is None:
                raise Refusal(
                    f"its steward has not approved {name[:63]!r} as a partner, or not with its present keys. Send the "
                    f"site the current federation.toml, and ask them to run: wardround approve {self._scope.study[:12]}"
                )
            if not pinned.signed(self._scope.statement(name, pinned, key), signature):
                raise Refusal(
                    f"this run's masking key for {name!r} is not signed by the keys pinned in its kit. "
                    "Give it the current federation.toml."
                )
            self._genuine.add((name, key))

    def _shared_with(self, mask_group: MaskGroup, other: int) -> Keystream:
        if (mask_group.names[other], mask_group.keys[other]) not in self._genuine:
            self._verify(mask_group)
        return super()._shared_with(mask_group, other)

    def _agree(self, name: str, public: str) -> bytes:
        """With the lasting keys too, so that a stolen node key is not enough to pose as a partner."""
        return super()._agree(name, public) + exchange(self._lasting, self._pinned[name].masking_key)


def shuffled_neighbours(keys: list[str], me: int) -> list[int]:
    """The order follows from all sites' fresh keys, and from nothing that the coordinator supplies."""
    seed = hashlib.sha256(" ".join(sorted(keys)).encode()).digest()
    ring = sorted(range(len(keys)), key=lambda site: hashlib.sha256(seed + keys[site].encode()).digest())
    reach = MARGIN + ceil(log2(len(keys)))
    return [ring[place] for place in in_ring(ring.index(me), len(ring), reach)]
