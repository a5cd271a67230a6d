"""What a site does for the trees of the default model."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field

from wardround.common.models.boosting.ensemble import additive_scores
from wardround.common.models.boosting.forest import Forest
from wardround.common.models.boosting.grower import Grower, can_split
from wardround.common.models.boosting.shapes import MAX_LEAVES, Shapes
from wardround.common.models.calibration import CalibrationSums
from wardround.common.models.trees.probes import Probes
from wardround.common.protocol.moves import Blur, RelayStep, Release, SumStep, SumTable
from wardround.common.protocol.records import Codes, Flags, Floats, Record, Shared
from wardround.common.protocol.rows import Rows, View
from wardround.common.statistics.layout import Layout

# The trees start from half of the additive score, which leaves them signal to find interactions in.
ADDITIVE_SHARE = 0.5
GROWING_RIDGE = 5  # In rows, on the leaves while a site chooses its splits.


class Additive(Record):
    table: Floats  # (variables, codes, outputs)


class PartialModel(Record):
    """The model so far: an additive start and batches of trees."""

    additive: Shared[Additive]
    batches: list[Shared[Forest]]

    @cached_property
    def _chain(self) -> list[str]:
        return [part.encoded.digest for part in (self.additive, *self.batches)]

    def parts(self, rows: Rows) -> tuple[Floats, Floats]:
        """The additive score and the trees' score. A site that has seen earlier batches adds only the new."""
        chain = self._chain
        known, additive, trees = rows.memo.get("scores", ([], None, None))
        if known[:1] != chain[:1]:
            rows.memo.pop("design", None)  # The additive start is over, and its matrix is large.
            additive = additive_scores(self.additive.table, rows.codes)
        if not known or known != chain[: len(known)]:
            known, trees = chain[:1], np.zeros_like(additive)
        for batch in self.batches[len(known) - 1 :]:
            rows.memo["latest"] = batch.add_up(_leaves(batch.shapes, rows))
            trees = trees + rows.memo["latest"]
        rows.memo["scores"] = chain, additive, trees
        return additive, trees

    def parts_of(self, codes: Codes) -> Floats:
        """The same for any rows, as (2, rows, outputs)."""
        additive = additive_scores(self.additive.table, codes)
        return np.stack([additive, self._forest.add_up(self._forest.shapes.leaves(codes))])

    @cached_property
    def _forest(self) -> Forest:
        return Forest.join(self.batches, self.additive.table.shape[2])

    def scores(self, rows: Rows) -> Floats:
        additive, trees = self.parts(rows)
        return rows.layout.outcome.start + ADDITIVE_SHARE * additive + trees


def _leaves(shapes: Shapes, rows: Rows) -> Codes:
    """Shapes come twice, to be summed and then with values, so the last ones' leaves are kept."""
    return rows.last("leaves", shapes.encoded.digest, lambda: shapes.leaves(rows.codes))


class GrowShapes(RelayStep):
    """The splits of a few trees, without values; each leaf holds at least the floor."""

    reply: ClassVar = Shapes
    draft: PartialModel
    count: int = Field(ge=1, le=20)
    leaves: int = Field(ge=2, le=MAX_LEAVES)
    output: int
    variables: list[int] | None = None
    seed: int

    def answer(self, rows: Rows, blur: Blur) -> Release:
        patients, weight = rows.teachers, rows.weight[rows.train]
        if not can_split(rows, patients, self.variables):
            return Release(Shapes.of([]), patients.count)
        scores = self.draft.scores(rows)[rows.train]
        both = rows.layout.outcome.outcome_type.derivatives(scores, rows.y[rows.train])
        gradient, curvature = (array[:, self.output] * weight for array in both)
        # Splitting on plain residuals keeps a few badly predicted patients from taking over a tree.
        even = weight * curvature.sum() / max(weight.sum(), 1)
        grower = Grower(
            rows,
            patients,
            self.variables,
            num_leaves=self.leaves,
            min_data_in_leaf=rows.floor,
            lambda_l2=GROWING_RIDGE * float(even.max()),
            min_sum_hessian_in_leaf=float(even.max()),  # At 0, LightGBM splits off no rows, and fails.
            learning_rate=0.5,
            extra_trees=True,  # A random threshold for each variable carries over to other sites better.
            seed=self.seed,
        )
        shapes = grower.grow(self.count, lambda grown: (gradient + even * grown, even))
        return Release(shapes, shapes.fewest(shapes.leaves(rows.codes[:, rows.train]), patients))

    def check(self, reply: Shapes, view: View) -> None:
        reply.check(len(view.layout.scales), self.count)


