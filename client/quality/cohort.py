"""For the steward: what each rule excludes here, and what each formula and `take` gives."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wardround.client.harmonize.records import Harmonized
from wardround.client.quality.findings import Finding, Located, allowed_number
from wardround.client.quality.matches import span
from wardround.common.io.formatting import brief, counted
from wardround.common.study.study import Study


def cohort_counts(study: Study, harmonized: Harmonized) -> dict[str, Any]:
    """The keys of `Report.cohort`."""
    cohort, recipe = harmonized.cohort, study.recipe
    left = patients = cohort.patients(np.ones_like(cohort.kept))
    rules = []
    for text, words, counts in zip(recipe.criteria, recipe.criteria_in_words, cohort.exclusions, strict=True):
        left -= counts.excluded
        rules.append({"rule": text, "words": words, **counts._asdict(), "left": left})
    derived = [
        {"variable": name, "words": words, **_values(name, study, harmonized)}
        for name in recipe.columns
        if (words := recipe.in_words(name))
    ]
    return {"patients": patients, "eligible": left, "rules": rules, "derived": derived}


def _values(name: str, study: Study, harmonized: Harmonized) -> dict[str, Any]:
    """Among the patients who meet the rules."""
    column = study.recipe.columns[name]
    values = harmonized.cohort.values[name][harmonized.cohort.kept]
    known = values[~np.isnan(values)]
    summary = ""
    if column.labels:
        counts = np.bincount(known.astype(int), minlength=len(column.labels))
        summary = brief(f"{label}: {count:,}" for label, count in zip(column.labels, counts, strict=True))
    elif len(known) and column.type == "date":
        summary = " to ".join(str(np.datetime64(int(end), "s"))[:10] for end in (known.min(), known.max()))
    elif len(known):
        summary = f"{span(known.min(), known.max())}, median {np.median(known):.4g} {column.unit}".strip()
    return {"known": len(known), "missing": len(values) - len(known), "values": summary}


def cohort_findings(study: Study, harmonized: Harmonized, counts: dict[str, Any]) -> Iterator[Located]:
    for name, impossible in harmonized.cohort.impossible.items():
        if impossible:
            column = study.recipe.columns[name]
            wrong = f"The formula of {name} gives {counted(impossible, 'result')} out of range, or undefined."
            cure = f"Check the values and units of {brief(study.recipe.formulas[name].columns)}."
            allowed = brief(column.labels) or allowed_number(column.range, column.unit)
            yield Located(Finding("lost", "", wrong, "They count as missing.", cure, allowed))
    for rule in counts["rules"]:
        if rule["excluded"] and not rule["left"]:
            wrong = f"No patient is left after the rule {rule['rule']}."
            cure = "If you have such patients, check the columns that the rule reads."
            yield Located(Finding("doubt", "", wrong, "Your site adds no patient to the study.", cure))
        elif rule["unknown"]:
            wrong = f"For {counted(rule['unknown'], 'patient')}, the rule {rule['rule']} lacks a value."
            yield Located(
                Finding("doubt", "", wrong, "They are excluded.", "Fill in the values that you have.")
            )
