"""Virtual patients from density forests (Pezoulas et al., section II.D.4), and how far to trust them."""

from wardround.client.augment.assessment import fidelity
from wardround.client.augment.classes import MIN_PATIENTS
from wardround.client.augment.generator import Virtual, make_virtual

__all__ = ["MIN_PATIENTS", "Virtual", "fidelity", "make_virtual"]
