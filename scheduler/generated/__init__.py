"""The front end for generators."""
