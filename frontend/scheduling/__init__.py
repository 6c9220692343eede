"""From the files that a user names to scheduled assembly."""
