"""The coordinator: strategy, validation, evaluation, comparison, journal and report."""
