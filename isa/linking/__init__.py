"""From object files, archives and executables to a Program."""
