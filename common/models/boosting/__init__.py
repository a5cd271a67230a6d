"""The tree code that `trees` and `mart` share."""
