"""results.json."""
