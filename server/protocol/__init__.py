"""Rounds of requests and replies, as a Flower Strategy."""
