"""A little SVG: elements, colours and axes.

The report draws its own SVG, since importing matplotlib would take much of a small run's time.
Lengths in this folder are in pixels.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self
from unicodedata import east_asian_width

from markupsafe import Markup, escape

INK, MUTED, GUIDE, GRID = "#18222e", "#586574", "#8793a1", "#e6eaef"
# Okabe and Ito's colours, which stay apart under colour blindness. Dashes tell lines apart in grey print.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
DASHES = ("none", "7 3", "2 2.5", "8 3 2 3")
BLUE, ORANGE = COLOURS[:2]
FONT, FONT_SIZE = "Inter, 'Helvetica Neue', Arial, sans-serif", 12
# Letters of unusual width, in ems. Most are widest in DejaVu Sans, which a Linux without Arial falls back on.
_EMS = {
    0.34: " .,:;'|ijlI",
    0.42: "()[]!/frt",
    0.7: "бдийнпцαΔ",
    0.9: "wM+=<>~#^&−±×≤≥мфъыюωМФ",
    1.1: "mW@%…—æœÆŒжшщЖШЩЪЫЮ",
}

_CAPITAL_EMS, _OTHER_EMS = 0.79, 0.65
_ESCAPE_EMS = 3.3  # Of the six characters that spell out an unprintable one.
_NARROWEST = 3  # No letter takes fewer pixels.
_ROUNDING = 1e-9  # A smaller relative difference is an error of floating point.

# What XML cannot hold, and what would turn the text around it backwards.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """They are spelled out as in TOML, so that the study file in the report stays true."""
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def element(tag: str, *content: str, **attributes: str | float) -> Markup:
    """Content and values are escaped, unless they are elements themselves."""
    pairs = "".join(
        f' {name.replace("_", "-")}="{escape(value) if isinstance(value, str) else round(value, 1)}"'
        for name, value in attributes.items()
    )
    return Markup(f"<{tag}{pairs}>{''.join(map(escape, content))}</{tag}>")


def label(
    text: str, x: float | str, y: float, anchor: str = "start", room: float = 0, **style: str
) -> Markup:
    """Text that is centred on `y`. What exceeds `room` is cut, and shown in full on hovering."""
    shown = shorten(text, room) if room else text
    hint = element("title", text) if shown != text else ""
    return element("text", shown, hint, x=x, y=y + 4, text_anchor=anchor, **{"fill": MUTED} | style)


@cache
def _letter_width(letter: str) -> float:
    if _UNPRINTABLE.match(letter):
        return FONT_SIZE * _ESCAPE_EMS
    if east_asian_width(letter) in "WF":
        return FONT_SIZE
    usual = _CAPITAL_EMS if letter.isupper() else _OTHER_EMS
    return FONT_SIZE * next((em for em, letters in _EMS.items() if letter in letters), usual)


def text_width(text: str) -> float:
    """An estimate on the wide side, since the reader's font is not known."""
    return sum(map(_letter_width, text))


def shorten(text: str, room: float) -> str:
    """From the middle, since long names tend to differ at their ends."""
    if text_width(text) <= room:
        return text
    for kept in range(min(len(text), int(room / _NARROWEST)) // 2, 0, -1):
        if text_width(short := f"{text[:kept]}…{text[-kept:]}") <= room:
            return short
    return "…"


class Drawing(NamedTuple):
    width: float
    height: float
    shapes: Sequence[Markup]

    def svg(self, title: str, **attributes: str) -> Markup:
        width, height = math.ceil(self.width), math.ceil(self.height)
        size = {"viewBox": f"0 0 {width} {height}", "width": width, "height": height}
        text = {"font_family": FONT, "font_size": FONT_SIZE, "role": "img", "aria_label": title}
        return element("svg", *self.shapes, **size, **text, **attributes)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    log: bool = False
    reference: float | None = None  # Where a guide line is drawn.

    @classmethod
    def around(
        cls, title: str, values: Iterable[float | None], steps: int = 5, reference: float | None = None
    ) -> Self:
        """From round number to round number, in at most `steps` steps."""
        known = [value for value in values if value is not None] or [0, 1]
        low, high = min(known), max(known)
        if high - low <= _ROUNDING * max(abs(high), 1e-3):
            low, high = low - (abs(low) / 10 or 0.1), high + (abs(high) / 10 or 0.1)
        power = 10 ** math.floor(math.log10((high - low) / steps))
        for step in (power * factor for factor in (1, 2, 2.5, 5, 10, 20, 50)):
            first, last = math.floor(low / step + _ROUNDING), math.ceil(high / step - _ROUNDING)
            if last - first <= steps:
                break
        ticks = [(i * step, _tick(i * step, step)) for i in range(first, last + 1)]
        return cls(title, first * step, last * step, ticks, reference=reference)

    @classmethod
    def snug(cls, title: str, values: Sequence[float], steps: int = 5) -> Self:
        """Hardly wider than its values, for a plot with no room to spare."""
        wide = cls.around(title, values, steps)
        margin = (wide.high - wide.low) / 25  # Room for the dots at both ends.
        low, high = min(values) - margin, max(values) + margin
        ticks = [(value, text) for value, text in wide.ticks if low <= value <= high]
        return cls(title, low, high, ticks) if len(ticks) > 1 else wide

    @classmethod
    def rates(cls, title: str, smallest: float) -> Self:
        """A log scale up to 1. It starts at 0.01, unless that would cut off much of the curve."""
        ticks = (0.01, 0.03, 0.1, 0.3, 1) if smallest > 0.002 else (0.001, 0.01, 0.1, 1)
        return cls(title, ticks[0], 1, [(tick, f"{tick:g}") for tick in ticks], log=True)

    @classmethod
    def ratios(cls, title: str, values: Sequence[float], widest: float) -> Self:
        """A log scale around 1, which reaches no further than `widest` either way."""
        low, high = max(min([0.9, *values]), 1 / widest), min(max([1.1, *values]), widest)
        for steps in ((1, 1.25, 1.5, 2, 3, 4, 5, 6.7, 8), (1, 2, 5), (1, 3), (1,)):
            ticks = [step * 10.0**power for power in range(-2, 3) for step in steps]
            first, last = max(t for t in ticks if t <= low), min(t for t in ticks if t >= high)
            if len(ticks := [tick for tick in ticks if first <= tick <= last]) <= 7:
                break
        return cls(title, first, last, [(tick, f"{tick:g}") for tick in ticks], log=True, reference=1)

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        if self.log:
            return math.log(max(value, 1e-300) / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def _tick(value: float, step: float) -> str:
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if step >= 10 * unit and value:
            return _tick(value / unit, step / unit) + suffix
    return f"{value:,.10g}".replace("-", "−")
