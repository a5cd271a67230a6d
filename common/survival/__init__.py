"""Times to an event, known only as sums over a shared grid of intervals. docs/survival.md explains the method."""
