"""Who takes part, in which order, and who is tested by which model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar

from wardround.common.errors import InputError
from wardround.common.records import derive_seed
from wardround.common.rows import Part
from wardround.common.study import Study
from wardround.common.wording import brief

MOST_FOLDS = 10
DEFAULT_KFOLD = 5

Name = TypeVar("Name", str, int)


@dataclass(frozen=True)
class Fold:
    name: str
    train: tuple[str, ...]
    test: tuple[str, ...] = ()
    part: Part | None = None  # In k-fold, the part of every site that is tested.
    saved: bool = False


@dataclass(frozen=True)
class Design:
    scheme: str  # As run: leave-site-out falls back to kfold under three sites.
    sites: tuple[str, ...]  # In visiting order.
    folds: list[Fold]

    @property
    def parts(self) -> list[Part]:
        return [fold.part for fold in self.folds if fold.part]

    @property
    def tested(self) -> tuple[str, ...]:
        names = {name for fold in self.folds for name in fold.test}
        return tuple(name for name in self.sites if name in names)


def design(study: Study, sizes: dict[str, int | None]) -> Design:
    """`sizes` has each site's patients with an outcome, or None if the site is too small to take part."""
    sites = _in_order(study, sizes)
    patients = {name: count for name in sites if (count := sizes[name])}
    if not patients:
        raise InputError("No site has enough patients with an outcome. Each needs at least its floor.")
    scheme, count = study.validation.scheme, study.validation.folds
    if scheme == "holdout":
        return Design(scheme, sites, [_holdout(study, sizes, sites, patients)])
    if scheme == "leave-site-out" and len(patients) < 3:
        scheme = "kfold"
    folds = [Fold("final", sites, saved=True)]
    if scheme == "kfold":
        count, seed = count or DEFAULT_KFOLD, derive_seed(study.seed, "kfold")
        parts = [Part(count=count, index=i, seed=seed) for i in range(count)]
        folds += [Fold(f"fold {part.index + 1}", sites, tuple(patients), part) for part in parts]
    elif scheme == "leave-site-out":
        for i, group in enumerate(balanced_groups(patients, count or MOST_FOLDS)):
            folds.append(Fold(f"fold {i + 1}", tuple(name for name in sites if name not in group), group))
    return Design(scheme, sites, folds)


def _in_order(study: Study, sizes: dict[str, int | None]) -> tuple[str, ...]:
    """Those that `sites.order` names first, and the others by name."""
    _require_known(study.sites.order, sizes, "sites.order")
    names = dict.fromkeys([*study.sites.order, *sorted(sizes)])
    return tuple(name for name in names if sizes[name] is not None)


def _holdout(study: Study, known: Collection[str], sites: tuple[str, ...], patients: dict[str, int]) -> Fold:
    named = study.validation.site
    held = named if isinstance(named, list) else [str(named)]
    _require_known(held, known, "validation.site")
    if small := [name for name in held if name not in patients]:
        raise InputError(
            f"`validation.site` names {small[0]!r}, which has fewer patients with an outcome than its floor. "
            f"Choose from {brief(patients, 20)}."
        )
    if not patients.keys() - held:
        raise InputError("`validation.site` leaves no site to train on. Hold out fewer, or use kfold.")
    return Fold("holdout", tuple(name for name in sites if name not in held), tuple(held), saved=True)


def _require_known(names: list[str], known: Collection[str], key: str) -> None:
    if strays := [name for name in names if name not in known]:
        choices = brief(sorted(known), 20)
        raise InputError(f"`{key}` names {strays[0]!r}, which is no site. Choose from {choices}.")


def balanced_groups(sizes: Mapping[Name, int], count: int) -> list[tuple[Name, ...]]:
    """At most `count` groups of about one total size."""
    groups: list[list[Name]] = [[] for _ in range(min(count, len(sizes)))]
    totals = [0] * len(groups)
    for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
        lightest = totals.index(min(totals))
        groups[lightest].append(name)
        totals[lightest] += sizes[name]
    return sorted(tuple(sorted(group)) for group in groups)
