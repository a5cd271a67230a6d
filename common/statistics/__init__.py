"""Descriptions of the patients, and the sums from which they are pooled."""
