"""The checkers. They share no reasoning with the passes, so that they share no mistake."""
