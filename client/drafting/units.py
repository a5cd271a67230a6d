"""Naming the tables whose values seem to be in another unit than the others'."""

from collections.abc import Mapping
from itertools import product
from pathlib import PurePath

import numpy as np

from wardround.client.harmonize.values.reading import Reading
from wardround.client.quality.snippets import toml_key
from wardround.client.reading.units import SAME, conversion
from wardround.client.reading.units.measures import measure
from wardround.common.io.formatting import brief
from wardround.common.protocol.records import Floats
from wardround.common.study.variables import Target, Variable

_FEWEST = 10  # values, from which a table's scale is known
_SAMPLE = 2000
_LEAST_RATIO = 1.5
_MATCH = 1.3  # How near a conversion must bring a table's median to the others'.
_PLAIN_RATIO = 1.9  # From here on, values that hardly overlap are named even if no unit explains them.


def unit_remarks(
    name: str, column: Variable | Target, readings: Mapping[str, Reading], floor: int
) -> list[str]:
    """What to say of a number's unit. `readings` has each table's values by its source, in the draft's unit."""
    quantiles = {}
    for source, reading in readings.items():
        values = reading.values[:: len(reading.values) // _SAMPLE + 1]
        if len(values := np.sort(values[values > 0])) >= max(_FEWEST, 2 * floor):
            quantiles[source] = values[(len(values) * np.array([0.1, 0.25, 0.5, 0.75, 0.9])).astype(int)]
    stating = [source for source, reading in readings.items() if reading.unit]
    remarks, odd = [], []
    if len(quantiles) > 1:
        usual = _usual(quantiles, stating)
        for source, own in quantiles.items():
            if seems := _other_scale(own, usual, f"{name} {column.description}"):
                odd.append(source)
                remarks.append(
                    f"In {_short(source)} it seems to be in another unit: {seems}. If so, give the variable its "
                    f"`unit` here, and write that table's `unit` or `factor` under [columns.{toml_key(name)}] "
                    "in its TOML."
                )
    silent = [source for source in readings if source not in (*stating, *odd)]
    if column.unit and stating and silent:
        remarks.append(
            f"No unit is stated in {brief(map(_short, silent), 3)}. Ask whether it is the same as in "
            f"{_short(stating[0])}. If it is not, write it as `unit` in that site's TOML."
        )
    return remarks


def _usual(quantiles: Mapping[str, Floats], stating: list[str]) -> Floats:
    """The quantiles of the table in the middle, among those that state their unit if any do."""
    trusted = [quantiles[source] for source in stating if source in quantiles] or list(quantiles.values())
    return sorted(trusted, key=lambda own: own[2])[(len(trusted) - 1) // 2]


def _other_scale(own: Floats, usual: Floats, about: str) -> str:
    low, high = sorted([own, usual], key=lambda quantiles: quantiles[2])
    ratio = high[2] / low[2]
    if ratio < _LEAST_RATIO or high[1] <= low[3]:
        return ""
    known = measure(about)
    for have, want in product(known.units, repeat=2) if known else ():
        if (change := conversion(have, want, about)) and change != SAME:
            converted = change.apply(own[2])
            if usual[2] / _MATCH < converted < usual[2] * _MATCH:
                return f"its values fit {have}, but the other tables fit {want}"
    # Sites do differ threefold in a measurement that differs as much among their own patients.
    if ratio < max(_PLAIN_RATIO, low[4] / low[0]) or high[0] <= low[4]:
        return ""
    rounded = float(f"{ratio:.2g}")
    return f"its values are about {rounded:g} times {'higher' if own is high else 'lower'} than in the other tables"


def _short(source: str) -> str:
    return PurePath(source).name
