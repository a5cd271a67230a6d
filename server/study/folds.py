"""Who takes part, in which order, and who is tested by which model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from wardround.common.errors import InputError
from wardround.common.io.formatting import brief
from wardround.common.privacy.noise import MASKS_NEED
from wardround.common.protocol.records import derive_seed
from wardround.common.protocol.rows import Part
from wardround.common.study.study import Study

MOST_FOLDS = 10
DEFAULT_KFOLD = 5
A_FEW = 3  # The patients that a site under its floor is taken to have.

Name = TypeVar("Name", str, int)


@dataclass(frozen=True)
class Fold:
    name: str
    train: tuple[str, ...]
    test: tuple[str, ...] = ()
    part: Part | None = None  # In k-fold and temporal validation, the part of every site that is tested.
    saved: bool = False


@dataclass(frozen=True)
class Design:
    scheme: str  # As run: leave-site-out falls back to kfold under three sites.
    sites: tuple[str, ...]  # In visiting order.
    folds: list[Fold]
    floor: int  # The highest of the sites', which binds every pooled figure.

    @property
    def tested(self) -> tuple[str, ...]:
        names = {name for fold in self.folds for name in fold.test}
        return tuple(name for name in self.sites if name in names)


class SiteSize(NamedTuple):
    """What a site's greeting says about its size."""

    patients: int | None  # With an outcome, and None under the floor.
    floor: int
    empty: bool = False

    @property
    def size(self) -> int:
        return A_FEW if self.patients is None else self.patients


def design(study: Study, members: Mapping[str, SiteSize]) -> Design:
    _require_known(study.sites.order, members, "sites.order")
    total = sum(member.size for member in members.values())
    # A site joins with fewer patients than its floor, unless all sites together come nowhere near it either.
    ordered = dict.fromkeys([*study.sites.order, *sorted(members)])
    willing = [
        n
        for n in ordered
        if not members[n].empty and (members[n].patients is not None or total >= 2 * members[n].floor)
    ]
    sites = _summed(willing, members)
    sizes = {name: size for name in sites if (size := members[name].size)}
    if not sizes:
        raise InputError(
            "No site has enough patients with an outcome. "
            "A site under its floor can take part only in a study of three sites or more."
            + " If the rules of `cohort.include` may exclude nearly everyone, `wardround check` shows which does."
            * bool(study.recipe.criteria)
        )
    floor = max(members[name].floor for name in sites)
    scheme = study.validation.scheme
    count = study.validation.folds
    if scheme == "holdout":
        holdout = _holdout(study, members, sites, sizes)
        return Design(
            scheme,
            _summed([n for n in sites if n in {*holdout.train, *holdout.test}], members),
            [holdout],
            floor,
        )
    tested = _summed(list(sizes), members)
    if scheme == "external":
        return Design(scheme, tested, [Fold(scheme, (), tested, saved=True)], floor)
    if scheme == "temporal":
        later = Part(count=2, index=1, seed=0, by_time=True)
        return Design(scheme, sites, [Fold(scheme, sites, tested, later, saved=True)], floor)
    small = sum(members[name].patients is None for name in sizes)
    groups = len(sizes) - small + small // floor  # A fold is not spent on a handful of patients.
    if scheme == "leave-site-out" and groups < 3:
        scheme = "kfold"
    folds = [Fold("final", sites, saved=True)]
    if scheme == "kfold":
        count, seed = count or DEFAULT_KFOLD, derive_seed(study.seed, "kfold")
        parts = [Part(count=count, index=i, seed=seed) for i in range(count)]
        folds += [Fold(f"fold {part.index + 1}", sites, tested, part) for part in parts]
    elif scheme == "leave-site-out":
        for i, group in enumerate(balanced_groups(sizes, min(count or MOST_FOLDS, groups))):
            folds.append(Fold(f"fold {i + 1}", _summed([n for n in sites if n not in group], members), group))
    return Design(scheme, sites, folds, floor)


def _summed(names: list[str], members: Mapping[str, SiteSize]) -> tuple[str, ...]:
    """A sum over one or two sites is as good as open, so a site under its floor stays out of it."""
    return tuple(name for name in names if len(names) >= MASKS_NEED or members[name].patients is not None)


def _holdout(
    study: Study, members: Mapping[str, SiteSize], sites: tuple[str, ...], sizes: dict[str, int]
) -> Fold:
    named = study.validation.site
    held = list(dict.fromkeys(named if isinstance(named, list) else [str(named)]))
    _require_known(held, members, "validation.site")
    tested = _summed([name for name in held if name in sizes], members)
    if small := [name for name in held if name not in tested]:
        raise InputError(
            f"`validation.site` names {small[0]!r}, which has fewer patients with an outcome than its floor. "
            f"Hold out three sites or more, or choose from {brief([n for n in sizes if members[n].patients], 20)}."
        )
    train = _summed([name for name in sites if name not in held], members)
    if not sizes.keys() & train:
        raise InputError("`validation.site` leaves no site to train on. Hold out fewer, or use kfold.")
    return Fold("holdout", train, tested, saved=True)


def _require_known(names: list[str], known: Collection[str], key: str) -> None:
    if strays := [name for name in names if name not in known]:
        choices = brief(sorted(known), 20)
        raise InputError(f"`{key}` names {strays[0]!r}, which is not a site. Choose from {choices}.")


def balanced_groups(sizes: Mapping[Name, int], count: int) -> list[tuple[Name, ...]]:
    """At most `count` groups of about one total size."""
    groups: list[list[Name]] = [[] for _ in range(min(count, len(sizes)))]
    totals = [0] * len(groups)
    for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
        lightest = totals.index(min(totals))
        groups[lightest].append(name)
        totals[lightest] += sizes[name]
    return sorted(tuple(sorted(group)) for group in groups)
