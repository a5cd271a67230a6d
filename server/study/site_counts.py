"""Each site's rows, patients and events: exact, unless the pooled totals would give back a count that is hidden."""

from dataclasses import dataclass, field

import numpy as np

from wardround.common.protocol.moves import Plan, Relay
from wardround.common.protocol.records import Floats
from wardround.common.protocol.rows import Whole
from wardround.common.protocol.site_steps import Describe, Description, Greeting
from wardround.common.study.study import Study
from wardround.server.study.characteristics import Characteristics
from wardround.server.study.shielding import MOST_ERROR, shielding_count


@dataclass
class SiteCount:
    """None is under the floor."""

    rows: int | None
    patients: int | None
    events: int | None
    approximate: list[str] = field(default_factory=list)  # Which of the three shield other sites' counts.


def describe_sites(study: Study, greetings: dict[str, Greeting]) -> Plan[dict[str, Description]]:
    """Of the sites that meet their floor."""
    sizes, events = _shields(study, greetings)
    asked = [name for name, greeting in greetings.items() if greeting.patients is not None]
    steps = [
        Describe(
            inputs=len(study.variables),
            columns=len(study.columns),
            sizes=name != sizes,
            exact_events=name != events,
        )
        for name in asked
    ]
    replies = yield [Relay(step, Whole(), name) for step, name in zip(steps, asked, strict=True)]
    return {name: reply for name, reply in zip(asked, replies, strict=True) if reply}


def _shields(study: Study, greetings: dict[str, Greeting]) -> tuple[str | None, str | None]:
    """The largest site that shields other sites' sizes, and the one that shields their events, if any need to."""
    large = [name for name, each in greetings.items() if each.patients]
    shown = [name for name in large if greetings[name].rare_class is None]
    small = [name for name, each in greetings.items() if each.patients is None]

    def largest(names: list[str]) -> str | None:
        return max(sorted(names), key=lambda name: greetings[name].patients or 0, default=None)

    hides_events = study.outcome.outcome_type.has_events and (small or shown != large)
    return largest(large) if small else None, largest(shown) if hides_events else None


def site_counts(
    study: Study, greetings: dict[str, Greeting], described: dict[str, Description], totals: Characteristics
) -> dict[str, SiteCount]:
    counts = {
        name: SiteCount(said.rows, said.patients, said.events)
        if (said := described.get(name))
        else SiteCount(None, None, None)
        for name in greetings
    }
    sizes, events = _shields(study, greetings)
    if sizes:
        hidden = [(1, each.floor - 1) for each in greetings.values() if each.patients is None]
        rough, own = greetings[sizes], counts[sizes]
        assert rough.patients and rough.rows
        left = totals.patients - sum(each.patients or 0 for each in counts.values())
        own.patients = max(shielding_count(left, rough.patients, hidden), rough.floor)
        own.rows = round(own.patients * rough.rows / rough.patients)
        own.approximate += ["rows", "patients"]
    if events:
        hidden = [event_range(greetings[name], each) for name, each in counts.items() if each.events is None]
        own, total = counts[events], totals.columns[-1].counts[-1] or 0
        assert own.events is not None and own.rows
        left = total - sum(each.events or 0 for each in counts.values()) + own.events
        own.events = min(shielding_count(left, own.events, hidden), own.rows)
        own.approximate.append("events")
    return counts


def totals_at(
    sites: tuple[str, ...],
    greetings: dict[str, Greeting],
    counts: dict[str, SiteCount],
    totals: Characteristics,
) -> tuple[dict[str, float], Floats | None]:
    """Each of these sites' rows, and their rows of each class unless that would give back a hidden count."""
    small = [name for name, each in counts.items() if each.rows is None]
    rest = (totals.rows - sum(each.rows or 0 for each in counts.values())) / (len(small) or 1)
    rows = {name: max(rest, 1) if name in small else counts[name].rows or 0 for name in sites}
    everyone, classes = round(sum(rows.values())), totals.columns[-1].counts[1:]
    if everyone == totals.rows and None not in classes and len(classes) > 1:
        return rows, np.array(classes, float)
    ranges = [
        event_range(greetings[name], own) if (own := counts[name]).events is None else (own.events,) * 2
        for name in sites
    ]
    least, most = np.reshape(ranges, (-1, 2)).sum(axis=0)
    if all(each.events is None for each in counts.values()) or most - least > 2 * MOST_ERROR:
        return rows, None
    return rows, np.array([everyone - (least + most) // 2, (least + most) // 2], float)


def event_range(greeting: Greeting, count: SiteCount) -> tuple[int, int]:
    """What a hidden number of events can be."""
    if count.rows is not None and (greeting.rare_class == 0 or not count.rows):
        return max(count.rows - greeting.floor + 1, 0), count.rows
    return 0, greeting.floor - 1
