"""Notes on the variables: how the sites read them, and what the model could not learn."""

from collections.abc import Iterator

from wardround.common.protocol.site_steps import DOUBT, LEFT_IN
from wardround.server.results.file import Json
from wardround.server.results.note import Note, listing
from wardround.server.study.findings import Findings

MOST_COLUMNS = 6  # Named in one note.
_CHECK = "Ask the site to run `wardround check`."


def doubts(found: Findings) -> Iterator[Note]:
    """What the coordinator noticed across sites, and what the sites did as they read their own tables."""
    yield from (Note("columns", *doubt) for doubt in found.met.doubts)
    told = []
    for name in found.study.recipe.columns:
        units = {}
        for site in found.design.sites:
            for remark in found.greetings[site].columns[name].conversion.split("; "):
                if remark.startswith(DOUBT):
                    told.append(f"`{name}` at {site} ({remark.removeprefix(DOUBT)})")
                if remark.startswith(LEFT_IN):
                    units[remark.removeprefix(LEFT_IN).partition(",")[0]] = site
        if len(units) > 1:
            stated = [f"{unit} at {site}" for unit, site in units.items()]
            cure = "Give it a `unit` in the study, so that the sites convert it."
            yield from listing("columns", f"Sites state different units for `{name}`", stated, cure)
    yield from listing("columns", "The sites have doubts about", told, _CHECK, MOST_COLUMNS)


def notes(found: Findings, results: Json) -> list[Note]:
    fitting = [Note("model", *note) for note in found.saved.fit.notes]
    return [*_matches(found, results), *_rare_levels(found, results), *fitting, *_virtual(found)]


def _matches(found: Findings, results: Json) -> Iterator[Note]:
    cells = [
        (f"{name} at {site}", note)
        for site in found.design.sites
        for name, note in found.greetings[site].columns.items()
    ]
    variables = results["variables"]
    lists = [
        (
            "Not used, because no steward has confirmed the suggested match",
            [f"{place} ({note.suggestion}?)" for place, note in cells if note.suggestion],
            "Ask the site to run `wardround check --confirm`.",
        ),
        (
            "Matched automatically, by name",
            [
                f"{place} (from {note.source})"
                for place, note in cells
                if note.status in ("stringent", "flexible")
            ],
            "Ask the site to confirm each match.",
        ),
        (
            "Not used, because the values do not fit the study",
            [place for place, note in cells if note.status == "misfit"],
            _CHECK,
        ),
        (
            "Unknown levels or text in a number column, treated as missing",
            [f"{place} ({note.unreadable or 'a few'})" for place, note in cells if note.unreadable != 0],
            _CHECK,
        ),
        (
            "Values outside the declared range, treated as missing",
            [f"{place} ({note.impossible or 'a few'})" for place, note in cells if note.impossible != 0],
            "Check the `range` in the study, and the site's unit.",
        ),
        (
            "Not used by the model (too few sites or values, or dropped by a setting)",
            [each["name"] for each in variables if not each["used"]],
            "Remove it from the study, or ask the sites for it.",
        ),
        (
            "Absent at some sites",
            [each["name"] for each in variables if each["used"] and 0 < each["overlap"] < 1],
            "It counts as missing there. Ask the sites whether they have it under another name.",
        ),
        (
            "The model needs these variables, but no site has them",
            [each["name"] for each in variables if each["used"] and not each["overlap"]],
            "They count as missing, so the model seems worse than it is. Ask the sites for them.",
        ),
    ]
    for title, items, action in lists:
        yield from listing("columns", title, items, action, MOST_COLUMNS)


def _rare_levels(found: Findings, results: Json) -> Iterator[Note]:
    if found.model:
        return
    names, variables = list(found.study.variables), list(found.study.variables.values())
    yield from listing(
        "columns",
        f"The model kind {found.saved.predictor.kind} learns at one site after another, and most sites have too "
        "few patients with some value of",
        [names[j] for j in found.untaught],
        "So it could not learn what that value means. Use trees, glm or linear, which add up all sites.",
    )
    rare = found.saved.fit.rare_levels
    if rare is None:  # Where levels are ordered, a rare one joins its neighbours.
        scales = zip(variables, found.saved.layout.scales, strict=True)
        rare = [
            (j, code)
            for j, (variable, scale) in enumerate(scales)
            for code in range(variable.unordered_levels)
            if not scale.shares[1 + code]
        ]
    levels = [
        f"{names[j]} = {level}"
        for j, code in rare
        if results["variables"][j]["used"]
        and results["variables"][j]["levels"][level := variables[j].labels[code]] != 0
    ]
    title = "Too few training patients, at all sites together, for the model to learn"
    action = "Such patients count as usual ones. Join the level with a similar one, by `level_aliases`."
    yield from listing("columns", title, levels, action)


def _virtual(found: Findings) -> list[Note]:
    """Among many classes, a site often has none of some. It cannot say so, since none must look like a few."""
    skipped = [
        site
        for site, fidelity in found.fidelity.items()
        if fidelity.skipped and not found.study.outcome.levels
    ]
    title = "No virtual patients were made for a class of fewer than ten patients at"
    return listing("virtual", title, skipped, "Expect less from the arms that use them.")
