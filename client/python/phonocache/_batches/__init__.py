"""Feeds a trainer with batches. docs/loader.md has the rules."""
