"""What a steward agrees to, in the words of the approval screen. docs/privacy.md has the detail."""

from datetime import date

from wardround.client.answering.prepared import Prepared
from wardround.common.io.formatting import counted
from wardround.common.privacy.noise import MASKS_NEED
from wardround.common.protocol.moves import Step, SumStep
from wardround.common.study.variables import DEFAULT_FLOOR

MASKED = "masked "  # How the form of every sum begins.


def form_of(step: type[Step]) -> str:
    if not issubclass(step, SumStep):
        return "readable"
    return MASKED + ("sum" if step.modular or step.exact else "sum with noise")


def terms(table: Prepared) -> list[str]:
    floor = table.floor
    found = [
        "A masked sum (secure aggregation) includes every patient, with their values unchanged. It can be read only "
        "as a total with the sums of other sites, its partners.",
        "In a sum with noise, the noise in the total is at least as large as one patient's contribution. Repeating "
        "the study does not remove it.",
        _partners(table.min_partners),
        f"A readable reply, and each published count, is based on at least {floor} patient{'s' * (floor > 1)} "
        "(the floor, or minimum cell size).",
        "The patient characteristics of all sites together are exact, also by outcome, and so is the final fit of "
        "a glm. So are this site's numbers of patients and events. "
        "Like any published table, they can be subtracted from those of a run on changed data.",
        "This is disclosure control, not differential privacy. The coordinator is trusted to follow the protocol.",
        "If something fails, only a fixed message leaves. The details stay in this site's log.",
        "The approval binds the floor, the mapping, the withheld columns and the partners. If one of the first three "
        "changes, or a sum has another partner, the site refuses the study until it is approved again.",
    ]
    if floor < DEFAULT_FLOOR:
        found.insert(0, f"Warning: this site's floor is {floor}, which is below the usual {DEFAULT_FLOOR}.")
        found[0] += " Single patients' exact values, such as ages, can leave the site." * (floor == 1)
    if table.facts.id_source is None:
        found.append(
            "Each row counts as one patient. If patients have several rows, set `id` in the site's TOML."
        )
    return found


def limits(expires: date | None, runs: int | None) -> str:
    many = counted(runs, "run") if runs else "Any number of runs"
    until = f"until the end of {expires} (UTC)" if expires else "until the approval is withdrawn"
    return f"{many} of `wardround run` or `wardround compare`, {until}."


def _partners(least: int) -> str:
    enough = MASKS_NEED - 1
    if least >= enough:
        return f"This site joins a sum only if at least {least} other sites do."
    return (
        f"A sum may have {'only one partner' if least else 'one partner or none'}. This site then adds the full "
        f"noise, and masks hide little or nothing. To refuse such sums, set `min_partners = {enough}` in the site's "
        "TOML."
    )
