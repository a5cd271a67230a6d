"""Notes on how well the model does, and on how far its validation can be trusted."""

from collections.abc import Iterator

from wardround.common.io.formatting import METRICS, brief, number, percent
from wardround.server.results.file import Json
from wardround.server.results.note import Note, listing
from wardround.server.results.wording import duration, unit_of_count, within_sites
from wardround.server.study.findings import Findings

ENOUGH_EVENTS = 100  # The usual minimum for an external validation.
CALIBRATION_MARGIN = 0.2  # A smaller error in the slope or the intercept gets no note.
ACCURACY_MARGIN = 0.03  # Over the share of the commonest class.
FEW_SITES = 6
CHANCE = {"auc": 0.5, "c_index": 0.5, "r2": 0}
RECALIBRATE = "Before a hospital uses the model, recalibrate it there: `wardround validate --recalibrate`."


def notes(found: Findings, results: Json) -> Iterator[Note]:
    if not found.evaluation:
        text = "The model was not validated, so nothing is known about how well it predicts."
        yield Note("validation", text, "Choose a `validation.scheme`.")
    else:
        yield from _discrimination(found, results)
        yield from _calibration(results)
        yield from _tested(found, results)
        yield from _comparators(results)
        skipped = [name for name in found.study.comparators if name not in results["comparators"]]
        title = "Not compared, because too few test patients have the comparator"
        yield from listing(
            "comparators", title, skipped, "Ask the sites for its columns, and check its `scale`."
        )
    yield from _hazards(results)
    yield from listing(
        "events",
        "Too few test patients had the event by then, or were followed so long, to judge the risks at",
        [
            duration(each["horizon"], results)
            for each in results["horizons"]
            if each["metrics"]["auc"]["value"] is None
        ],
        "Check the unit of time, or choose other `outcome.horizons`.",
    )
    if (size := results["sample_size"]) and size["patients"] < size["needed"]:
        text = (
            f"By Riley's criteria, {size['purpose']} needs about {size['needed']:,} "
            f"patients. It had {size['patients']:,}."
        )
        fewer = " use fewer variables," * (found.model is None)
        yield Note("sample size", text, f"Add patients,{fewer} or report this as a limitation.")


def _comparators(results: Json) -> Iterator[Note]:
    backwards = [
        name
        for name, own in results["comparators"].items()
        if (own["metrics"].get("c_index") or own["metrics"].get("auc", {})).get("high", 1) < CHANCE["auc"]
    ]
    title = "These comparators rank patients the wrong way round, so the comparison with them means nothing"
    yield from listing(
        "comparators", title, backwards, "A higher value must mean more risk. Turn it round in its `formula`."
    )


def _hazards(results: Json) -> Iterator[Note]:
    checks = results["hazards"]["checks"] if results["hazards"] else []
    changing = [each["variable"] for each in checks if each["p"] < 0.05 / len(checks)]
    action = "Report its hazard ratio as an average over the follow-up."
    yield from listing(
        "model", "The effect changes over time, so the hazards are not proportional, for", changing, action
    )


def _tested(found: Findings, results: Json) -> Iterator[Note]:
    assert found.evaluation
    known = (found.model.development or {}).get("sites", []) if found.model else []
    title = "This is no external validation if these are the patients that the model was fitted on, at"
    yield from listing(
        "validation",
        title,
        [site for site in found.design.sites if site in known],
        "Use other sites, or later patients.",
    )
    if found.design.scheme != found.study.validation.scheme:
        text = "With fewer than three sites, validation was k-fold, not leave-site-out."
        yield Note(
            "validation",
            text,
            "To learn how the model does at a new hospital, run `wardround validate` there.",
        )
    tested, labels = results["tested"], found.study.outcome.labels
    if not found.evaluation.references:
        text = (
            f"{'A class has' if labels else 'There are'} fewer test patients than the "
            "floor, so every metric is hidden."
        )
        yield Note(
            "events",
            text,
            "Choose an earlier `validation.split`." if found.study.recipe.split else "Test more patients.",
        )
    elif tested["events"] is not None:
        others = tested["events"] if results["follow_up"] else tested["rows"] - tested["events"]
        if (fewest := min(tested["events"], others)) < ENOUGH_EVENTS:
            text = (
                f"Only {fewest} test {unit_of_count(results)}s have the "
                f"{'event' if results['follow_up'] else 'rarer outcome'}."
            )
            yield Note(
                "events",
                f"{text} Validation usually needs {ENOUGH_EVENTS}.",
                "Rely on the intervals, or add sites.",
            )
    elif found.study.outcome.levels:
        rare = [label for k, label in enumerate(labels) if k not in found.evaluation.references[0].outputs]
        title = "Classes with fewer patients than the floor are left out of the AUC and balanced accuracy"
        yield from listing("events", title, rare, "Join each with a similar class.")


