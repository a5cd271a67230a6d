"""The coordinator in a real deployment: its SuperLink, its proxy and the `remote` engine."""
