"""Follows what a computed value depends on. docs/internals/following.md has the rules."""
