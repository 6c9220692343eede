"""The reference engine: the instructions' meanings, run on NumPy."""
