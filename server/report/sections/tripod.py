"""Which TRIPOD+AI items the report answers, and which are left to the authors.

Numbers follow Collins et al., BMJ 2024;385:e078378. The wording is ours.
"""

from collections.abc import Iterator, Mapping

from wardround.server.report.blocks import Block, Cell, ReportTable

# Item, topic, the part of the report that answers it, and what the authors must add to that.
ITEMS = [
    ("1, 2", "Title and abstract", "", ""),
    ("3a–c, 4", "Background, intended use, health inequalities and objectives", "", ""),
    ("5a, 5b", "Sources and dates of the data", "", ""),
    ("6a", "Setting and centres", "sites", "Kind of care, and locations"),
    ("6b", "Eligibility", "criteria", "The reasons for each rule, and any selection before export"),
    ("6c", "Treatments", "", ""),
    ("7", "Data preparation", "map", "Steps before export; differences between groups"),
    ("8a", "Definition of the outcome", "study", "Time horizon, assessment and rationale"),
    ("8b, 8c", "Outcome assessors and blinding", "", ""),
    ("9a, 9b", "Choice and definition of predictors", "study", "Why these; how and when measured"),
    ("9c", "Predictor assessors", "", ""),
    ("10", "Sample size", "flow", "Why it is enough"),
    ("11", "Missing data", "methods", "Why values are missing"),
    ("12a", "Use and partition of the data", "methods", ""),
    ("12b, 12c", "Handling of predictors; building the model", "methods", "Why this kind of model"),
    ("12d, 23b", "Heterogeneity between centres", "heterogeneity", ""),
    ("12e", "Measures of performance", "metrics", "Why these measures"),
    ("12f, 24", "Updating after evaluation", "", ""),
    ("12g, 22", "The full model, and how it predicts", "model", "Share model.json, with its terms of use"),
    ("13", "Class imbalance", "methods", "Why it was treated, or not"),
    ("14", "Fairness", "subgroup-forest", "The approach and its rationale"),
    ("15", "Output and threshold", "methods", "Clinical reasons for a threshold"),
    ("16, 20c", "Training data against evaluation data", "map", "Differences in setting and case mix"),
    ("17", "Ethical approval", "", ""),
    ("18a–f", "Funding, interests, protocol, registration, data and code", "", ""),
    ("19", "Patient and public involvement", "", ""),
    ("20a", "Flow of participants", "flow", "Exclusions before export; follow-up"),
    ("20b", "Characteristics of participants", "characteristics", "Dates, treatments, and figures by site"),
    ("21", "Participants and events in each analysis", "sites", "Numbers used for tuning"),
    ("23a", "Performance, with intervals", "metrics", ""),
    ("25, 26", "Interpretation and limitations", "", ""),
    ("27a–c", "Use in care, and next steps", "", ""),
]


def tripod(places: Mapping[str, str]) -> Iterator[Block]:
    """`places` names each part that this report has, so an item is never claimed for a part that is absent."""
    rows: list[list[Cell]] = [
        [item, topic, places.get(key, "–"), (rest or "–") if key in places else "All of it"]
        for item, topic, key, rest in ITEMS
    ]
    header = ["Item", "Topic", "In this report", "Left to the authors"]
    note = "Items shortened from Collins et al., BMJ 2024;385:e078378. A journal will ask for the full checklist."
    yield ReportTable("tripod-items", "TRIPOD+AI items", header, rows, note, words=range(4))
