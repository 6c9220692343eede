"""From scheduled blocks to a function's addresses, padding and hints."""
