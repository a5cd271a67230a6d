"""All that describes the patients: over everyone, by outcome, and at the largest sites."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from wardround.common.protocol.moves import Plan, Relay, both
from wardround.common.protocol.records import Ints
from wardround.common.protocol.site_steps import Greeting
from wardround.common.statistics.by_group import CountLevels, SiteLevels
from wardround.common.statistics.layout import moments
from wardround.common.study.study import Study
from wardround.server.study.by_outcome import by_outcome
from wardround.server.study.characteristics import ANALYSED, Characteristics, ColumnSummary, characteristics
from wardround.server.study.folds import Design
from wardround.server.study.quartiles import TURNS
from wardround.server.study.survey import Surveyed

MOST_SITES = 12  # That have a column of their own.


@dataclass
class TableOne:
    pooled: Characteristics
    classes: dict[str, list[ColumnSummary]]
    sites: dict[str, SiteLevels]


def table_one(
    study: Study,
    chosen: Design,
    greetings: Mapping[str, Greeting],
    sizes: list[Ints],
    surveyed: Surveyed,
    pointed: Collection[str],
    turns: int = TURNS,
) -> Plan[TableOne]:
    """It takes as many rounds as the search for quartiles has `turns`, and at least two."""
    arguments = study, chosen.sites, chosen.floor, sizes, surveyed, pointed
    (pooled, (squares, classes)), sites = yield from both(
        both(characteristics(*arguments, turns), by_outcome(*arguments)), _at_sites(study, chosen, greetings)
    )
    for column, total, groups in zip(pooled.columns, squares, surveyed.columns, strict=False):
        if total is not None:
            column.add_spread(total, moments(groups)[0])
    return TableOne(pooled, classes, sites)


def _at_sites(study: Study, chosen: Design, greetings: Mapping[str, Greeting]) -> Plan[dict[str, SiteLevels]]:
    sizes = {site: size for site in chosen.sites if (size := greetings[site].patients)}
    largest = sorted(sizes, key=lambda site: -sizes[site])[: MOST_SITES if len(sizes) > 1 else 0]
    asked = [site for site in sizes if site in largest]
    step = CountLevels(levels=[len(variable.labels) for variable in study.variables.values()])
    replies = yield [Relay(step, ANALYSED, site) for site in asked]
    return {site: reply for site, reply in zip(asked, replies, strict=True) if reply}
