"""Passes that change which instructions there are."""
