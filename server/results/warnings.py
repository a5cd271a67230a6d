"""What a reader of the results must not miss, in plain sentences."""

from collections.abc import Collection, Iterator

from wardround.common.io.formatting import brief
from wardround.common.privacy.noise import MASKS_NEED
from wardround.common.protocol.site_steps import DOUBT, LEFT_IN
from wardround.common.study.variables import DEFAULT_FLOOR
from wardround.server.results.file import Json
from wardround.server.results.wording import unit_of_count
from wardround.server.study.plan import Findings

ENOUGH_EVENTS = 100  # The usual minimum for an external validation.
MANY_WITHOUT_OUTCOME = 0.1  # As a share of a site's rows that have one.
UNIFORM_FLOORS = 4  # In a site of fewer floors' patients, a class is often rare by chance.
AUC_GAP = 0.05  # From this gap, a pooled AUC is clearly below the AUC within sites.
CALIBRATION_MARGIN = 0.2  # A smaller error in the slope or the intercept gets no note.
MOST_COLUMNS = 6  # Named in one note.
Note = tuple[str, str]  # Its topic and its text.


def attention(found: Findings, results: Json) -> list[dict[str, str]]:
    notes = [
        *(("columns", doubt) for doubt in found.doubts),
        *_doubts_of_sites(found),
        *_sites(found, results),
        *_patients(found),
        *_cohort(found),
        *_privacy(found),
        *_validation(found, results),
        *_columns(found, results),
        *_rare_levels(found, results),
        *_virtual(found),
    ]
    return [{"topic": topic, "text": text} for topic, text in notes]


def _listing(topic: str, title: str, names: Collection[str], advice: str = "", most: int = 8) -> list[Note]:
    """The note "Title: names. Advice", or none if there are no names."""
    return [(topic, f"{title}: {brief(names, most)}. {advice}".strip())] if names else []


def _doubts_of_sites(found: Findings) -> Iterator[Note]:
    """What the sites noticed as they read their own tables."""
    doubts = []
    for name in found.study.recipe.columns:
        units = {}
        for site in found.design.sites:
            for remark in found.greetings[site].columns[name].conversion.split("; "):
                if remark.startswith(DOUBT):
                    doubts.append(f"`{name}` at {site} ({remark.removeprefix(DOUBT)})")
                if remark.startswith(LEFT_IN):
                    units[remark.removeprefix(LEFT_IN).partition(",")[0]] = site
        if len(units) > 1:
            stated = [f"{unit} at {site}" for unit, site in units.items()]
            cure = "Give it a `unit` in the study, so that the sites convert it."
            yield from _listing("columns", f"Sites state different units for `{name}`", stated, cure)
    yield from _listing("columns", "Ask the site to run `wardround check` on", doubts, most=MOST_COLUMNS)


def _sites(found: Findings, results: Json) -> Iterator[Note]:
    few = "fewer patients than the floor (the minimum cell size)"
    left = [site["name"] for site in results["sites"] if site["role"] == "left out"]
    yield from _listing("sites", f"Left out, because they have {few} and too few partner sites", left)

    small = [name for name, counts in found.counts.items() if counts.patients is None]
    yield from _listing(
        "sites", f"These sites have {few}, so they count only in sums with other sites", small
    )

    # With an id, a row without an outcome may belong to a patient who has one in another row.
    has_id = found.study.id or any(each.id for each in found.greetings.values())
    rows = "rows" if has_id else f"{unit_of_count(results)}s"
    incomplete = [
        f"{site['name']} ({count} {rows})"
        for site in results["sites"]
        if (count := site["without_outcome"] or 0) > MANY_WITHOUT_OUTCOME * (site["rows"] or 0)
    ]
    title = f"Many {rows} have no outcome, and are neither cases nor controls"
    yield from _listing("sites", title, incomplete)

    uniform = [
        name
        for name, each in found.greetings.items()
        if each.rare_class == 0 and (each.patients or 0) >= UNIFORM_FLOORS * each.floor
    ]
    yield from _listing("events", "Nearly every patient with an outcome has the event at", uniform)

    title = "These sites have too few patients or events to train the model on their turn"
    yield from _listing("sites", title, found.saved.fit.idle)

    hidden = [site["name"] for site in results["sites"] if site["metrics_hidden"]]
    title = (
        "The results of these sites are hidden, because an outcome class has fewer patients than the floor"
    )
    pooled = found.evaluation and found.evaluation.references
    yield from _listing(
        "events", title, hidden, "Their patients count in the pooled metrics." if pooled else ""
    )


