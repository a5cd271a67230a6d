"""The best guess at a Hessian whose cells carry noise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardround.common.models.glm.working import Working
from wardround.common.protocol.records import Floats

CORRELATION = 0.4  # The usual one between two columns, before their cell is seen.
FEW = 1.5  # The most patients that are expected in a cell under the floor.
LEAST_CURVATURE = 1e-12
ROUNDING = 1e-6  # Of a masked sum.


class Secant(NamedTuple):
    """A short step, and the part of the exact gradient's change along it that the exact cells do not explain."""

    step: Floats
    rest: Floats
    error: Floats  # Of that, since the Hessian is not quite constant.

    @classmethod
    def of(cls, step: Floats, change: Floats, hessian: Floats, noise: Floats, bends: bool) -> "Secant":
        """`hessian` is the mean of those at both ends. That of a linear regression never `bends`."""
        exact, noisy = (
            (np.abs(hessian) * (noise == 0)) @ np.abs(step),
            (np.abs(hessian) + noise) * (noise > 0),
        )
        length = np.abs(step).max() * bends
        error = (
            length**2 * exact
            + max(length, 0.01 * bends) * noisy @ np.abs(step)
            + ROUNDING * (1 + noisy @ np.abs(step))
        )
        return cls(step, change - (hessian * (noise == 0)) @ step, error)


@dataclass(frozen=True)
class ThinCells:
    """The pairs of groups that few patients share. That their sum is small says more than its noisy value does."""

    groups: Floats  # (groups, columns): each as a combination of the columns.
    is_flag: Floats  # For each group: 1 if that combination is 0 or 1.
    pairs: Floats  # (groups, groups): 1 if thin.

    def denoised(self, seen: Floats, noise: Floats, gram: Floats) -> Floats:
        """`gram` has the plain cross-products, which tell how much one patient of a group weighs."""
        size, found = len(gram), seen.copy()
        for row in range(0, len(seen), size) if self.pairs.any() else ():
            for column in range(0, len(seen), size):
                at = np.s_[row : row + size, column : column + size]
                found[at] = self._block(seen[at], noise[at], gram)
        return found

    def _block(self, seen: Floats, noise: Floats, gram: Floats) -> Floats:
        """Least squares over the noisy cells and what is expected of the thin ones."""
        from scipy import sparse
        from scipy.sparse.linalg import spsolve

        sums, (one, other) = self.groups @ seen @ self.groups.T, np.nonzero(np.triu(self.pairs, 1))
        weights = np.abs(np.diag(sums)) / np.maximum(np.diag(self.groups @ gram @ self.groups.T), 1)
        weight, flags = np.sqrt(weights[one] * weights[other]), self.is_flag[one] * self.is_flag[other]
        totals = self.groups @ seen[0]
        expected = flags * (totals[one] * totals[other] / (seen[0, 0] or 1)).clip(-FEW * weight, FEW * weight)
        variance = weight * (np.abs(expected) + weight * np.where(flags, 0.3, FEW)) + 1e-12

        rows, columns = np.nonzero(np.triu(noise, 1))
        groups = sparse.csr_array(self.groups)
        left, right = groups[one], groups[other]
        effect = left[:, rows] * right[:, columns] + left[:, columns] * right[:, rows]
        spread = effect @ sparse.diags_array(noise[rows, columns] ** 2)
        pull = spsolve(
            (spread @ effect.T + sparse.diags_array(variance)).tocsc(), expected - sums[one, other]
        )
        change = np.zeros(seen.shape)
        change[rows, columns] = spread.T @ np.atleast_1d(pull)
        return seen + change + change.T


def toward_independence(seen: Floats, noise: Floats, working: Working) -> Floats:
    """Where every cell is noisy, each is drawn toward what it would be if its two columns were independent."""
    size, found = working.size, seen.copy()
    for row in range(0, len(seen), size):
        for column in range(0, len(seen), size):
            at = np.s_[row : row + size, column : column + size]
            block, own = seen[at], np.abs(np.diag(seen[at])) + np.diag(noise[at])
            expected = (
                np.outer(block[0], block[0])
                / max(abs(block[0, 0]), 1)
                * np.sign(block[0, 0])
                * ~working.exclusive
            )
            variance = CORRELATION**2 * np.outer(own, own) * ~working.exclusive
            trust = np.maximum(variance / np.maximum(variance + noise[at] ** 2, 1e-300), np.eye(size))
            found[at] = expected + trust * (block - expected)
    return (found + found.T) / 2


def positive(hessian: Floats, noise: Floats) -> Floats:
    """Noise can bend a flat direction the wrong way, so none counts as flatter than the noise can tell."""
    unit = np.sqrt(np.maximum(np.diag(hessian), np.diag(noise)) + LEAST_CURVATURE)
    units = np.outer(unit, unit)
    values, vectors = np.linalg.eigh(hessian / units)
    doubt = np.sqrt(((vectors.T**2 @ (noise / units) ** 2) * vectors.T**2).sum(axis=1))
    return np.asarray((vectors * np.maximum(np.abs(values), doubt + LEAST_CURVATURE)) @ vectors.T * units)


def corrected(hessian: Floats, noise: Floats, secants: list[Secant]) -> Floats:
    """With its noisy cells moved to agree with the exact gradients of the last steps."""
    from scipy import sparse

    rows, columns = np.nonzero(np.triu(noise, 1))
    if not secants or not len(rows):
        return hessian
    cells, shape = np.tile(np.arange(len(rows)), 2), (len(hessian), len(rows))
    effect = sparse.vstack(
        [
            sparse.csr_array((np.r_[s[columns], s[rows]], (np.r_[rows, columns], cells)), shape)
            for s, *_ in secants
        ]
    )
    rest, error = (np.concatenate([each[part] for each in secants]) for part in (1, 2))
    effect = sparse.diags_array(1 / error) @ effect
    spread = effect @ sparse.diags_array(noise[rows, columns] ** 2)
    pull = np.linalg.solve(
        (spread @ effect.T).toarray() + np.eye(len(rest)), rest / error - effect @ hessian[rows, columns]
    )
    change = np.zeros(hessian.shape)
    change[rows, columns] = spread.T @ pull
    return hessian + change + change.T


def sandwich(inverse: Floats, meat: Floats, noise: Floats, expected: Floats) -> Floats:
    """The robust covariance. Where the `meat` is mostly noise, it is what the model `expected`, rescaled."""
    expected = expected * max(meat[0, 0], noise[0, 0]) / expected[0, 0]
    variance = np.outer(np.diag(expected), np.diag(expected)) * (0.01 + 0.1 * np.eye(len(meat)))
    meat = expected + variance / (variance + noise**2 + 1e-300) * (meat - expected)
    return inverse @ positive(meat, 0 * noise) @ inverse
