"""The first screen: three answers in plain words, and what needs attention."""

from collections.abc import Sequence
from typing import NamedTuple

from wardround.common.io.formatting import METRICS, brief, counted, number, percent
from wardround.common.outcomes import report_parts
from wardround.server.report.blocks import cell_text
from wardround.server.results.file import Json
from wardround.server.results.wording import event, tested_events, tested_size, unit_of_count, within_sites

TRAINED_ON = {
    "real": "real patients only",
    "real+virtual": "real and virtual patients (synthetic data)",
    "virtual": "virtual patients (synthetic data) only",
    "real+bootstrap": "real patients and resampled copies",
}
GOOD_AUC = 0.7


class Headline(NamedTuple):
    question: str
    headline: str
    sentences: Sequence[str]
    is_number: bool = False


def about(results: Json) -> dict[str, str]:
    """What is predicted, and in whom."""
    rules = [each["rule"] for each in results["flow"]["criteria"]]
    patients = results["study"].get("about", {}).get("patients", "").rstrip(".")
    included = (
        f"Included if {'; '.join(rules)}"
        if rules
        else ""
        if patients
        else "Everyone in the sites' tables who has an outcome"
    )
    return {
        "Event" if report_parts(results["task"]).has_events else "Outcome": event(results),
        "Patients": ". ".join(filter(None, [patients, included])),
    }


def facts(results: Json) -> list[str]:
    analysed = results["flow"]["analysed"]
    rows = f" ({counted(analysed['rows'], 'row')})" if unit_of_count(results) == "row" else ""
    return [
        f"{counted(analysed['patients'], 'patient')}{rows} at {counted(analysed['sites'], 'site')}",
        counted(sum(variable["used"] for variable in results["variables"]), "variable"),
        f"Model: {results['model']['kind']}",
        f"Validation: {results['validation']['scheme']}",
    ]


def answers(results: Json) -> list[Headline]:
    third = _what_helped
    if results["comparators"] and not results["comparison"]:
        third = _against_scores
    elif results["validation"]["scheme"] == "external":
        third = _calibrated
    return [_how_good(results), _how_sure(results), third(results)]


def _against_scores(results: Json) -> Headline:
    (name, first), *_ = results["comparators"].items()
    verdict = first["differences"].get(report_parts(results["task"]).headline, {}).get("verdict")
    ranking = first["metrics"].get("c_index") or first["metrics"].get("auc", {})
    verdict = None if ranking.get("high", 1) < 0.5 else verdict  # It is the wrong way round.
    headline = {"better": "Yes", "worse": "No, it is worse", None: "Not known"}.get(verdict, "Not clearly")
    return Headline(
        f"Is it better than {name}?",
        headline,
        [own["sentence"] for own in results["comparators"].values()][:3],
    )


def _calibrated(results: Json) -> Headline:
    if results["recalibration"]:
        sentences = [
            "This run's model.json has a new intercept and slope. These results are of the model before that."
        ]
        return Headline("Was the model changed?", "Recalibrated", sentences)
    sentences = [
        "It was tested as it was saved.",
        "To fit its intercept and slope to these sites, add --recalibrate.",
    ]
    return Headline("Was the model changed?", "No", sentences)


def _how_good(results: Json) -> Headline:
    if not (tested := results["tested"]):
        return Headline("How good is the model?", "Not known", ["No patient was used to test it."])
    scheme = results["validation"]["scheme"]
    if scheme == "kfold":
        question = "How good is the model in the same hospitals?"
        how = "It was tested on new patients of the training hospitals. This says nothing about other hospitals."
    elif scheme == "temporal":
        question = "How good is it on later patients?"
        how = (
            f"It was trained before {results['study']['validation']['split']}, and "
            "tested after, at the same hospitals."
        )
    elif scheme == "external":
        question = "How good is it in this external validation?"
        how = "The saved model was tested with no further training."
    elif scheme == "holdout":
        where = "a hospital" if tested["sites"] == 1 else "hospitals"
        question = f"How good is it at {where} that it never saw?"
        how = f"Held out of training: {brief(results['validation']['folds'][0], 3)}."
    else:
        question = "How good is it at hospitals that it never saw?"
        how = "Each hospital was scored by a model trained without it."
    metrics = results["metrics"]
    name = report_parts(results["task"]).headline
    if (value := metrics[name]["value"]) is None:
        reason = "There are too few test patients, or their outcomes are too similar."
        return Headline(question, "Not known", [reason, how])
    if within := within_sites(results):
        plain = (
            "The model ranks patients well within a site, but its risks do not carry between these sites."
            f" Over all patients together, the AUC is only {cell_text(value)}."
        )
        plain = plain if within["value"] >= GOOD_AUC else plain.replace("well", "better than chance")
        return Headline(question, f"AUC {cell_text(within['value'])} within a site", [plain, how], True)
    words = {key: percent(max(each["value"] or 0, 0)) for key, each in metrics.items()}
    if error := metrics.get("median_absolute_error"):
        unit = results["study"]["outcome"]["unit"]
        words["median_absolute_error"] = f"{number(error['value'])} {unit}".strip()
    plain = report_parts(results["task"]).explanation.format(unit=unit_of_count(results), **words)
    if comparison := results["comparison"]:
        how += f" This is the arm “{comparison['reference']}”, with its first seed."
    return Headline(question, f"{METRICS[name]} {cell_text(value)}", [plain, how], True)


