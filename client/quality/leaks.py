"""Inputs that all but give away the outcome, which usually means that they were recorded after it."""

import re
from typing import Literal

import numpy as np
import pandas as pd

from wardround.client.quality.statistics import auc
from wardround.common.protocol.records import Flags, Floats, Ints

Verdict = Literal["leak", "strong", ""]

_ROWS = 20_000
_MIN_ROWS = 30
_MIN_CLASS = 5
_FEW_VALUES = 12
# The share of the events that values of nearly all events must hold to be suspect, and to be a leak by that alone.
_MANY_EVENTS, _MOST_EVENTS = 0.25, 0.75
# A value's share of events, and its fewest rows. No real sign is right a hundred times without fail.
_NEARLY_ALL, _WITHOUT_FAIL = (0.95, 20), (0.995, 100)
_AFTERWARDS = re.compile(
    r"(?i)dea(d|th)|died|deceased|expired|autops|discharg|disposition|outcome|follow.?up"
)


def leak_verdict(values: Floats, outcome: Floats, *, levels: bool, classes: bool, about: str = "") -> Verdict:
    """Judge one input, whose being missing counts as a value.

    `levels` and `classes` say whether the input and the outcome hold codes. `about` is the input's name, label
    and levels, which tell a discharge status from a grave sign that is known beforehand.
    """
    known = np.flatnonzero(~np.isnan(outcome))
    known = known[:: len(known) // _ROWS + 1]
    values, outcome = values[known], outcome[known]
    if len(known) < _MIN_ROWS:
        return ""
    groups, distinct = pd.factorize(values, use_na_sentinel=False)
    discrete = levels or len(distinct) <= _FEW_VALUES
    if not classes:
        explained = _explained_by_groups(groups, outcome) if levels else _explained_by_ranks(values, outcome)
        return "leak" if explained >= 0.98 else "strong" if explained >= 0.8 else ""
    events = [outcome == code for code in np.unique(outcome)]
    events = [event for event in events if _MIN_CLASS <= event.sum() <= len(event) - _MIN_CLASS]
    if not events:
        return ""
    present = ~np.isnan(values)
    if len(events) == 2:
        events = [min(events, key=np.count_nonzero)]
    kinds = groups if discrete else present.astype(np.intp)
    proven = max(_proven_share(kinds, event, *_NEARLY_ALL) for event in events)
    defined = max(_proven_share(kinds, event, *_WITHOUT_FAIL) for event in events)
    too_many = _MANY_EVENTS if _AFTERWARDS.search(about) else _MOST_EVENTS
    if (
        any(_groups_give_away(kinds, event) for event in events)
        or proven >= too_many
        or defined >= _MANY_EVENTS
    ):
        return "leak"
    if discrete or len(events) > 1:  # A fair measurement may set one class of several apart, but not each.
        groups = groups if discrete else _bins(values)
        area = min(_group_auc(groups, event) for event in events)
    else:
        area = _rank_auc(values[present], events[0][present])
    return "leak" if area >= 0.99 else "strong" if area >= 0.9 or proven >= _MANY_EVENTS else ""


def _proven_share(groups: Ints, event: Flags, purity: float, fewest: int) -> float:
    """The share of the events that have a value of the `fewest` rows or more, of which `purity` are events."""
    rows, events = np.bincount(groups), np.bincount(groups, event)
    if not _are_many_but_rare(event):
        return 0.0
    return float(events[(events >= purity * rows) & (rows >= fewest)].sum() / events.sum())


def _are_many_but_rare(event: Flags) -> bool:
    return bool(50 <= event.sum() <= len(event) / 3)


def _groups_give_away(groups: Ints, event: Flags) -> bool:
    """Whether some values nearly are the event, or mark every event and few others."""
    rows, events = np.bincount(groups), np.bincount(groups, event)
    total, share = events.sum(), events / np.maximum(rows, 1)
    if total >= 10 and _group_auc(groups, event) >= 0.95:
        return True
    if not _are_many_but_rare(event):
        return False
    risky = share > 0.02 * total / len(event)
    needed = events[risky].sum() >= 0.99 * total and rows[risky].sum() <= total + 0.2 * (len(event) - total)
    return bool(needed)


def _group_auc(groups: Ints, event: Flags) -> float:
    """The AUC of each group's event rate. Groups too small to have a rate are pooled."""
    groups = np.where(np.bincount(groups)[groups] < _MIN_CLASS, 0, groups + 1)
    rows, events = np.bincount(groups), np.bincount(groups, event)
    order = np.argsort(events / np.maximum(rows, 1))
    events, others = events[order], (rows - events)[order]
    return float(events @ (others.cumsum() - others / 2) / (events.sum() * others.sum()))


def _rank_auc(values: Floats, event: Flags) -> float:
    cases, controls = int(event.sum()), int((~event).sum())
    if min(cases, controls) < _MIN_CLASS or len(event) < _MIN_ROWS:
        return 0.5
    area = auc(event, values)
    return max(area, 1 - area)


def _bins(values: Floats) -> Ints:
    edges = np.nanquantile(values, np.linspace(0, 1, min(50, len(values) // 10)))
    return np.searchsorted(edges, values)


def _explained_by_groups(groups: Ints, outcome: Floats) -> float:
    outcome = outcome / (np.abs(outcome).max() or 1)
    means = np.bincount(groups, outcome) / np.bincount(groups)
    spare = len(outcome) - len(means)
    if spare < _MIN_ROWS / 2 or not outcome.var():
        return 0.0
    return float(1 - ((outcome - means[groups]) ** 2).sum() / spare / outcome.var(ddof=1))


def _explained_by_ranks(values: Floats, outcome: Floats) -> float:
    pair = pd.DataFrame({"input": values, "outcome": outcome}).dropna()
    correlation = pair.rank().corr().to_numpy()[0, 1] if len(pair) >= _MIN_ROWS else 0.0
    return float(np.nan_to_num(correlation) ** 2)
