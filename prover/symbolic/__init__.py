"""Machine code run on symbols: exact integers, bytes, registers and memory."""
