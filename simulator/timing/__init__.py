"""The timing model, and what the engines remember of its answers."""
