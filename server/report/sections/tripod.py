"""Which TRIPOD+AI items the report answers, and which are left to the authors.

Numbers follow Collins et al., BMJ 2024;385:e078378. The wording is ours.
"""

from collections.abc import Iterator, Mapping

from wardround.common.outcomes import report_parts
from wardround.server.report.blocks import Block, Cell, ReportTable
from wardround.server.results.file import Json

# Item, topic, the parts of the report that answer it, and what the authors must add to those.
ITEMS = [
    ("1, 2", "Title and abstract", "", ""),
    ("3a–c, 4", "Background, intended use, health inequalities and objectives", "", ""),
    ("5a, 5b", "Sources and dates of the data", "", ""),
    ("6a", "Setting and centres", "sites", "Kind of care, and locations"),
    ("6b", "Eligibility", "criteria", "The reasons for each rule, and any selection before export"),
    ("6c", "Treatments", "", ""),
    ("7", "Data preparation", "methods map", "Steps before export; differences between groups"),
    ("8a", "Definition of the outcome", "methods", "Time horizon, assessment and rationale"),
    ("8b, 8c", "Outcome assessors and blinding", "", ""),
    ("9a, 9b", "Choice and definition of predictors", "study", "Why these; how and when measured"),
    ("9c", "Predictor assessors", "", ""),
    ("10", "Sample size", "sample-size", "How the size was arrived at"),
    ("11", "Missing data", "methods characteristics", "Why values are missing"),
    ("12a", "Use and partition of the data", "methods", ""),
    ("12b, 12c", "Handling of predictors; building the model", "methods", "Why this kind of model"),
    ("12d, 23b", "Heterogeneity between centres", "forest site-calibration", ""),
    ("12e", "Measures of performance", "metrics comparator-1", "Why these measures"),
    (
        "12f, 24",
        "Updating after evaluation",
        "recalibration",
        "How the updated model performs on other patients",
    ),
    (
        "12g, 22",
        "The full model, and how it predicts",
        "coefficients",
        "Share model.json, with its terms of use",
    ),
    ("13", "Class imbalance", "imbalance", "Why it was treated, or not"),
    ("14", "Fairness", "subgroup-forest", "The approach and its rationale"),
    ("15", "The model's output", "methods", "Clinical reasons for how it is to be used"),
    (
        "16",
        "Differences between the training and the evaluation data",
        "development",
        "Setting and eligibility",
    ),
    ("17", "Ethical approval", "", ""),
    ("18a–f", "Funding, interests, protocol, registration, data and code", "", ""),
    ("19", "Patient and public involvement", "", ""),
    ("20a", "Flow of participants", "flow follow-up", "Exclusions before export; follow-up"),
    (
        "20b",
        "Characteristics of participants",
        "characteristics characteristics-by-outcome characteristics-by-site",
        "Dates and treatments",
    ),
    ("20c", "Predictors and outcome against the development data", "development", ""),
    ("21", "Participants in each analysis", "flow sites", "Numbers used for tuning"),
    ("23a", "Performance, with intervals", "metrics", ""),
    ("25, 26", "Interpretation and limitations", "", ""),
    ("27a–c", "Use in care, and next steps", "", ""),
]


def tripod(places: Mapping[str, str], results: Json) -> Iterator[Block]:
    """`places` names each part that this report has, so an item is never claimed for a part that is absent."""
    has_classes, external = (
        report_parts(results["task"]).has_classes,
        results["validation"]["scheme"] == "external",
    )
    idle = {"13"} if external or not has_classes or results["follow_up"] else set()
    idle |= {"12b, 12c"} if external else {"12f, 24", "20c"}
    places = {**places, "imbalance": places["methods"]}
    rows: list[list[Cell]] = []
    for item, topic, keys, rest in ITEMS:
        found = ", ".join(places[key] for key in keys.split() if key in places)
        if item in idle:
            found, rest = "Does not apply", ""
        elif not found and keys != "coefficients":
            rest = "All of it"
        rows.append([item, topic, found or "–", rest or "–"])
    header = ["Item", "Topic", "In this report", "Left to the authors"]
    note = "Items shortened from Collins et al., BMJ 2024;385:e078378. A journal will ask for the full checklist."
    yield ReportTable("tripod-items", "TRIPOD+AI items", header, rows, note, words=range(4))
