"""The sites that have greeted, and the cohorts in which they add up their sums."""

from collections.abc import Iterable

from wardround.common.cohorts import Cohort, KeyPart, SealKey
from wardround.common.errors import InputError
from wardround.common.moves import Move, Plan, Relay, Sum
from wardround.common.questions import Greeting
from wardround.common.rows import Whole
from wardround.common.wording import brief


class Roster:
    def __init__(self, greetings: dict[str, Greeting]) -> None:
        self.greetings = greetings
        self.federation: Cohort | None = None  # Of all sites that take part, once they share a key.
        self._cohorts: dict[frozenset[str], Cohort] = {}

    def cohort(self, sites: tuple[str, ...]) -> Cohort:
        if (key := frozenset(sites)) not in self._cohorts:
            names = sorted(sites)
            self._cohorts[key] = Cohort(names=names, keys=[self.greetings[name].key for name in names])
        return self._cohorts[key]

    def agree_on_keys(self, everyone: tuple[str, ...], others: Iterable[tuple[str, ...]] = ()) -> Plan[None]:
        """One round, which must come before any sum of these sets of sites. See common/cohorts.py."""
        cohorts = {frozenset(sites): self.cohort(sites) for sites in (everyone, *others) if sites}
        moves: list[Move] = []
        for cohort in cohorts.values():
            self._require_partners(cohort)
            moves.append(Sum(KeyPart(), Whole(), tuple(cohort.names)))
            moves.append(Relay(SealKey(cohort=cohort), Whole(), cohort.names[0]))
        results = yield moves
        for (key, cohort), (padded,), seals in zip(cohorts.items(), results[::2], results[1::2], strict=True):
            self._cohorts[key] = cohort.replace(sealed=padded.ravel() + seals.words)
        self.federation = self.cohort(everyone)

    def _require_partners(self, cohort: Cohort) -> None:
        for name in cohort.names:
            if (needed := self.greetings[name].min_partners) >= len(cohort.names):
                raise InputError(
                    f"Site {name} joins a sum only with {needed} other sites (`min_partners` in its TOML), and "
                    f"this study needs one over {brief(cohort.names)} alone. Add sites, hold out more of them "
                    "together, or choose validation.scheme = kfold."
                )
