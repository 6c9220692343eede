"""Elliptic curves, and the ways to multiply their points."""
