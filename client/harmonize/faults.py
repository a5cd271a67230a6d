"""What keeps a table out of a study.

No fault depends on who meets a rule, since a refusal would then tell that of one patient.
"""

import numpy as np

from wardround.client.harmonize.mapping import withheld
from wardround.client.harmonize.records import Harmonized
from wardround.client.reading import Table
from wardround.client.reading.redcap import find_visits
from wardround.client.settings import SiteSettings
from wardround.common.study.study import Study
from wardround.common.study.variables import SecondReading, Target


def blocking_faults(table: Table, study: Study, harmonized: Harmonized, settings: SiteSettings) -> list[str]:
    """The messages may quote cells."""
    needed, own = _needed(study, harmonized), _outcome_columns(study)
    if kept := [column for column in (*own, study.id, *needed) if column in withheld(settings)]:
        return [
            f"{table.source} cannot take part without `{kept[0]}`, which the site's TOML withholds. "
            f'To take part, remove source = "" under [columns.{kept[0]}].'
        ]
    record = harmonized.columns[study.outcome.name]
    if all(other.status == "absent" for other in harmonized.columns.values()) and not record.suggestion:
        return [stray_table(table.source)]
    faults = [_lacks(table, harmonized, column, user) for column, user in needed.items() if column not in own]
    unusable = [
        fault for name, column in own.items() if (fault := _unusable(table, harmonized, name, column))
    ]
    faults += unusable
    if not unusable and _in_different_rows(study, harmonized):
        cure = (
            "Export only the event whose outcome counts, with the inputs' events"
            if find_visits(table)
            else "Export one row a patient"
        )
        faults.append(
            f"{table.source}: the inputs and the outcome `{record.source}` are in different rows, for example "
            f"of different visits or events. No row has both. {cure}, or set one_row = true under [cohort]."
        )
    if study.id and (harmonized.id_source is None or harmonized.id_guessed):
        faults.append(f"{table.source} has no id column `{study.id}`. {_name_it(study.id)}")
    elif study.cohort.one_row and harmonized.id_source is None and settings.id is None:
        faults.append(
            f"The study makes one row for each patient, but no column of {table.source} is known to identify them. "
            'Name it as `id` in the study or in the site\'s TOML. If each row is a patient, write id = "" there.'
        )
    return faults + harmonized.cohort.faults


def _outcome_columns(study: Study) -> dict[str, Target]:
    columns = list(study.columns.items())
    own = (columns[place] for place in study.places.spans[0].columns)
    return {
        name: each for name, each in own if isinstance(each, Target) and not isinstance(each, SecondReading)
    }


def _unusable(table: Table, harmonized: Harmonized, name: str, column: Target) -> str:
    record = harmonized.columns[name]
    if record.status == "absent" and not column.formula:
        hint = f" Is it `{record.suggestion}`?" if record.suggestion else ""
        return f"{table.source} has no outcome column `{name}`.{hint} {_name_it(name)}"
    if record.status == "misfit":
        seen = ", ".join(list(harmonized.readings[name].levels)[:8])
        return (
            f"{table.source}: the outcome column `{record.source}` cannot be understood: {record.reason}"
            f"{f' (its values are {seen})' if seen else ''}. {_outcome_cure(name, column)}"
        )
    return ""


def _needed(study: Study, harmonized: Harmonized) -> dict[str, str]:
    """The columns that the table lacks, and without which a rule or the outcome fails for every patient."""
    recipe = study.recipe
    lost = harmonized.lost
    needed = {}
    for text, rule in zip(recipe.criteria, [*recipe.rules, *filter(None, [recipe.later])], strict=True):
        blank = lost.keys() >= set(rule.columns)  # Then it would judge every patient alike.
        for name in sorted(lost.keys() & (rule.columns if blank else rule.essential_to_hold)):
            needed[lost[name]] = f"the rule `{text}`"
    for outcome, column in _outcome_columns(study).items():
        if column.formula and not harmonized.columns[outcome].source:
            # Without a date of death, say, every patient would seem to have lived.
            needed |= {
                name: f"the outcome `{outcome}`"
                for name in recipe.behind([outcome])
                if lost.get(name) == name
            }
    return needed


def _lacks(table: Table, harmonized: Harmonized, name: str, user: str) -> str:
    record = harmonized.columns[name]
    if record.status == "misfit":
        return f"{table.source}: {user} needs `{name}`, but the column `{record.source}` does not fit: {record.reason}."
    hint = f" Is it `{record.suggestion}`?" if record.suggestion else ""
    return f"{table.source} has no column `{name}`, which {user} needs.{hint} {_name_it(name)}"


def _in_different_rows(study: Study, harmonized: Harmonized) -> bool:
    if study.outcome.formula or study.cohort.one_row:
        return False
    values = harmonized.cohort.values
    labelled = ~np.isnan(values[study.outcome.name])
    if labelled.all() or not labelled.any():
        return False
    read = [name for name in (*study.variables, *study.sources) if name in harmonized.readings]
    known = np.any([~np.isnan(values[name]) for name in read], axis=0)
    return bool(read and known.any() and not known[labelled].any())


def stray_table(source: str) -> str:
    return (
        f"{source} has none of the study's columns. If it is not a site's table, move it out of the sites folder. "
        "If it is one, match its columns with `wardround check --study FILE --confirm`."
    )


def _name_it(name: str) -> str:
    return f"Add it, or give your name for it as `source` under [columns.{name}] in the site's TOML."


def _outcome_cure(name: str, outcome: Target) -> str:
    if not outcome.labels:
        return f"Correct it, or give its `unit` or `missing` codes under [columns.{name}] in the site's TOML."
    declare = " and ".join(f"`{key}`" for key in outcome.outcome_type.keys)
    return (
        f"Declare the outcome's {declare} in the study, or say what each value means as `levels` "
        f"under [columns.{name}] in the site's TOML."
    )
