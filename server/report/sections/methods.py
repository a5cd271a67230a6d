"""The methods in words, for a manuscript."""

from collections.abc import Iterator

from wardround.common.io.formatting import METRICS, brief, counted, number
from wardround.common.outcomes import report_parts
from wardround.server.report.blocks import Block, Text
from wardround.server.results.file import Json
from wardround.server.results.wording import duration, event, split_is_approximate, tested_size


def methods(results: Json) -> Iterator[Block]:
    parts = _data(results), _training(results), _validation(results), _comparison(results)
    yield Text([text for sentences in parts if (text := " ".join(sentences))])


def _data(results: Json) -> Iterator[str]:
    flow = results["flow"]
    versions = results["versions"]
    outcome = results["study"]["outcome"]
    used = sum(variable["used"] for variable in results["variables"])
    kind = report_parts(results["task"]).description.format(classes=len(outcome["levels"]))
    rough = "about " * split_is_approximate(results)
    external = results["validation"]["scheme"] == "external"
    part = flow["analysed" if external else "trained"]
    yield (
        f"We {'externally validated' if external else 'developed'} a model to predict"
        f" “{outcome['description'] or outcome['name']}” ({kind}) from {counted(used, 'variable')}, with"
        f" {rough}{counted(part['patients'], 'patient')} at {counted(part['sites'], 'site')}. We used federated"
        f" {'analysis' if external else 'learning'} in wardround {versions['wardround']} on Flower {versions['flwr']}."
    )
    yield f"The {'event' if report_parts(results['task']).has_events else 'outcome'} was: {event(results).rstrip('.')}."
    if patients := results["study"].get("about", {}).get("patients"):
        yield f"The patients were: {patients.rstrip('.')}."
    if results["engine"] != "remote":
        yield "The federation was simulated on one machine, with a table for each site."
    yield "Each site mapped its own table to the study's variables, units and levels."
    statuses = {note["status"] for site in results["sites"] for note in site["columns"].values()}
    if statuses & {"stringent", "flexible"}:
        yield "Some columns were matched automatically by name, without a steward's confirmation."
    yield "Unreadable values and those outside a declared range were treated as missing."
    if results["definitions"]:
        yield "Every site built its cohort from the same definitions."
        yield from results["definitions"]
    if not flow["criteria"]:
        yield "The model accepts missing predictors, so no patient was excluded because of them."
    yield "Rows without an outcome were not evaluated."
    if left := flow["excluded"]["sites"]:
        yield f"We left out {counted(left, 'site')} with too few patients."
    if unused := [variable["name"] for variable in results["variables"] if not variable["used"]]:
        yield f"The model did not use {brief(unused)}."
    floor = counted(results["privacy"]["floor"], "patient")
    if not results["privacy"]["noise"]:
        yield f"Sites released only aggregates of at least {floor} (the minimum cell size), and merged rarer values."
        return
    across = " were added across sites by secure aggregation, and" * (flow["analysed"]["sites"] > 1)
    yield (
        f"Sums over patients{across} included noise of about one patient's contribution. The counts and means of the"
        " patient characteristics were exact, unless marked. For disclosure control, numbers from single sites are"
        f" based on at least {floor} (the minimum cell size), and smaller counts are not shown."
    )
    if (most := results["privacy"]["most_rows"]) > 1:
        yield f"No patient counted for more than {most:g} rows in a sum, so that the noise protected each one."


def _training(results: Json) -> Iterator[str]:
    study = results["study"]
    model = results["model"]
    if not model["sites"]:
        yield f"The model ({model['kind']}) was applied as it was saved, with no training."
        if results["recalibration"]:
            yield "Afterwards its intercept and slope were fitted again on the same patients."
        yield from _output(results)
        return
    yield model["method"]
    if (
        report_parts(results["task"]).has_classes
        and not results["follow_up"]
        and study["model"].get("balance", "none") == "none"
        and not model["augmentation"]["rare_share"]
    ):
        yield "Classes were not balanced."
    if study["quality"]["outliers"] == "remove":
        yield "Each site removed outlying rows from its training data, and none from its test data."
    if study["quality"]["correlated"] == "drop":
        yield "Of each pair of highly correlated variables, one was dropped."
    ratio = model["augmentation"]["ratio"]
    train_on = model["augmentation"]["train_on"]
    if "virtual" in train_on:
        how = "trained on these alone" if train_on == "virtual" else "added them to its training rows"
        yield (
            f"Each site used density forests to make {ratio:g} virtual patients (synthetic data) for each real"
            f" training patient, and {how}."
        )
    elif train_on != "real":
        yield f"Each site added {ratio:g} resampled rows for each real training row."
    if train_on != "real" and (share := model["augmentation"]["rare_share"]):
        yield f"The smallest class was raised to {share:.0%} of the new rows."
    yield from _output(results)
    yield f"The seed was {study['seed']}."
    if size := results["sample_size"]:
        yield f"Riley's criteria ask for about {counted(size['needed'], 'patient')}."


