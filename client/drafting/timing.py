"""Inputs that measure how long a patient was followed or stayed, which nobody knows beforehand."""

import re
from typing import Literal

import numpy as np
import pandas as pd

from wardround.client.quality.names import spaced
from wardround.client.quality.statistics import auc
from wardround.common.protocol.records import Floats

_TIME = r"(time|(day|week|month|year)s?|yrs?|mo|duration|length|period)"
_ENDPOINT = r"(event|death|died|relapse|recurrence|progression|censor\w*|last \w+( \w+)?|outcome|failure)"
_FOLLOW_UP = re.compile(
    rf"\b(follow ?up|fup?|surv|survival|[op]f?s|[dre]fs|dss|observation|censor\w*|person) (in |status )?{_TIME}\b"
    rf"|\b{_TIME} (of |in )?(follow ?up|fup?|survival|survived|observation|at risk|alive)$"
    rf"|\b{_TIME} (to|until) {_ENDPOINT}\b|^(follow ?up|fu ?time|surv ?time|lenfol|tte|nachbeobachtung\w*)$"
)
_ANY_TIME = re.compile(rf"(\w )?{_TIME}( in)?( {_TIME})?|t|[sft]time")
_STAY = re.compile(
    r"length of (\w+ )?stay|^((icu|hosp|actual|total)\w*|s)? ?los( \w+)?$|\b(icu|hospital|stay) (days|duration)"
)
_SHORTER = 0.4  # An AUC under this says that the events' times were cut short.
_CLOSE = 0.75  # A rank correlation.
_FEWEST = 5


def looks_like_a_time(name: str) -> bool:
    return bool(_ANY_TIME.fullmatch(spaced(name)))


def follows_time(values: Floats, times: Floats) -> bool:
    """No measurement at the start goes so closely with how long patients were followed."""
    both = pd.DataFrame({"values": values, "times": times}).dropna()
    return len(both) >= 10 * _FEWEST and bool(both.corr("spearman").abs().to_numpy()[0, 1] > _CLOSE)


def timing(name: str, label: str, values: Floats, events: Floats | None) -> Literal["follow-up", "stay", ""]:
    """What a number's `name` and `label` say that it times. `events` is a binary outcome in the same rows."""
    texts = [spaced(name), spaced(label)]
    if any(map(_FOLLOW_UP.search, texts)):
        return "follow-up"
    if any(map(_STAY.search, texts)):
        return "stay"
    if events is None or not _ANY_TIME.fullmatch(texts[0]):
        return ""
    known = ~np.isnan(values) & ~np.isnan(events)
    happened = events[known] == 1
    if min(happened.sum(), (~happened).sum()) < _FEWEST:
        return ""
    return "follow-up" if auc(happened, values[known]) < _SHORTER else ""
