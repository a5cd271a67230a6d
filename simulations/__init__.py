"""Many sites on one machine: engines, partitioners, the demo federation and baselines."""
