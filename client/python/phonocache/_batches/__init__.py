"""Feeds a trainer with batches. docs/internals/loading.md has the rules."""