def _output(results: Json) -> Iterator[str]:
    if results["follow_up"]:
        outcome = results["study"]["outcome"]
        yield f"The model gives the risk by {brief(duration(time, results) for time in outcome['horizons'])}."
        yield "Its baseline hazard is constant within each of a few intervals, so that no event time left a site."
        if outcome.get("competing"):
            yield "Competing events had a model of their own, and the two were joined by Aalen and Johansen's formula."
        if outcome.get("entry"):
            yield f"Patients were at risk only from {outcome['entry']} on."
    elif (threshold := results["model"]["threshold"]) is not None:
        source = (
            "set in the study"
            if results["study"]["validation"]["threshold"]
            else "the event rate in training"
        )
        yield f"The model gives a risk. A risk of {number(threshold)} ({source}) or more counts as positive."
    elif report_parts(results["task"]).has_classes:
        yield "The model gives a probability for each class, and predicts the most probable one."
    else:
        yield "The model gives the expected value of the outcome."


def _validation(results: Json) -> Iterator[str]:
    if not (tested := results["tested"]):
        yield "The model was not validated."
        return
    scheme = results["validation"]["scheme"]
    folds = results["validation"]["folds"]
    if scheme == "holdout":
        yield f"We left {brief(folds[0])} out of training, and tested the saved model there."
    elif scheme == "temporal":
        validation = results["study"]["validation"]
        time = validation.get("time") or results["study"]["cohort"]["time"]
        yield f"We trained on the patients with {time} before {validation['split']}, and tested on the later ones."
    elif scheme == "external":
        yield "All sites were tested."
    elif scheme == "kfold":
        yield f"We used {len(folds)}-fold cross-validation within the sites, so no site was new to the model."
    else:
        left = "each site" if len(folds) == tested["sites"] else f"each of {len(folds)} groups of sites"
        yield f"We validated by leaving out {left} in turn (internal-external cross-validation)."
    if scheme in ("kfold", "leave-site-out"):
        yield "Training was repeated in full for each fold, and the saved model was trained on all sites."
    yield f"Metrics were pooled over {tested_size(results, 'real test')}, not averaged over sites."
    resampled = "the DET score" if results["privacy"]["noise"] else "average precision and the DET score"
    yield report_parts(results["task"]).intervals.format(resampled=resampled)
    if spread := results["heterogeneity"]:
        extra = "" if spread["new_site"]["value"] is None else ", with a prediction interval"
        yield (
            f"The sites' own values ({METRICS[spread['metric']]}) were combined by DerSimonian and"
            f" Laird's random-effects method{extra}."
        )
    if (results["calibration_by_site"] or {}).get("summary"):
        yield "So was each site's calibration, as its observed against its expected outcomes."
    if names := brief(results["comparators"]):
        yield f"We compared the model with {names}, as published, by paired differences on the patients who had both."
    if results["subgroups"]:
        yield f"The study declared subgroups by {brief(results['study']['subgroups'])}."


def _comparison(results: Json) -> Iterator[str]:
    if not (found := results["comparison"]):
        return
    names = [arm["name"] for arm in found["arms"]]
    yield f"We compared {len(names)} arms ({brief(names, len(names))}) on the same folds."
    yield f"Each arm was trained with {found['repeats']} seeds."
    if not results["study"]["comparison"]["arms"]:
        yield (
            f"Each site made {results['study']['augmentation']['ratio']:g} new rows for each real training row:"
            " virtual patients (synthetic data) from density forests, or resampled real patients as a control."
        )
    yield (
        f"Each arm was judged by its paired difference in {METRICS[found['judged_by']]} from “{names[0]}”. Intervals"
        " combine the variance over patients with that over seeds, with Bonferroni's correction for the number of arms."
    )
