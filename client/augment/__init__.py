"""Virtual patients from density forests (Pezoulas et al., section II.D.4), and how far to trust them."""

from wardround.client.augment.assessment import fidelity
from wardround.client.augment.generator import Virtual, make_virtual
from wardround.client.augment.groups import MIN_PATIENTS

__all__ = ["MIN_PATIENTS", "Virtual", "fidelity", "make_virtual"]
