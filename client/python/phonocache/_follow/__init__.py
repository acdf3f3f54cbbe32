"""Follows what a computed value depends on. docs/staleness.md has the rules, and docs/architecture.md the parts."""
