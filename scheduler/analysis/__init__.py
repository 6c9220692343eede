"""Facts about code that change nothing: dependences, bounds and the timing of paths."""
