"""The gate through which every reply leaves, with its noise, masks and log."""
