"""Virtual patients from density forests (Pezoulas et al., section II.D.4), and how far to trust them."""

from wardround.client.augment.assessment import fidelity
from wardround.client.augment.classes import MIN_PATIENTS
from wardround.client.augment.generator import Virtual, make_virtual
from wardround.client.augment.membership import Membership
from wardround.client.augment.safety import MAX_AUC, Tested, make_tested

__all__ = [
    "MAX_AUC",
    "MIN_PATIENTS",
    "Membership",
    "Tested",
    "Virtual",
    "fidelity",
    "make_tested",
    "make_virtual",
]
