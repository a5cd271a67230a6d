"""How large the noise on a sum is. client/privacy/noise.py draws it, and docs/privacy.md gives the reasons.

The unit is the most that one patient can add to a cell. There are two layers.
"""

from math import hypot, sqrt

LASTING = 1.0  # The same for every question of one kind, so that no average removes it.
FRESH = sqrt(0.5)  # New for each question, so that the difference of two still carries one patient's worth.
MASKS_NEED = 3  # With fewer sites, each can work out the other's part of a total.


def share(sites: int) -> float:
    """The part of the noise that each site adds, as a standard deviation."""
    return 1 / sqrt(sites) if sites >= MASKS_NEED else 1.0


def noise_of(sites: int) -> float:
    """The standard deviation of the noise on a total over so many sites."""
    return hypot(LASTING, FRESH) * share(sites) * sqrt(sites)
