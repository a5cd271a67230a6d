"""The sites that have greeted, and the mask groups in which they add up their sums."""

from collections.abc import Iterable

from wardround.common.errors import InputError
from wardround.common.io.formatting import brief
from wardround.common.protocol.mask_groups import KeyPart, MaskGroup, SealKey
from wardround.common.protocol.moves import Move, Plan, Relay, Sum
from wardround.common.protocol.rows import Whole
from wardround.common.protocol.site_steps import Greeting


class Roster:
    def __init__(self, greetings: dict[str, Greeting]) -> None:
        self.greetings = greetings
        self.federation: MaskGroup | None = None  # Of all sites that take part, once they share a key.
        self._mask_groups: dict[frozenset[str], MaskGroup] = {}

    def mask_group(self, sites: tuple[str, ...]) -> MaskGroup:
        if (key := frozenset(sites)) not in self._mask_groups:
            names = sorted(sites)
            members = [self.greetings[name] for name in names]
            self._mask_groups[key] = MaskGroup(
                names=names,
                keys=[each.key for each in members],
                signatures=[each.signature for each in members if each.signature],
            )
        return self._mask_groups[key]

    def agree_on_keys(self, everyone: tuple[str, ...], others: Iterable[tuple[str, ...]] = ()) -> Plan[None]:
        """One round, which must come before any sum of these sets of sites. See common/protocol/mask_groups.py."""
        mask_groups = {frozenset(sites): self.mask_group(sites) for sites in (everyone, *others) if sites}
        moves: list[Move] = []
        for mask_group in mask_groups.values():
            self._require_partners(mask_group)
            moves.append(Sum(KeyPart(), Whole(), tuple(mask_group.names)))
            moves.append(Relay(SealKey(mask_group=mask_group), Whole(), mask_group.names[0]))
        results = yield moves
        for (key, mask_group), (padded,), seals in zip(
            mask_groups.items(), results[::2], results[1::2], strict=True
        ):
            self._mask_groups[key] = mask_group.replace(sealed=padded.ravel() + seals.words)
        self.federation = self.mask_group(everyone)

    def _require_partners(self, mask_group: MaskGroup) -> None:
        for name in mask_group.names:
            if (needed := self.greetings[name].min_partners) >= len(mask_group.names):
                raise InputError(
                    f"Site {name} joins a sum only with {needed} other sites (`min_partners` in its TOML), and "
                    f"this study needs a sum over only {brief(mask_group.names)}. Add sites, hold out more of them "
                    "together, or choose validation.scheme = kfold."
                )
