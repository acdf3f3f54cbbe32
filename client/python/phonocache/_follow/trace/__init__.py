"""Sees what a computation reads, and which tensors it leaves unused."""
