"""Writing the kits of a federation."""
