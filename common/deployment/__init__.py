"""What the two sides of a real deployment share."""
