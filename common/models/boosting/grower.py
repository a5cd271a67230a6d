"""LightGBM grows tree shapes on our gradients and our grid.

Only the splits are taken from it. Its model text holds minima, maxima and counts, and stays here.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wardround.common.models.boosting.shapes import Shapes, TreeSplit
from wardround.common.privacy.patients import Patients
from wardround.common.protocol.records import Floats, Ints
from wardround.common.protocol.rows import Rows
from wardround.common.startup import import_lightgbm

_OPTIONS = {
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "bin_construct_sample_cnt": 3000,  # Enough to meet every code of the grid.
    "max_cat_to_onehot": 256,  # One level against the rest.
    "objective": "none",
    "metric": "none",
    "force_col_wise": True,
    "deterministic": True,
    "num_threads": 1,
    "verbose": -1,
}
_LINE = re.compile(r"^(\w+)=(.*)$", re.MULTILINE)
_FIELDS = (
    *("split_feature", "threshold", "decision_type", "left_child", "right_child"),
    *("cat_boundaries", "cat_threshold"),
)
_IS_CATEGORY, _MISSING_GOES_LEFT, _HAS_MISSING = 1, 2, 8  # Bits of LightGBM's `decision_type`.


@dataclass
class _Node:
    variable: int
    low: int
    high: int
    children: tuple["_Node | int", "_Node | int"]  # Inside the range, and outside. A leaf is its patients.
    patients: int


class Grower:
    def __init__(
        self, rows: Rows, patients: Patients, variables: list[int] | None = None, **options: Any
    ) -> None:
        """`patients` are those of the teaching rows, who count toward a leaf's floor. `variables` limits the splits."""
        import_lightgbm()
        import lightgbm

        self._floor, self._variables = rows.floor, variables or list(range(len(rows.codes)))
        real = rows.train if patients.real.all() else np.flatnonzero(patients.real)
        self._codes, self._patients = rows.codes[:, real], patients[real]
        dataset = None if variables else rows.memo.get("dataset")
        if dataset is None:
            # A number's missing code becomes NaN. To a category, missing is one more level.
            is_category = np.array(rows.layout.grid.levels)[self._variables, None] > 2
            codes = rows.codes[self._variables, rows.train]
            table = np.where((codes > 0) | is_category, codes, np.float32("nan")) - ~is_category
            categories = np.flatnonzero(is_category).tolist()
            dataset = lightgbm.Dataset(table.T, categorical_feature=categories, params=_OPTIONS)
            rows.memo["dataset"] = None if variables else dataset
        self._booster = lightgbm.Booster(_OPTIONS | options, dataset)

    def grow(self, count: int, derivatives: Callable[[Floats], tuple[Floats, Floats]]) -> Shapes:
        """Up to `count` trees. `derivatives` is given the sum of the trees grown so far."""
        first = self._booster.current_iteration()
        for _ in range(count):
            self._booster.update(fobj=lambda grown, _: derivatives(grown))
        if self._booster.current_iteration() == first:
            return Shapes.of([])
        text = self._booster.model_to_string(start_iteration=first).partition("end of trees")[0]
        trees = [dict(_LINE.findall(tree)) for tree in text.split("Tree=")[1:]]
        everyone = np.arange(self._codes.shape[1])
        roots = [
            self._read({name: tree.get(name, "").split() for name in _FIELDS}, 0, everyone)
            for tree in trees
            if tree["split_feature"]
        ]
        return Shapes.of([splits for splits in map(self._above_floor, roots) if splits])

    def _read(self, tree: dict[str, list[str]], node: int, rows: Ints) -> _Node | int:
        """LightGBM numbers a tree's splits from 0, and its leaves from -1 down."""
        if node < 0:
            return self._count(rows)
        variable, kind = self._variables[int(tree["split_feature"][node])], int(tree["decision_type"][node])
        here, threshold = self._codes[variable].take(rows), tree["threshold"][node]
        if kind & _IS_CATEGORY:  # The level is the one bit that is set, in the last of its 32-bit words.
            first, end = map(int, tree["cat_boundaries"][int(threshold) :][:2])
            low = high = 32 * (end - first - 1) + int(tree["cat_threshold"][end - 1]).bit_length() - 1
            stays = here == low
        else:
            high = int(min(float(threshold), 254) + 1)
            stays = here <= high
            if kind & _HAS_MISSING:
                low = 0 if kind & _MISSING_GOES_LEFT else 1
                stays &= here >= low
            else:  # This site has no missing value to go by. Others' follow the majority.
                low = 0 if 2 * np.count_nonzero(stays) >= len(rows) else 1
        left = self._read(tree, int(tree["left_child"][node]), rows[stays])
        right = self._read(tree, int(tree["right_child"][node]), rows[~stays])
        return _Node(variable, low, high, (left, right), self._count(rows))

    def _count(self, rows: Ints) -> int:
        if not self._patients.repeat:
            return len(rows)
        return int(np.count_nonzero(np.bincount(self._patients.index.take(rows))))

    def _above_floor(self, root: _Node | int) -> list[TreeSplit]:
        """List the splits, leaving out each one that cuts off too few patients.

        LightGBM's own `min_data_in_leaf` will not do: it estimates counts from Hessians, and counts rows.
        """
        splits: list[TreeSplit] = []
        pending = [(root, 0)]
        while pending:
            node, leaf = pending.pop()
            if isinstance(node, int):
                continue
            small, large = sorted(node.children, key=_patients)
            if _patients(small) < self._floor:
                pending.append((large, leaf))
            else:
                splits.append((leaf, node.variable, node.low, node.high))
                pending += [(node.children[0], leaf), (node.children[1], len(splits))]
        return splits


def _patients(node: _Node | int) -> int:
    return node if isinstance(node, int) else node.patients


def can_split(rows: Rows, patients: Patients, variables: list[int] | None = None) -> bool:
    codes = rows.codes[variables or slice(None), rows.train]
    return bool(
        patients.count >= 2 * rows.floor and rows.weight[rows.train].any() and (codes != codes[:, :1]).any()
    )
