"""LightGBM grows tree shapes on our gradients and our grid.

Only the splits are taken from it. Its model text holds minima, maxima and counts, and stays here.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wardround.common.models.boosting.forest import Shapes, Split
from wardround.common.records import Floats
from wardround.common.rows import Rows

_DATA_OPTIONS = {"min_data_in_bin": 1, "feature_pre_filter": False, "num_threads": 1, "verbose": -1}
_LINE = re.compile(r"^(split_feature|threshold|decision_type|left_child|right_child)=(.*)$", re.MULTILINE)
_MISSING_GOES_LEFT, _HAS_MISSING = 2, 8  # Bits of LightGBM's `decision_type`.


@dataclass
class _Node:
    variable: int
    low: int
    high: int
    children: tuple["_Node | int", "_Node | int"]  # Inside the range, and outside. A leaf is its patients.
    patients: int


class Grower:
    def __init__(self, rows: Rows, counted: Floats, **options: Any) -> None:
        """`counted` marks the teaching rows that count toward a leaf's floor."""
        import lightgbm

        if "dataset" not in rows.memo:
            columns, table = _numeric_table(rows)
            rows.memo["dataset"] = columns, lightgbm.Dataset(table, params=_DATA_OPTIONS).construct()
        self._columns, dataset = rows.memo["dataset"]
        self._rows, self._counted = rows, counted
        fixed = {"objective": "none", "metric": "none", "force_col_wise": True, "deterministic": True}
        self._booster = lightgbm.Booster(_DATA_OPTIONS | fixed | options, dataset)

    def grow(self, count: int, derivatives: Callable[[Floats], tuple[Floats, Floats]]) -> Shapes:
        """Up to `count` trees. `derivatives` is given the sum of the trees grown so far."""
        first = self._booster.current_iteration()
        for _ in range(count):
            self._booster.update(fobj=lambda grown, _: derivatives(grown))
        if self._booster.current_iteration() == first:
            return Shapes.of([])
        text = self._booster.model_to_string(start_iteration=first).partition("end of trees")[0]
        lines = [value.split() for _, value in _LINE.findall(text)]
        trees = [self._read_tree(*lines[i : i + 5]) for i in range(0, len(lines), 5) if lines[i]]
        return Shapes.of([splits for splits in map(self._above_floor, trees) if splits])

    def _read_tree(self, *lines: list[str]) -> _Node | int:
        codes = self._rows.codes[:, self._rows.train][:, self._counted > 0]
        features, thresholds, kinds, lefts, rights = lines

        def read(node: int, rows: Any) -> _Node | int:
            if node < 0:
                return len(rows)
            variable, level = self._columns[int(features[node])]
            inside, outside, kind = int(lefts[node]), int(rights[node]), int(kinds[node])
            here = codes[variable].take(rows)
            if level is not None:
                low, high, inside, outside = level, level, outside, inside
                stays = here == level
            else:
                high = int(min(float(thresholds[node]), 254) + 1)
                stays = here <= high
                if kind & _HAS_MISSING:
                    low = 0 if kind & _MISSING_GOES_LEFT else 1
                    stays &= here >= low
                else:  # This site has no missing value to go by. Others' follow the majority.
                    low = 0 if 2 * np.count_nonzero(stays) >= len(rows) else 1
            children = read(inside, rows[stays]), read(outside, rows[~stays])
            return _Node(variable, low, high, children, len(rows))

        return read(0, np.arange(codes.shape[1]))

    def _above_floor(self, root: _Node | int) -> list[Split]:
        """List the splits, leaving out each one that cuts off too few patients.

        LightGBM's own `min_data_in_leaf` will not do: it estimates counts from Hessians, and counts rows.
        """
        splits: list[Split] = []
        pending = [(root, 0)]
        while pending:
            node, leaf = pending.pop()
            if isinstance(node, int):
                continue
            small, large = sorted(node.children, key=_patients)
            if _patients(small) < self._rows.floor:
                pending.append((large, leaf))
            else:
                splits.append((leaf, node.variable, node.low, node.high))
                pending += [(node.children[0], leaf), (node.children[1], len(splits))]
        return splits


def _patients(node: _Node | int) -> int:
    return node if isinstance(node, int) else node.patients


def can_split(rows: Rows, counted: Floats) -> bool:
    codes = rows.codes[:, rows.train]
    return bool(
        counted.sum() >= 2 * rows.floor and rows.weight[rows.train].any() and (codes != codes[:, :1]).any()
    )


def _numeric_table(rows: Rows) -> tuple[list[tuple[int, int | None]], Any]:
    """A column for each number or binary variable, and one for each level of any other category."""
    columns: list[tuple[int, int | None]] = []
    table = []
    as_number = np.append(np.nan, np.arange(255)).astype(np.float32)
    for variable, codes in enumerate(rows.codes[:, rows.train]):
        if rows.layout.grid.levels[variable] > 2:
            for level in np.flatnonzero(np.bincount(codes)).tolist():
                columns.append((variable, level))
                table.append(codes == level)
        else:
            columns.append((variable, None))
            table.append(as_number[codes])
    return columns, np.array(table, dtype=np.float32).T
