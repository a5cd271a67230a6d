"""Pooled evaluation at the coordinator: never a mean of sites."""
