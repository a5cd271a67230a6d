"""Leakage: inputs that almost fully predict the outcome, usually because they were recorded after it."""

import re
from typing import Literal

import numpy as np
import pandas as pd

from wardround.client.quality.statistics import auc, spearman
from wardround.common.protocol.records import Flags, Floats, Ints
from wardround.common.study.study import Study

Verdict = Literal["leak", "strong", ""]

_ROWS = 20_000
_MIN_ROWS = 30
_MIN_CLASS = 5
_FEW_VALUES = 12
# From these figures on, an input is (a leak, strong).
_BY_VARIANCE = (0.98, 0.8)  # the share of a numeric outcome's variance that it explains
_BY_AUC = (0.99, 0.9)
_LEAK_BY_LEVELS = 0.95  # An AUC. Levels need less, since ties hold theirs down.
# A value is pure with this (share of events, number of rows). No real sign is right a hundred times in a row.
_NEARLY_PURE = (0.95, 20)
_PURE = (0.995, 100)
_MANY_EVENTS = 0.25  # If pure values cover this share of all events, the input is suspect.
_MOST_EVENTS = 0.75  # If nearly pure values cover this share, it is a leak whatever its name.
_AFTERWARDS = re.compile(
    r"(?i)dea(d|th)|died|deceased|expired|autops|discharg|disposition|outcome|follow.?up"
)


def leak_verdict(values: Floats, outcome: Floats, name: str, study: Study) -> Verdict:
    """Judge the `values` of the study's input `name`. Being missing counts as a value."""
    variable = study.variables[name]
    known = np.flatnonzero(~np.isnan(outcome))
    known = known[:: len(known) // _ROWS + 1]
    values, outcome = values[known], outcome[known]
    if len(known) < _MIN_ROWS:
        return ""
    if not study.outcome.labels:
        if variable.labels:
            return _verdict(_explained_by_groups(_groups(values), outcome), *_BY_VARIANCE)
        return _verdict(_explained_by_ranks(values, outcome), *_BY_VARIANCE)
    events = [outcome == code for code in np.unique(outcome)]
    events = [event for event in events if _MIN_CLASS <= event.sum() <= len(event) - _MIN_CLASS]
    if not events:
        return ""
    if len(events) == 2:
        events = [min(events, key=np.count_nonzero)]
    # The first rows already show that most measurements have many values.
    discrete = bool(variable.labels) or all(len(pd.unique(values[:n])) <= _FEW_VALUES for n in (100, None))
    present = ~np.isnan(values)
    # The name, label and levels tell a discharge status from a grave sign that is known beforehand.
    is_late = bool(_AFTERWARDS.search(" ".join([name, variable.description, *variable.levels])))
    groups = _groups(values) if discrete else present.astype(np.intp)
    verdicts = {_by_groups(groups, event, is_late) for event in events}
    if "leak" in verdicts:
        return "leak"
    if discrete or len(events) > 1:  # A sound measurement may set one class of several apart, but not each.
        groups = groups if discrete else _bins(values)
        area = min(_group_auc(groups, event) for event in events)
    else:
        area = _rank_auc(values[present], events[0][present])
    return _verdict(area, *_BY_AUC) or max(verdicts)


def _groups(values: Floats) -> Ints:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _verdict(figure: float, leak: float, strong: float) -> Verdict:
    return "leak" if figure >= leak else "strong" if figure >= strong else ""


def _by_groups(groups: Ints, event: Flags, is_late: bool) -> Verdict:
    """Whether some values are almost only found with the event, or mark every event and few other rows."""
    total = np.count_nonzero(event)
    if total >= 2 * _MIN_CLASS and _group_auc(groups, event) >= _LEAK_BY_LEVELS:
        return "leak"
    if not 50 <= total <= len(event) / 3:  # The tests below need many events that are still the minority.
        return ""
    rows, events = np.bincount(groups), np.bincount(groups, event)
    nearly_pure, pure = (
        events[(events >= purity * rows) & (rows >= fewest)].sum() / total
        for purity, fewest in (_NEARLY_PURE, _PURE)
    )
    # Leave out the values with under 2% of the average risk. Do the rest hold 99% of the events, but at most
    # a fifth of the other rows?
    risky = events / np.maximum(rows, 1) > 0.02 * total / len(event)
    needed = events[risky].sum() >= 0.99 * total and rows[risky].sum() <= total + 0.2 * (len(event) - total)
    if needed or pure >= _MANY_EVENTS:
        return "leak"
    return _verdict(nearly_pure, _MANY_EVENTS if is_late else _MOST_EVENTS, _MANY_EVENTS)


def _group_auc(groups: Ints, event: Flags) -> float:
    """The AUC of each group's event rate. Groups too small to have a rate are pooled."""
    groups = np.where(np.bincount(groups)[groups] < _MIN_CLASS, 0, groups + 1)
    rows, events = np.bincount(groups), np.bincount(groups, event)
    order = np.argsort(events / np.maximum(rows, 1))
    events, others = events[order], (rows - events)[order]
    return float(events @ (others.cumsum() - others / 2) / (events.sum() * others.sum()))


def _rank_auc(values: Floats, event: Flags) -> float:
    if len(event) < _MIN_ROWS or not _MIN_CLASS <= event.sum() <= len(event) - _MIN_CLASS:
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
    pair = np.column_stack([values, outcome])[~np.isnan(values)]
    return float(np.nan_to_num(spearman(pair)[0, 1]) ** 2) if len(pair) >= _MIN_ROWS else 0.0
