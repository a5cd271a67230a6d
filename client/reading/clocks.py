"""Dates and times of SPSS, Stata and SAS, which store them as numbers with a display format."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wardround.common.protocol.records import Floats

_DAY = 86_400
_FAR = 1e15  # seconds. A date beyond this is no date, and would overflow.


class Clock(NamedTuple):
    """A stored number is so many `seconds` after `origin`. Without an origin it is a length of time."""

    seconds: float
    origin: str = ""


_SAS = {
    r"(DATETIME|DATEAMPM|MDYAMPM|DTDATE|NLDATM|(E|B|IS)8601D[TNZ])[\d.]*": Clock(1, "1960-01-01"),
    r"(DATE|WEEKDAT[EX]|WORDDAT[EX]|NLDATE|JULIAN|MONYY|YYMON|(MMDDYY|DDMMYY|YYMMDD|YYMM|MMYY)[BCDNPS]?"
    r"|(E|B|IS)8601DA)[\d.]*": Clock(_DAY, "1960-01-01"),
    r"(TIME|HHMM|MMSS|TOD|TIMEAMPM|(E|B|IS)8601TM)[\d.]*": Clock(1),
}
_FORMATS = {
    "sav": {
        r"(DATETIME|YMDHMS|[AEJS]?DATE|QYR|MOYR|WKYR)[\d.]*": Clock(1, "1582-10-14"),
        r"[DM]?TIME[\d.]*": Clock(1),
    },
    "dta": {
        r"%-?t[cC]_?[Hh]+:MM(:SS)?": Clock(0.001),
        r"%-?t[cC].*": Clock(0.001, "1960-01-01"),
        r"%-?t?d.*": Clock(_DAY, "1960-01-01"),
    },
    "sas7bdat": _SAS,
    "xport": _SAS,
}


def find_clock(kind: str, display: str) -> Clock | None:
    """What a `display` format counts, in the `kind` of file that pyreadstat names so."""
    return next((clock for form, clock in _FORMATS[kind].items() if re.fullmatch(form, display)), None)


def as_times(values: Floats, clock: Clock) -> pa.Array:
    """Dates as ISO text, in any year, and lengths of time as hours, minutes and seconds."""
    known = np.abs(values) < _FAR / clock.seconds
    seconds, rows = np.unique(
        np.round(np.where(known, values, 0) * clock.seconds).astype(np.int64), return_inverse=True
    )
    if clock.origin:
        stamps = np.datetime_as_string(np.datetime64(clock.origin, "s") + seconds).tolist()
        texts = [stamp.removesuffix("T00:00:00").replace("T", " ") for stamp in stamps]
    else:
        texts = [
            f"{'-' * (s < 0)}{abs(s) // 3600:02}:{abs(s) // 60 % 60:02}:{abs(s) % 60:02}"
            for s in seconds.tolist()
        ]
    return pa.array(texts, pa.string()).take(pa.array(rows, mask=~known))
