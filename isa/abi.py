"""The SPU's calling convention: what each register is for, and the layout of the stack."""

LINK, STACK_POINTER, FIRST_ARGUMENT = 0, 1, 3
MOST_ARGUMENTS = 72
"""They go in `$3` to `$74`."""
VOLATILE = range(2, 80)
PRESERVED = range(80, 128)

RED_ZONE = 2000
"""Bytes below the stack pointer that a function may use without a frame."""
LINK_SLOT = 16
"""Where in its caller's frame a function saves `$0`."""
FRAME_HEADER = 32
"""A frame starts with the back chain and that slot."""