def _discrimination(found: Findings, results: Json) -> Iterator[Note]:
    metrics, name = results["metrics"], found.study.outcome.outcome_type.report.headline
    pooled, better = metrics.get(name, {}), "Look for variables that say more about the outcome."
    within = within_sites(results)
    if pooled.get("low") is None or name not in CHANCE:
        return
    if within:
        text = (
            f"Within sites the AUC is {number(within['value'])}, but over all patients "
            f"it is {number(pooled['value'])}. "
            "The model ranks patients within a site, but its risks do not carry between these sites, "
            "whose event rates differ."
        )
        yield Note("validation", text, f"{RECALIBRATE} kfold validation tests at known sites.")
    elif pooled["low"] <= CHANCE[name]:
        if name == "auc" and pooled["high"] < CHANCE[name] and found.design.scheme == "leave-site-out":
            text = "The pooled AUC is below chance. If event rates differ, risks do not carry between these sites."
            yield Note("validation", text, "kfold validation tests at known sites.")
        yield Note(
            "performance", "The model is not clearly better than one that ignores every variable.", better
        )
    new = (results["heterogeneity"] or {}).get("new_site", {})
    if new.get("low") is not None and new["low"] < CHANCE[name] < (within or pooled)["low"]:
        text = (
            f"At another hospital the {METRICS[name]} could be anywhere from {number(new['low'])} to "
            f"{number(new['high'])}, which includes worse than chance."
        )
        if (sites := results["heterogeneity"]["sites"]) < FEW_SITES:
            text += f" The range is wide partly because it rests on only {sites} sites."
        yield Note("performance", text, "Test it at more sites, and validate it at each hospital before use.")
    if classes := results["tested"].get("classes"):
        commonest = max(filter(None, classes.values())) / results["tested"]["rows"]
        accuracy = metrics["accuracy"]
        if accuracy["low"] <= commonest or accuracy["value"] < commonest + ACCURACY_MARGIN:
            text = (
                f"The predicted class is right for {percent(accuracy['value'])}. "
                f"Always naming the commonest class would be right for {percent(commonest)}."
            )
            yield Note("performance", text, "Use the predicted probabilities, and not the predicted class.")


def _calibration(results: Json) -> Iterator[Note]:
    metrics, by_site = results["metrics"], results["calibration_by_site"]
    if _clearly_outside(slope := metrics.get("calibration_slope", {}), 1) and not within_sites(results):
        way = "close to the average" if slope["value"] > 1 else "extreme"
        fault = (
            f"Predicted risks are too {way}" if slope["value"] > 0 else "Higher risks do not mean more events"
        )
        text = f"{fault}: the calibration slope is {number(slope['value'])}, and should be 1."
        overfitted = 0 < slope["value"] < 1 and results["validation"]["scheme"] != "external"
        cure = "The model may be overfitted. Add patients, or use fewer variables or a penalty."
        cure = cure if overfitted else RECALIBRATE if slope["value"] > 0 else "Do not use this model."
        yield Note("calibration", text, cure)
    off: dict[str, list[str]] = {}
    for site in by_site["sites"] if by_site and len(by_site["sites"]) > 1 else []:
        if site["verdict"]:
            write = percent if by_site["measure"] == "ratio" else number
            figures = f"{write(site['expected'])} predicted, {write(site['observed'])} observed"
            off.setdefault(site["verdict"], []).append(f"{site['name']} ({figures})")
    if off:
        subject = "Predicted risks" if by_site["measure"] == "ratio" else "Predictions"
        places = ", and ".join(f"{verdict} at {brief(sites, 4)}" for verdict, sites in sorted(off.items()))
        yield Note("calibration", f"{subject} are {places}.", RECALIBRATE)
    risk, rate = (metrics.get(name, {}) for name in ("mean_risk", "event_rate"))
    if results["horizons"] and len(off) < 2 and _clearly_apart(risk, rate):
        text = f"By the first horizon the model predicts {percent(risk['value'])}"
        yield Note("calibration", f"{text}, and {percent(rate['value'])} had the event.", RECALIBRATE)
    # Where sites err in both directions, the mean error describes none of them.
    if len(off) < 2 and _clearly_outside(intercept := metrics.get("calibration_intercept", {}), 0):
        way = "high" if intercept["value"] < 0 else "low"
        text = f"Predicted risks are too {way}: the calibration intercept is {number(intercept['value'])}."
        if risk.get("value") and rate.get("value"):
            text += (
                f" The model predicts {percent(risk['value'])} on average, and "
                f"{percent(rate['value'])} had the outcome."
            )
        yield Note("calibration", text, "Recalibration corrects this too." if off else RECALIBRATE)


def _clearly_apart(risk: Json, rate: Json) -> bool:
    if not rate.get("value") or rate["low"] < risk["value"] < rate["high"]:
        return False
    return bool(abs(risk["value"] / rate["value"] - 1) > CALIBRATION_MARGIN / 2)


def _clearly_outside(metric: Json, ideal: float) -> bool:
    if metric.get("value") is None or abs(metric["value"] - ideal) <= CALIBRATION_MARGIN:
        return False
    return not metric["low"] <= ideal <= metric["high"]
