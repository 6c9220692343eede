"""Ordering and register allocation for straight-line code."""
