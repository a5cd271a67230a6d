"""The curves that the additive start is made of: levels, missing flags and a few bends for each number."""

import numpy as np

from wardround.common.protocol.records import Floats, Ints, Record
from wardround.common.statistics.layout import Layout, Scale

BENDS = (0.25, 0.5, 0.75)  # Quantiles at which a number's effect may change its slope.
INTERCEPT_SCALE = 20  # Large, so that the ridge leaves the intercept alone.
# A value counts up to 3 spreads. A bend is a quarter of a spread, so the ridge holds it harder.
FARTHEST, BEND_SCALE = 3, 4


def _columns(scale: Scale, levels: int) -> Floats:
    """One variable's basis as (codes, columns), centred on the training population."""
    codes = len(scale.shares)
    columns = np.eye(codes)
    if not levels and codes > 3:
        shares = scale.shares[1:] / scale.shares[1:].sum()

        def standard(curve: Floats) -> Floats:
            curve = curve - curve @ shares
            return np.asarray(curve / max(np.sqrt(curve**2 @ shares), 1e-9))

        rank = np.cumsum(shares) - shares / 2
        # Half value and half rank: a straight line for a symmetric variable, log-like for a skewed one.
        trend = standard(np.clip(standard(scale.centres[1:]), -FARTHEST, FARTHEST) + standard(rank)) / 2
        curves = np.column_stack([trend, *(standard(np.abs(rank - bend)) / BEND_SCALE for bend in BENDS)])
        columns = np.column_stack([columns[:, 0], np.pad(curves, ((1, 0), (0, 0)))])
    elif codes == 3:  # Two levels share one contrast, so that it is penalized like any other level.
        columns = np.array([[1, 0], [0, -0.5], [0, 0.5]])
    # A code that too few patients have counts as the average patient, since noise would be all that it learned.
    return np.asarray((columns - scale.shares @ columns) * (scale.shares[:, None] > 0))


class Basis(Record):
    """A sparse map from weights to a table of effects by variable and code."""

    cell: Ints
    weight: Ints
    value: Floats

    @classmethod
    def of(cls, layout: Layout) -> tuple["Basis", list[Floats]]:
        """Also gives each variable's second moments, the intercept's first."""
        cells = []
        weights = []
        values = []
        blocks = [np.full((1, 1), INTERCEPT_SCALE**2.0)]
        first = 1
        for variable, (scale, levels) in enumerate(zip(layout.scales, layout.grid.levels, strict=True)):
            columns = _columns(scale, levels)
            code, column = np.indices(columns.shape).reshape(2, -1)
            cells.append(variable * layout.grid.width + code)
            weights.append(first + column)
            values.append(columns.ravel())
            blocks.append(columns.T @ (columns * scale.shares[:, None]))
            first += columns.shape[1]
        basis = cls(cell=np.concatenate(cells), weight=np.concatenate(weights), value=np.concatenate(values))
        return basis, blocks

    def bounds(self, layout: Layout) -> Floats:
        """For each weight, the most that one patient adds to its gradient."""
        (variable, code), size = np.divmod(self.cell, layout.grid.width), self.weight.max() + 1
        known, missing, rows = np.zeros((3, size))
        np.maximum.at(known, self.weight, np.abs(self.value) * (code > 0))
        np.maximum.at(missing, self.weight, np.abs(self.value) * (code == 0))
        rows[self.weight] = layout.most_known[variable]
        bounds = layout.most_gradient * np.maximum(known, missing)
        sparse = layout.most_error * rows * known + layout.most_gradient * missing
        bounds = np.where(rows < layout.most_rows, np.minimum(bounds, sparse), bounds)
        bounds[0] = INTERCEPT_SCALE * layout.most_gradient
        return np.asarray(bounds)

    def table(self, weights: Floats, layout: Layout) -> Floats:
        """(weights, any) -> (variables * codes, any)."""
        size = len(layout.scales) * layout.grid.width
        table = np.column_stack(
            [np.bincount(self.cell, self.value * w[self.weight], size) for w in weights.T]
        )
        table[: layout.grid.width] += INTERCEPT_SCALE * weights[0]  # Every row has one code of variable 0.
        return table.astype(float)

    def gradient(self, by_cell: Floats, layout: Layout) -> Floats:
        """The transpose of `table`."""
        gradient = np.column_stack([np.bincount(self.weight, self.value * g[self.cell]) for g in by_cell.T])
        gradient[0] = INTERCEPT_SCALE * by_cell[: layout.grid.width].sum(axis=0)
        return gradient.astype(float)


def centred(table: Floats, layout: Layout) -> tuple[Floats, Floats]:
    """A table whose effects average 0 for each variable, and the constant that was in it."""
    means = np.array(
        [s.shares @ effects[: len(s.shares)] for s, effects in zip(layout.scales, table, strict=True)]
    )
    return table - means[:, None], means.sum(axis=0)
