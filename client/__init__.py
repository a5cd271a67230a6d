"""One hospital: read, check, harmonize, encode, augment, answer, and the exit gate."""
