"""Writing files and text."""