def _how_sure(results: Json) -> Headline:
    question = "How sure are we?"
    tested = results["tested"]
    metric = results["metrics"].get(report_parts(results["task"]).headline)
    if not metric or metric["low"] is None:
        cure = "More test patients are needed." if tested else "Choose a validation scheme to find out."
        return Headline(question, "No estimate", [cure])
    basis = f"The 95% interval, from {tested_size(results, 'test')}"
    if events := tested_events(results):
        basis += f" with {events}" if unit_of_count(results) == "patient" else f", among them {events}"
    if within := within_sites(results):
        metric, basis = (
            within,
            f"The 95% interval of the AUC within {results['heterogeneity']['sites']} sites",
        )
    sentences = [f"{basis}."]
    spread = results["heterogeneity"]
    if results["validation"]["scheme"] in ("kfold", "temporal"):
        sentences.append("It applies to these hospitals only.")
    elif tested["sites"] == 1:
        sentences.append("It applies to this hospital only. Another hospital may differ much more.")
    elif spread and (new := spread["new_site"])["value"] is not None:
        sentences.append(
            f"At a new hospital, {METRICS[spread['metric']].replace('Accuracy', 'accuracy')} could be between"
            f" {cell_text(new['low'])} and {cell_text(new['high'])}. This is estimated from {spread['sites']} sites."
        )
    else:
        sentences.append("Too few sites have their own result to show how much hospitals differ.")
    return Headline(question, f"{cell_text(metric['low'])} to {cell_text(metric['high'])}", sentences, True)


def _what_helped(results: Json) -> Headline:
    question = "Did virtual patients help?" if results["comparison"] else "Did augmentation help?"
    if not (comparison := results["comparison"]):
        trained = f"This model was trained on {TRAINED_ON[results['model']['augmentation']['train_on']]}."
        return Headline(question, "Not tested", [trained, "To test synthetic data, run “wardround compare”."])
    if results["study"]["comparison"]["arms"]:  # The study's own arms may differ in anything.
        question = f"Was any arm better than “{comparison['reference']}”?"
    metric = comparison["judged_by"]
    arms = comparison["arms"][1:]
    by_verdict = {
        verdict: names
        for verdict in ("better", "worse", "no detectable difference", "not judged")
        if (names := [arm["name"] for arm in arms if arm["verdict"] == verdict])
    }
    sentences = [
        f"{verdict.capitalize()} in {METRICS[metric]}: {brief(names, 4)}."
        for verdict, names in by_verdict.items()
    ]
    if not results["study"]["comparison"]["arms"]:
        sentences.insert(
            0, "Virtual patients are synthetic data. Plain copies (bootstrap) are their control."
        )
    if "better" in by_verdict:
        headline = f"{counted(len(by_verdict['better']), 'arm')} of {len(arms)} did better"
    elif "no detectable difference" in by_verdict:
        headline = "No detectable gain"
        unsure = [arm for arm in arms if arm["verdict"] == "no detectable difference"]
        # The question is about the arms with virtual patients, not about their control.
        first = next((arm for arm in unsure if "virtual" in arm["name"]), unsure[0])
        if least := first["differences"][metric]["detectable"]:
            sentences.append(
                f"For {first['name']}, a gain of {number(least)} would probably have been detected."
            )
    else:
        headline = "No" if "worse" in by_verdict else "Not known"
    return Headline(question, headline, sentences)
