"""Formulas: a study lead's text, parsed into a closed set of operations on one row. Nothing here runs that text."""
