"""Reading each of a recipe's columns from the site column that stands for it."""

from dataclasses import dataclass, replace

from wardround.client.harmonize.mapping import Columns, ColumnStatus, assign, offered, open_names, suggest
from wardround.client.harmonize.values import read_column
from wardround.client.harmonize.values.reading import Reading
from wardround.client.matching.guards import contradict
from wardround.client.reading import Table
from wardround.client.settings import SiteSettings
from wardround.common.study.recipe import Recipe
from wardround.common.study.variables import SecondReading, Variable

_APPLIED = {"exact": (), "stringent": ("exact", "stringent"), "flexible": ("exact", "stringent", "flexible")}
_ID = Variable(type="number")
OTHER_LABEL = "its label contradicts the study's description; if it is right, confirm it as `source`"


@dataclass(frozen=True)
class Found:
    assigned: dict[str, tuple[str, ColumnStatus]]  # The id is among them.
    readings: dict[str, Reading]
    suggestions: dict[str, str]

    def usable(self, name: str) -> bool:
        return name in self.readings and not self.readings[name].misfit


def find_columns(table: Table, recipe: Recipe, settings: SiteSettings, suggesting: bool) -> Found:
    """A column with a formula is read only if the steward names it, or if the table lacks what it is made from."""
    twins = {name: column.of for name, column in recipe.columns.items() if isinstance(column, SecondReading)}
    columns = {
        name: column
        for name, column in recipe.columns.items()
        if name not in twins and (not column.formula or settings.column(name).source)
    }
    with_id = {recipe.id: _ID} if recipe.id and not settings.id else {}
    assigned = assign(table, columns | with_id, settings)
    lost = recipe.lost_with([name for name in columns if name not in assigned], assigned)
    if ready := {name: recipe.columns[name] for name in lost if name not in columns}:
        taken = {source for source, _ in assigned.values()}
        assigned |= {name: own for name, own in assign(table, ready, settings).items() if own[0] not in taken}
    assigned |= {name: assigned[first] for name, first in twins.items() if first in assigned}
    readings = {
        name: read_column(table, assigned[name][0], twins.get(name, name), column, settings)
        for name, column in recipe.columns.items()
        if name in assigned
    }
    for name, reading in readings.items():
        source, status = assigned[name]
        label = table.entry(source).description
        if status != "confirmed" and _labels_contradict(label, recipe.columns[name].description):
            readings[name] = replace(reading, misfit=OTHER_LABEL)
    found = Found(assigned, readings, {})
    if suggesting:
        _suggest(found, table, columns, recipe.matching, settings)
    return found


def _suggest(found: Found, table: Table, columns: Columns, matching: str, settings: SiteSettings) -> None:
    wanted = {name: columns[name] for name in open_names(columns, found.assigned, settings)}
    taken = {source for source, _ in found.assigned.values()}
    spare = [source for source in offered(table, settings) if source not in taken]
    for name, match in suggest(table, wanted, spare, settings).items():
        found.suggestions[name] = match.source
        column = columns[name]
        # A wrong outcome spoils a whole study, and any date looks like any other. So only a person may match them.
        if match.status in _APPLIED[matching] and isinstance(column, Variable) and column.type != "date":
            reading = read_column(table, match.source, name, column, settings)
            if not reading.misfit:
                found.assigned[name] = match.source, "flexible" if match.status == "flexible" else "stringent"
                found.readings[name] = reading


def _labels_contradict(own: str, wanted: str) -> bool:
    """Even one name can mean two things, such as `bp` labelled systolic here and diastolic in the study."""
    return bool(own and wanted) and own != wanted and contradict(own, wanted)
