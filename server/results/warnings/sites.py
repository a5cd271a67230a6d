"""Notes on who took part, and on what protects them."""

from collections.abc import Iterator

from wardround.common.io.formatting import brief
from wardround.common.privacy.noise import MASKS_NEED
from wardround.common.study.variables import DEFAULT_FLOOR
from wardround.server.results.file import Json
from wardround.server.results.note import Note, listing
from wardround.server.results.wording import unit_of_count
from wardround.server.study.findings import Findings

MANY = 0.1  # Rows without an outcome, or patients with a rule unknown, as a share of those analysed.
UNIFORM_FLOORS = 4  # In a site of fewer floors' patients, a class is often rare by chance.


def notes(found: Findings, results: Json) -> list[Note]:
    return [*_sizes(found, results), *_outcomes(found, results), *_patients(found), *_privacy(found)]


def _sizes(found: Findings, results: Json) -> Iterator[Note]:
    few = "fewer patients than the floor (the minimum cell size)"
    left = [site["name"] for site in results["sites"] if site["role"] == "left out"]
    title = f"Left out, because they have {few} and too few partner sites"
    yield from listing("sites", title, left, "To include them, run the study with three sites or more.")

    small = [name for name, counts in found.counts.items() if counts.patients is None]
    title = f"These sites have {few}, so they count only in sums with other sites"
    yield from listing("sites", title, small, "If you expected more patients there, ask their stewards.")

    title = "These sites have too few patients, in all or with some outcome, to train the model on their turn"
    yield from listing(
        "sites", title, found.saved.fit.idle, "To learn more from them, use the model kind trees."
    )

    hidden = [site["name"] for site in results["sites"] if site["metrics_hidden"]]
    where = "an outcome class has" if found.study.outcome.labels else "they have"
    where = (
        "their events by the first horizon, or those followed past it, are" if results["follow_up"] else where
    )
    title = f"The results of these sites are hidden, because {where} fewer patients than the floor"
    action = "Add patients there to get results."
    if found.evaluation and found.evaluation.references:
        action = "Their patients count in the pooled metrics, so report those."
    yield from listing("events", title, hidden, action)


def _outcomes(found: Findings, results: Json) -> Iterator[Note]:
    # With an id, a row without an outcome may belong to a patient who has one in another row.
    has_id = found.study.id or any(each.id for each in found.greetings.values())
    rows = "rows" if has_id else f"{unit_of_count(results)}s"
    incomplete = [
        f"{site['name']} ({count} {rows})"
        for site in results["sites"]
        if (count := site["without_outcome"] or 0) > MANY * (site["rows"] or 0)
    ]
    title = f"Many {rows} have no outcome, and are not analysed"
    action = "Ask the sites why, since they may differ from the others."
    if (outcome := found.study.outcome).event:
        action += (
            f" An outcome needs each of: {brief(filter(None, [outcome.name, outcome.event, outcome.entry]))}."
        )
    yield from listing("sites", title, incomplete, action)

    uniform = [
        name
        for name, each in found.greetings.items()
        if each.rare_class == 0
        and not found.study.outcome.event
        and (each.patients or 0) >= UNIFORM_FLOORS * each.floor
    ]
    title = "Nearly every patient with an outcome has the event at"
    yield from listing(
        "events", title, uniform, "Ask whether the site leaves the outcome empty where there was none."
    )


def _patients(found: Findings) -> Iterator[Note]:
    greetings = found.met.members
    yield from listing(
        "sites",
        "The study names no `id`, so these sites used a column of their own to identify patients",
        [f"{name} ({each.id})" for name, each in greetings.items() if each.id],
        "To choose another column, set `id` in the study or in the site's TOML.",
    )
    yield from listing(
        "validation",
        "Many rows are duplicates of others at",
        [name for name, each in greetings.items() if each.twins],
        "Identical rows were kept in one fold, and count as one patient for the floor. "
        "If the export repeated them by mistake, remove them.",
    )
    rules = [
        f"{each['rule']} (≈{unknown:,})"
        for each in found.selected.criteria
        if (unknown := int(each["unknown"] or 0)) > MANY * found.characteristics.patients
    ]
    action = "They may differ from the others. To keep them, add `or not known(NAME)` to the rule."
    yield from listing("sites", "Many patients were excluded because a rule lacks a value", rules, action)


def _privacy(found: Findings) -> Iterator[Note]:
    floors = {name: each.floor for name, each in found.met.members.items()}
    yield from listing(
        "privacy",
        f"These sites chose a floor below {DEFAULT_FLOOR}, so their numbers can be based on very few patients",
        [f"{name} (floor {floor})" for name, floor in floors.items() if floor < DEFAULT_FLOOR],
        "At a floor of 1, single patients' exact values can leave a site. Raise `sites.floor` before you publish.",
    )
    groups = [found.design.tested, *(fold.train for fold in found.design.folds)]
    if (fewest := min(len(sites) for sites in groups if sites)) < MASKS_NEED:
        text = f"Some sums came from only {'one site' if fewest == 1 else 'two sites'}."
        text += " That is too few for masks (secure aggregation), so each site added the full noise."
        yield Note("privacy", text, "Tell the stewards, or add sites.")