def _patients(found: Findings) -> Iterator[Note]:
    greetings = {name: found.greetings[name] for name in found.design.sites}
    yield from _listing(
        "sites",
        "The study names no `id`, so these sites used a column of their own to identify patients",
        [f"{name} ({each.id})" for name, each in greetings.items() if each.id],
        "To choose another column, set `id` in the study or in the site's TOML.",
    )
    yield from _listing(
        "validation",
        "Many rows are duplicates of others at",
        [name for name, each in greetings.items() if each.twins],
        "Identical rows were kept in one fold, and count as one patient for the floor. "
        "If the export repeated them by mistake, remove them.",
    )


def _cohort(found: Findings) -> list[Note]:
    analysed = found.characteristics.patients
    rules = [
        f"{each['rule']} (≈{unknown:,})"
        for each in found.selected.criteria
        if (unknown := int(each["unknown"] or 0)) > MANY_WITHOUT_OUTCOME * analysed
    ]
    advice = "They may differ from the others. To keep them, add `or not known(NAME)` to the rule."
    return _listing("sites", "Many patients were excluded because a rule lacks a value", rules, advice)


def _privacy(found: Findings) -> Iterator[Note]:
    floors = {name: found.greetings[name].floor for name in found.design.sites}
    yield from _listing(
        "privacy",
        f"These sites chose a floor below {DEFAULT_FLOOR}, so their numbers can be based on very few patients",
        [f"{name} (floor {floor})" for name, floor in floors.items() if floor < DEFAULT_FLOOR],
        "At a floor of 1, single patients' exact values can leave a site.",
    )
    groups = [found.design.tested, *(fold.train for fold in found.design.folds)]
    if (fewest := min(len(sites) for sites in groups if sites)) < MASKS_NEED:
        text = f"Some sums came from only {'one site' if fewest == 1 else 'two sites'}."
        yield (
            "privacy",
            f"{text} That is too few for masks (secure aggregation), so each site added the full noise.",
        )


def _rare_levels(found: Findings, results: Json) -> Iterator[Note]:
    names = list(found.study.variables)
    yield from _listing(
        "columns",
        f"The model kind {found.saved.predictor.kind} learns at one site after another, and most sites have too "
        "few patients with some value of",
        [names[j] for j in found.untaught],
        "So it could not learn what that value means. The kinds trees and linear can, because they add up all sites.",
    )
    rare = [
        f"{variable['name']} = {level}"
        for variable, scale in zip(results["variables"], found.saved.layout.scales, strict=True)
        if not found.study.variables[variable["name"]].ordered  # Its rare levels join their neighbours.
        for (level, count), share in zip(variable.get("levels", {}).items(), scale.shares[1:], strict=False)
        if variable["used"] and count != 0 and not share
    ]
    title = "Too few training patients, at all sites together, for the model to learn"
    yield from _listing("columns", title, rare)


def _validation(found: Findings, results: Json) -> Iterator[Note]:
    if not found.evaluation:
        yield "validation", "The model was not validated, so nothing is known about how well it predicts."
        return
    if found.design.scheme != found.study.validation.scheme:
        yield "validation", "With fewer than three sites, validation was k-fold, not leave-site-out."
    tested = results["tested"]
    if not found.evaluation.references:
        yield "events", "A class has fewer test patients than the floor, so every metric is hidden."
    elif tested["events"] is not None:
        fewest = min(tested["events"], tested["rows"] - tested["events"])
        if fewest < ENOUGH_EVENTS:
            text = f"Only {fewest} test {unit_of_count(results)}s have the rarer outcome."
            yield "events", f"{text} Validation usually needs {ENOUGH_EVENTS}."
    if found.study.outcome.levels and found.evaluation.references:
        judged = found.evaluation.references[0].outputs
        rare = [label for k, label in enumerate(found.study.outcome.labels) if k not in judged]
        title = "Classes with fewer patients than the floor are left out of the AUC and balanced accuracy"
        yield from _listing("events", title, rare)
    yield from _discrimination(found, results)
    yield from (("calibration", text) for text in _calibration(results["metrics"]))


