"""Looking into a run: again with its values, forwards and backwards, and from a prompt."""
