"""What a draft's author should be warned of: leaks, renames, and tables that the draft cannot read."""

from collections.abc import Mapping, Sequence

import numpy as np

from wardround.client.drafting.pooling import Pooled, apart
from wardround.client.drafting.writing import Drafted
from wardround.client.harmonize import blocking_faults, harmonize_columns
from wardround.client.matching import Term, rank
from wardround.client.quality.leaks import leak_verdict
from wardround.client.reading import SiteTable
from wardround.client.values import read_column
from wardround.common.study import Study
from wardround.common.variables import Target, Variable


def find_leaks(
    columns: Mapping[str, Pooled],
    variables: Mapping[str, Drafted],
    outcome: str,
    target: Drafted,
    kept: set[str],
) -> list[str]:
    def read(name: str, column: Variable | Target) -> dict[str, np.ndarray]:
        sources = columns[name].sources
        return {
            s.table.source: read_column(s.table, own, name, column, s.settings).values for s, own in sources
        }

    leaks = []
    outcomes = read(outcome, Target.model_validate(target.keys))
    for name, drafted in variables.items():
        inputs = read(name, Variable.model_validate(drafted.keys))
        # A table that lacks the column says nothing by its gaps.
        shared = [site for site, values in inputs.items() if site in outcomes and not np.isnan(values).all()]
        if not shared:
            continue
        verdict = leak_verdict(
            np.concatenate([inputs[site] for site in shared]),
            np.concatenate([outcomes[site] for site in shared]),
            levels=drafted.keys["type"] != "number",
            classes=target.keys["type"] != "regression",
        )
        if verdict == "leak" and name not in kept:
            leaks.append(name)
        elif verdict:
            drafted.remarks.append(
                "It predicts the outcome very well alone. Make sure that it is known first."
            )
    return leaks


def suggest_renames(columns: Mapping[str, Pooled], variables: Mapping[str, Drafted], sites: int) -> None:
    partial = [columns[name] for name in variables if len(columns[name].sources) < sites]
    for at, column in enumerate(partial[:100]):
        earlier = [other for other in partial[:at] if apart(other, column)]
        terms = [Term(c.name, c.entry.description, unit=c.entry.unit) for c in (column, *earlier)]
        for match in rank(terms[:1], terms[1:])[0] if earlier else []:
            if match.status != "none":
                remark = f"If it is {match.variable} renamed, remove it and add it to that one's `aliases`."
                variables[column.name].remarks.append(remark)


def try_out(study: Study, sites: Sequence[SiteTable]) -> list[str]:
    notes = []
    for site in sites:
        harmonized = harmonize_columns(site.table, study.columns, site.settings, id=study.id)
        notes += blocking_faults(site.table, study, harmonized, site.settings)
        notes += [
            f"{name}: It counts as missing in {site.table.source}, where {record.reason}."
            for name, record in harmonized.columns.items()
            if record.status == "misfit" and name != study.outcome.name
        ]
    return notes