def _discrimination(found: Findings, results: Json) -> Iterator[Note]:
    for name, chance in (("auc", 0.5), ("r2", 0)):
        if (low := results["metrics"].get(name, {}).get("low")) is not None and low <= chance:
            yield "performance", "The model is not clearly better than one that ignores every variable."
    pooled = results["metrics"].get("auc", {}).get("value")
    if found.design.scheme == "leave-site-out" and pooled is not None:
        spread = found.study.outcome.outcome_type.has_events and results["heterogeneity"]
        within = spread and spread["summary"]["value"]
        if pooled < 0.5 or (within and pooled < within - AUC_GAP):
            text = f"Within sites the AUC is about {within:.2f}. " if within else ""
            text += (
                "If event rates differ between sites, all risks at a held-out site are too high or too low. "
            )
            yield "validation", f"{text}That lowers the pooled AUC. kfold validation tests at known sites."


def _calibration(metrics: Json) -> Iterator[str]:
    if _clearly_outside(slope := metrics.get("calibration_slope", {}), 1):
        way = "close to the average" if slope["value"] > 1 else "extreme"
        fault = (
            f"Predicted risks are too {way}" if slope["value"] > 0 else "Higher risks do not mean more events"
        )
        yield f"{fault}: the calibration slope is {slope['value']:.2f}, and should be 1."
    if _clearly_outside(intercept := metrics.get("calibration_intercept", {}), 0):
        way = "high" if intercept["value"] < 0 else "low"
        text = f"Predicted risks are too {way}: the calibration intercept is {intercept['value']:.2f}."
        risk, rate = (metrics.get(name, {}).get("value") for name in ("mean_risk", "event_rate"))
        if risk and rate:
            text += f" The model predicts {risk:.1%} on average, and {rate:.1%} had the outcome."
        yield text


def _clearly_outside(metric: Json, ideal: float) -> bool:
    if metric.get("value") is None or abs(metric["value"] - ideal) <= CALIBRATION_MARGIN:
        return False
    return not metric["low"] <= ideal <= metric["high"]


def _columns(found: Findings, results: Json) -> Iterator[Note]:
    notes = [
        (f"{name} at {site}", note)
        for site in found.design.sites
        for name, note in found.greetings[site].columns.items()
    ]
    lists = {
        "Not used, because no steward has confirmed the suggested match": [
            f"{place} ({note.suggestion}?)" for place, note in notes if note.suggestion
        ],
        "Matched automatically, by name": [
            f"{place} (from {note.source})"
            for place, note in notes
            if note.status in ("stringent", "flexible")
        ],
        "Not used, because the values do not fit the study": [
            place for place, note in notes if note.status == "misfit"
        ],
        "Unknown levels or text in a number column, treated as missing": [
            f"{place} ({note.unreadable or 'a few'})" for place, note in notes if note.unreadable != 0
        ],
        "Values outside the declared range, treated as missing": [
            f"{place} ({note.impossible or 'a few'})" for place, note in notes if note.impossible != 0
        ],
        "Not used by the model (too few sites or values, or dropped by a setting)": [
            variable["name"] for variable in results["variables"] if not variable["used"]
        ],
        "Absent at some sites": [
            variable["name"]
            for variable in results["variables"]
            if variable["used"] and variable["overlap"] < 1
        ],
    }
    for title, items in lists.items():
        yield from _listing("columns", title, items, most=MOST_COLUMNS)


def _virtual(found: Findings) -> list[Note]:
    skipped = [site for site, fidelity in found.fidelity.items() if fidelity.skipped]
    return _listing(
        "virtual", "No virtual patients were made for a class of fewer than ten patients at", skipped
    )
