"""The `local` engine."""
