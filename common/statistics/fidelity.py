"""How closely a site's virtual patients follow its real ones. See docs/virtual-patients.md.

These figures leave the site. One that cannot be measured on at least the floor's patients is None.
"""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from wardround.common.protocol.records import Record


class Resemblance(Record):
    """What can be measured on all rows together, and on one class apart."""

    real_rows: int | None = Field(None, ge=0)
    virtual_rows: int | None = Field(None, ge=0)
    gof: float | None = None
    kl: float | None = None
    correlation_difference: float | None = None
    copies: float | None = None
    membership_auc: float | None = Field(None, description="The best of the tests by value and by distance.")
    density_auc: float | None = Field(None, description="Membership, told from where values crowd.")


class Fidelity(Resemblance):
    train_on_virtual_auc: float | None = Field(None, description="R² for a regression.")
    train_on_real_auc: float | None = Field(None, description="R² for a regression.")
    rare: Resemblance | None = Field(None, description="The site's smallest imitated class.")
    skipped: list[int] = Field([], description="The codes of the classes too small to imitate.")


def pool(sites: Sequence[Fidelity]) -> Fidelity:
    """Counts add up and measures are averaged by real rows, over the sites that released each."""
    rare = [site.rare for site in sites if site.rare]
    return Fidelity(
        **_combine(sites, Fidelity.model_fields.keys() - {"rare", "skipped"}),
        rare=Resemblance(**_combine(rare, set(Resemblance.model_fields))) if rare else None,
        skipped=sorted({code for site in sites for code in site.skipped}),
    )


def _combine(parts: Sequence[Resemblance], names: set[str]) -> dict[str, Any]:
    combined = {}
    for name in names:
        known = [
            (getattr(part, name), part.real_rows or 1) for part in parts if getattr(part, name) is not None
        ]
        if known and name.endswith("_rows"):
            combined[name] = sum(value for value, _ in known)
        elif known:
            combined[name] = sum(value * rows for value, rows in known) / sum(rows for _, rows in known)
    return combined
