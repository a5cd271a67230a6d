"""What a reader of the results must not miss, in plain sentences."""

from collections.abc import Iterator

from wardround.common.io.formatting import brief
from wardround.common.privacy.noise import MASKS_NEED
from wardround.common.protocol.site_steps import DOUBT, LEFT_IN
from wardround.common.study.variables import DEFAULT_FLOOR
from wardround.server.results.file import Json
from wardround.server.study.plan import Findings

ENOUGH_EVENTS = 100
Note = tuple[str, str]


def attention(found: Findings, results: Json) -> list[dict[str, str]]:
    notes = [
        *(("columns", doubt) for doubt in found.doubts),
        *_doubts_of_sites(found),
        *_sites(found, results),
        *_patients(found),
        *_privacy(found),
        *_validation(found, results),
        *_columns(found, results),
        *_rare_levels(found, results),
        *_virtual(found),
    ]
    return [{"topic": topic, "text": text} for topic, text in notes]


def _doubts_of_sites(found: Findings) -> Iterator[Note]:
    """What the sites noticed as they read their own tables."""
    doubts = []
    for name in found.study.columns:
        remarks = [
            (site, part)
            for site in found.design.sites
            for part in found.greetings[site].columns[name].conversion.split("; ")
        ]
        doubts += [
            f"`{name}` at {site} ({part.removeprefix(DOUBT)})"
            for site, part in remarks
            if part.startswith(DOUBT)
        ]
        units = {
            part.removeprefix(LEFT_IN).partition(",")[0]: site
            for site, part in remarks
            if part.startswith(LEFT_IN)
        }
        if len(units) > 1:
            stated = brief(f"{unit} at {site}" for unit, site in units.items())
            yield (
                "columns",
                f"Sites state different units for `{name}`: {stated}. "
                "Give it a `unit` in the study, so that they convert.",
            )
    if doubts:
        yield "columns", f"Ask the site to run `wardround check` on: {brief(doubts, 6)}."


def _sites(found: Findings, results: Json) -> Iterator[Note]:
    if left := [site["name"] for site in results["sites"] if site["role"] == "left out"]:
        yield (
            "sites",
            f"Left out, with fewer patients than the floor and too few partners to hide among: {brief(left)}.",
        )
    if small := [name for name, counts in found.counts.items() if counts.patients is None]:
        yield "sites", f"Under the floor, so counted only in sums with other sites: {brief(small)}."
    if lacking := [
        f"{site['name']} ({count} rows)"
        for site in results["sites"]
        if (count := site["without_outcome"] or 0) > 0.1 * (site["rows"] or 0)
    ]:
        yield "sites", f"Many rows have no outcome, and are neither cases nor controls: {brief(lacking)}."
    if uniform := [
        name
        for name, each in found.greetings.items()
        if each.rare_class == 0 and (each.patients or 0) >= 4 * each.floor
    ]:
        yield "events", f"Nearly every patient with an outcome has the event at: {brief(uniform)}."
    if idle := found.saved.fit.idle:
        yield "sites", f"Too few patients or events to add to the model on their turn: {brief(idle)}."
    if hidden := [site["name"] for site in results["sites"] if site["metrics_hidden"]]:
        pooled = (
            " Their patients count in the pooled metrics."
            if found.evaluation and found.evaluation.references
            else ""
        )
        yield (
            "events",
            f"A site's own metrics are hidden where a class is under the floor: {brief(hidden)}.{pooled}",
        )


def _patients(found: Findings) -> Iterator[Note]:
    greetings = {name: found.greetings[name] for name in found.design.sites}
    if guessed := [f"{name} ({each.id})" for name, each in greetings.items() if each.id]:
        yield (
            "sites",
            f"The study names no `id`, so these sites told their patients apart by a column: {brief(guessed)}. "
            "To choose another, set `id` in the study or in the site's TOML.",
        )
    if twins := [name for name, each in greetings.items() if each.twins]:
        yield (
            "validation",
            f"Many rows are duplicates of others at: {brief(twins)}. Identical rows were kept in one fold, and "
            "count as one patient toward the floor. If the export repeated them by mistake, remove them.",
        )


def _privacy(found: Findings) -> Iterator[Note]:
    floors = {name: found.greetings[name].floor for name in found.design.sites}
    if low := [f"{name} (floor {floor})" for name, floor in floors.items() if floor < DEFAULT_FLOOR]:
        yield (
            "privacy",
            f"These sites chose a floor under {DEFAULT_FLOOR}, so their figures can rest on so few patients: "
            f"{brief(low)}. At a floor of 1, single patients' exact values can leave a site.",
        )
    fewest = min(
        len(sites) for sites in (found.design.tested, *(f.train for f in found.design.folds)) if sites
    )
    if fewest < MASKS_NEED:
        yield (
            "privacy",
            f"Some sums came from only {'one site' if fewest == 1 else 'two sites'}, too few for masks to hide one. "
            "Each site added the full noise to these.",
        )


