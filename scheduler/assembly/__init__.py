"""The front end for users' assembly: whole files in, whole files out."""
