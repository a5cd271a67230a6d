"""Keeping a hidden count hidden, where an exact total less its other parts would give it back.

So the largest part is asked for with noise, and is published as approximate.
"""

from collections.abc import Sequence

MOST_ERROR = 3  # By which a published count may be off.
NOISE_REACH = 5  # Beyond what noise can explain.


def shielding_count(left: int, noisy: float, hidden: Sequence[tuple[int, int]]) -> int:
    """What to publish for the part that shields others.

    Parameters
    ----------
    left
        The total less all exact parts: this part and the hidden ones together.
    noisy
        This part as it was given, with noise.
    hidden
        The least and the greatest value of each hidden part, were each patient to have one row.
    """
    least, most = sum(low for low, _ in hidden), sum(high for _, high in hidden)
    if left - noisy > most + NOISE_REACH:  # Their few patients have many rows.
        return max(round(noisy), 0)
    if most - least <= 2 * MOST_ERROR:  # As if they were in the middle, which tells nothing about them.
        return max(left - (least + most) // 2, 0)
    return max(min(max(round(noisy), left - most), left - least), 0)
