"""Drawing from a density forest: p(v) = 1/M Σ_k Σ_q g_q N(v; μ_q, Σ_q) (Eq. 7).

No covariance is ever formed. A leaf's mean plus its members' deviations under independent normal weights
is a draw from the leaf's Gaussian, so all draws together are one sparse product with the real rows.
"""

import numpy as np

from wardround.common.protocol.records import Ints, Singles

TREES = 5
MIN_LEAF = 30  # patients
MAX_MEMBERS = 48  # A larger leaf lends each draw this many of its rows, at random.
SPLIT_FEATURES = 6  # tried at each split
SPLIT_TARGETS = 6  # random projections of the rows, whose variance a split lowers


def draw(own: Singles, count: int, patients: int, rng: np.random.Generator) -> Singles:
    """(count, features) from a forest on the rows of one class, `own`."""
    members, sizes = _grow(own, MIN_LEAF * len(own) // patients, rng)
    starts = np.cumsum(sizes) - sizes
    # Evenly spaced places among the members give each leaf its share g_q, without sampling noise.
    place = ((np.arange(count) + rng.random()) * len(members) / count).astype(np.intp)
    leaf = starts.searchsorted(place, "right") - 1
    start, size = starts[leaf, None], sizes[leaf, None]
    step = np.arange(min(MAX_MEMBERS, sizes.max()))
    used = (step < size).astype(np.float32)
    used_count = used.sum(axis=1, keepdims=True)
    weights = rng.standard_normal(used.shape, np.float32) * used
    weights -= weights.sum(axis=1, keepdims=True) / used_count
    weights = (weights / np.sqrt(used_count) + 1 / used_count) * used
    return _mix(own, members[start + (place[:, None] + step) % size], weights)


def _grow(rows: Singles, min_leaf: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The members of every leaf of every tree, end to end, and the leaves' sizes."""
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    count, width = rows.shape
    if count < 2 * min_leaf or not width:
        return rng.permutation(count), np.array([count])
    tree = ExtraTreeRegressor(
        min_samples_leaf=min_leaf,
        max_features=min(width, SPLIT_FEATURES),
        random_state=np.random.RandomState(rng.bit_generator),
    )
    # Random projections keep the variance that a split removes, at a fraction of the cost of all features.
    targets = rows @ rng.standard_normal((width, TREES * SPLIT_TARGETS), np.float32)
    members, sizes = [], []
    with config_context(skip_parameter_validation=True):
        for target in np.hsplit(targets, TREES):
            leaves = tree.fit(rows, target, check_input=False).tree_.apply(rows)
            members.append(np.argsort(leaves + rng.random(count)))
            sizes.append(np.bincount(leaves))
    every_size = np.concatenate(sizes)
    return np.concatenate(members), every_size[every_size > 0]


def _mix(rows: Singles, chosen: Ints, weights: Singles) -> Singles:
    """For each line of `chosen`, the weighted sum of those rows."""
    from scipy.sparse import csr_array

    starts = np.arange(0, chosen.size + 1, chosen.shape[1])
    mixed: Singles = csr_array((weights.ravel(), chosen.ravel(), starts), (len(chosen), len(rows))) @ rows
    return mixed
