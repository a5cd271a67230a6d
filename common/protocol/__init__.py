"""What the coordinator may ask of a site, and the form in which it travels."""
