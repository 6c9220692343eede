"""From a kernel's description to files, a program and measurements."""
