"""Finds a function that is random, or whose values depend on their batch, and drops what it has stored."""
