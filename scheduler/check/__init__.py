"""The checker. It shares no reasoning with the passes, so that they share no mistake."""