def _rare_levels(found: Findings, results: Json) -> Iterator[Note]:
    names, scales = list(found.study.variables), found.saved.layout.scales
    if untaught := [names[j] for j in found.untaught]:
        yield (
            "columns",
            f"The model kind {found.saved.predictor.kind} learns at one site after another, and most sites have too "
            f"few patients with some value of: {brief(untaught)}. So it could not learn what that value means. "
            "The kinds trees and linear add up all sites, and can.",
        )
    if rare := [
        f"{variable['name']} = {level}"
        for variable, scale in zip(results["variables"], scales, strict=True)
        for (level, count), share in zip(variable.get("levels", {}).items(), scale.shares[1:], strict=False)
        if variable["used"] and count != 0 and not share
    ]:
        yield (
            "columns",
            f"Too few training patients, at all sites together, for the model to learn: {brief(rare)}.",
        )


def _validation(found: Findings, results: Json) -> Iterator[Note]:
    if not found.evaluation:
        yield "validation", "The model was not validated, so nothing is known about how well it predicts."
        return
    if found.design.scheme != found.study.validation.scheme:
        yield (
            "validation",
            "With fewer than three sites, validation was k-fold within the sites, not leave-site-out.",
        )
    tested, metrics = results["tested"], results["metrics"]
    if not found.evaluation.references:
        yield "events", "The test patients have a class under the floor, so every metric is hidden."
    elif (
        tested["events"] is not None
        and (fewest := min(tested["events"], tested["rows"] - tested["events"])) < ENOUGH_EVENTS
    ):
        yield (
            "events",
            f"The rarer outcome occurs in only {fewest} test rows; validation usually needs {ENOUGH_EVENTS}.",
        )
    if found.study.outcome.levels and found.evaluation.references:
        labels, judged = found.study.outcome.labels, found.evaluation.references[0].outputs
        if rare := [label for k, label in enumerate(labels) if k not in judged]:
            yield "events", f"Classes under the floor, left out of AUC and balanced accuracy: {brief(rare)}."
    for name, chance in (("auc", 0.5), ("r2", 0)):
        if (low := metrics.get(name, {}).get("low")) is not None and low <= chance:
            yield "performance", "The model is not clearly better than one that ignores every variable."
    pooled = metrics.get("auc", {}).get("value")
    if found.design.scheme == "leave-site-out" and pooled is not None:
        spread = found.study.outcome.outcome_type.has_events and results["heterogeneity"]
        within = spread and spread["summary"]["value"]
        if pooled < 0.5 or (within and pooled < within - 0.05):
            yield (
                "validation",
                (f"Within sites the AUC is about {within:.2f}. " if within else "")
                + "Where event rates differ between sites, a model trained on the others is off for the held-out "
                "one as a whole, which lowers the pooled AUC. kfold validation shows the model at known sites.",
            )
    if _clearly_outside(slope := metrics.get("calibration_slope"), 1, 0.2):
        way = "timid" if slope["value"] > 1 else "extreme"
        fault = f"Risks are too {way}" if slope["value"] > 0 else "Higher risks do not go with more events"
        yield "calibration", f"{fault}: the calibration slope is {slope['value']:.2f}, and 1 is right."
    if _clearly_outside(intercept := metrics.get("calibration_intercept"), 0, 0.2):
        way = "high" if intercept["value"] < 0 else "low"
        yield (
            "calibration",
            f"Risks are too {way} on the whole: the calibration intercept is {intercept['value']:.2f}.",
        )


def _clearly_outside(metric: Json | None, ideal: float, margin: float) -> bool:
    if not metric or metric["value"] is None:
        return False
    return bool(abs(metric["value"] - ideal) > margin and not metric["low"] <= ideal <= metric["high"])


def _columns(found: Findings, results: Json) -> Iterator[Note]:
    notes = [
        (f"{name} at {site}", note)
        for site in found.design.sites
        for name, note in found.greetings[site].columns.items()
    ]
    lists = {
        "Suggested matches that no steward has confirmed, so not used": [
            f"{place} ({note.suggestion}?)" for place, note in notes if note.suggestion
        ],
        "Matched automatically, by name": [
            f"{place} (from {note.source})"
            for place, note in notes
            if note.status in ("stringent", "flexible")
        ],
        "Not used, since the values do not fit the study": [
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
        if items:
            yield "columns", f"{title}: {brief(items, 6)}."


def _virtual(found: Findings) -> Iterator[Note]:
    if skipped := [site for site, fidelity in found.fidelity.items() if fidelity.skipped]:
        yield "virtual", f"A class of fewer than ten patients was not imitated at: {brief(skipped)}."
