"""The stages of a study, which plan.py puts in order."""
