"""What a steward agrees to, in the words of the approval screen. docs/privacy.md has the detail."""

from wardround.client.prepared import Prepared
from wardround.common.moves import Step, SumStep
from wardround.common.variables import DEFAULT_FLOOR


def form_of(step: type[Step]) -> str:
    if not issubclass(step, SumStep):
        return "readable"
    return "masked sum" if step.modular or step.exact else "masked sum with noise"


def terms(table: Prepared) -> list[str]:
    floor, least = table.floor, table.min_partners
    found = [
        "Every patient counts in a masked sum, as they are. It can be read only as a total with its partners.",
        "That total carries noise of at least one patient's contribution, which repeating the study does not remove.",
        f"This site joins a sum only with {least} other sites or more."
        if least
        else "A sum may have one partner or none. This site then adds the full noise, and masks hide little or "
        "nothing. To refuse such sums, set `min_partners` in the site's TOML.",
        f"A readable reply, and each published count, rests on at least {floor} patient{'s' * (floor > 1)} "
        "(the floor).",
        "The patient characteristics of all sites together are exact, and so are this site's numbers of patients and "
        "events. Like any published table, they can be subtracted from those of a run on changed data.",
        "This is disclosure control, not differential privacy. The coordinator is trusted to follow the protocol.",
    ]
    if floor < DEFAULT_FLOOR:
        found.insert(0, f"Warning: this site's floor is {floor}, which is under the usual {DEFAULT_FLOOR}.")
        found[0] += " Single patients' exact values, such as their ages, can leave." * (floor == 1)
    if table.facts.id_source is None:
        found.append(
            "Each row counts as another patient. If patients have several rows, set `id` in the site's TOML."
        )
    return found
