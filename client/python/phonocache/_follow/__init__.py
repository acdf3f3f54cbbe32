"""Follows what a computed value depends on. docs/internals/following.md has the rules, and docs/internals/architecture.md the parts."""
