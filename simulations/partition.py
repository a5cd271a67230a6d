"""Cutting one table into sites. Each function gives every row the number of its site."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from wardround.client.reading.folder import is_dictionary_name
from wardround.common.errors import InputError
from wardround.common.protocol.records import Ints

MAX_SITES = 500
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_MIN_PATIENTS = 10  # At a site of a skewed split, if there are enough.


def deal(
    patients: Ints,
    sites: int,
    seed: int,
    *,
    classes: Ints | None = None,
    label_skew: float | None = None,
    size_skew: float | None = None,
    in_order: bool = False,
) -> Ints:
    """Deal whole patients, numbered from 0 as they first appear, to sites.

    A skew is the concentration of a Dirichlet distribution: 0.1 is severe and 100 nearly even. Size skew
    draws the sites' shares once, and label skew draws them for each class (Hsu, Qi and Brown, 2019).
    """
    count = int(patients.max()) + 1
    if not 1 <= sites <= min(count, MAX_SITES):
        raise InputError(f"--sites {sites}: choose from 1 to {min(count, MAX_SITES)} for {count:,} patients.")
    for option, skew in (("--label-skew", label_skew), ("--size-skew", size_skew)):
        if skew is not None and not 0.001 <= skew <= 1e6:
            raise InputError(
                f"{option} {skew}: give a concentration above 0, such as 0.5. Lower is more skewed."
            )
    if in_order:
        return np.asarray(patients * sites // count)
    rng = np.random.default_rng(seed)
    order = rng.permutation(count)
    # Every site first gets a few patients, so that a severe skew leaves none empty.
    evenly = (
        count if not (label_skew or size_skew) else sites * max(1, min(_MIN_PATIENTS, count // (4 * sites)))
    )
    site_of = np.empty(count, np.intp)
    site_of[order[:evenly]] = np.arange(evenly) % sites
    rest = order[evenly:]
    class_of = np.zeros(count, np.intp)
    if label_skew and classes is not None:
        class_of[patients] = classes
    sizes = rng.dirichlet(np.full(sites, size_skew)) if size_skew else np.ones(sites)
    for label in np.unique(class_of[rest]):
        members = rest[class_of[rest] == label]
        shares = (sizes + 1e-12) * (rng.dirichlet(np.full(sites, label_skew)) if label_skew else 1)
        site_of[members] = np.searchsorted(
            shares.cumsum() / shares.sum(), (np.arange(len(members)) + 0.5) / len(members)
        )
    return site_of[patients]


def shared_patients(patients: Ints, site_of: Ints) -> int:
    """How many patients have rows at more than one site."""
    return int((pd.Series(site_of).groupby(patients).nunique() > 1).sum())


def file_names(values: Iterable[str]) -> list[str]:
    """A distinct name for each value that is safe as a file's stem on any system."""
    names: dict[str, str] = {}
    for value in values:
        stem = re.sub(r"[^\w.-]+", "_", unicodedata.normalize("NFC", value))[:50].strip("._") or "site"
        stem = f"site_{stem}" if _DEVICES.fullmatch(stem) or stem.startswith("-") else stem
        stem = f"{stem}_site" if is_dictionary_name(stem) else stem
        name, copy = stem, 1
        while name.casefold() in names:
            copy += 1
            name = f"{stem}_{copy}"
        names[name.casefold()] = name
    return list(names.values())