class LeafSums(SumStep):
    """Gradient and curvature in each leaf of new trees and trial splits, and the change in the held-out loss."""

    draft: PartialModel
    candidates: Shared[Shapes]
    probes: Probes | None = None
    most_change: float  # Of a held-out row's score, as far as its loss goes. At first, of the loss itself.

    def cells(self, view: View) -> list[SumTable]:
        layout, outputs = view.layout, view.layout.outcome.outputs
        shape = len(self.candidates), self.candidates.width, 2 * outputs
        turn = f"{view.held and view.held.index} {len(self.draft.batches)}"
        bounds = view.copies * leaf_bounds(layout)
        cells = [SumTable(shape, bounds), SumTable((1, 1, 1), self.most_change * layout.most_residual, turn)]
        if self.probes:
            cells.append(SumTable((1, self.probes.variable.size, 2 * outputs), bounds))
        return cells

    def answer(self, rows: Rows) -> list[Floats]:
        layout = rows.layout
        scores = self.draft.scores(rows)
        train = rows.train
        held = rows.held
        outcome_type = layout.outcome.outcome_type
        bounds = rows.last("bounds", None, lambda: leaf_bounds(layout))
        statistics = (
            np.hstack(outcome_type.derivatives(scores[train], rows.y[train])) * rows.weight[train, None]
        )
        statistics = rows.teachers.limit(statistics, bounds)
        # One patient adds far less to a change in the loss than to the loss, so it needs far less noise.
        if self.draft.batches:
            latest = rows.memo["latest"][held]
            moves = np.stack([0 * latest, latest.clip(-self.most_change, self.most_change)])
            before, after = outcome_type.loss(scores[held] - latest + moves, rows.y[held])
            losses = after - before
        else:
            losses = outcome_type.loss(scores[held], rows.y[held])
        judged = rows.judges.limit(losses[:, None], self.most_change * layout.most_residual).sum()
        by_leaf = self.candidates.sum_by_leaf(_leaves(self.candidates, rows)[:, train], statistics)
        sums = [by_leaf, np.full((1, 1, 1), judged)]
        if self.probes:
            sums.append(self.probes.sums(rows.codes[:, train], statistics)[None])
        return sums


def leaf_bounds(layout: Layout) -> Floats:
    """What one patient may add to a leaf's gradient, and to its curvature, for each output."""
    return np.repeat([layout.most_gradient, layout.most_curvature], layout.outcome.outputs)


class HeldOutCalibration(CalibrationSums):
    """The derivatives of the loss on held-out training rows, to weigh and recalibrate the model's parts."""

    drafts: list[Shared[PartialModel]]  # Each held out the part of its place.

    def parts(self, rows: Rows) -> tuple[Floats, Flags]:
        judged = rows.parts < len(self.drafts)
        unseen = members_parts(self.drafts, rows)[rows.parts * judged, :, np.arange(rows.size)]
        return unseen.swapaxes(0, 1), judged


def members_parts(drafts: list[PartialModel], rows: Rows) -> Floats:
    """(members, 2, rows, outputs)"""
    key = [draft.encoded.digest for draft in drafts]
    return rows.last("members", key, lambda: np.array([draft.parts_of(rows.codes) for draft in drafts]))
