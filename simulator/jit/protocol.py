"""What translated code and Python agree on. Sizes and offsets are in 64-bit words.

Each block is `void (ptr arena, ptr node, i64 budget, i64 hint)`. A *node* stands for an address and a state
of the timing model, and has an *edge* for each way out of the block there.
"""

import enum

from spulab.simulator.timing.passages import EXITS

NODE_CODE, NODE_KEY, NODE_EDGES = range(3)
EDGE_COUNT, EDGE_CYCLES, EDGE_NEXT, EDGE_STATE = range(4)
"""A direct branch follows `EDGE_NEXT`. An indirect one looks for the node whose key is `EDGE_STATE | pc`."""
EDGE_WORDS = 4
NODE_WORDS = NODE_EDGES + EXITS * EDGE_WORDS

STATE_SHIFT = 18
UNKNOWN_CYCLES = 1 << 60
"""What an edge costs until the timing model has been asked. It spends any budget, so one test covers both."""

SLOT_BITS = 16
HASH_FACTOR = 0x9E3779B97F4A7C15

MAIL_OUTCOME, MAIL_BUDGET, MAIL_HINT, MAIL_PLACE, MAIL_PC, MAIL_UNDO, MAIL_SLOTS = range(7)


class Outcome(enum.IntEnum):
    """After `LEFT` the mail's place is an edge, and otherwise the node of a block that has not run."""

    LEFT = 0
    UNTRANSLATED = 1
    RARE_CASE = 2
    """A flagged quadword, a halt, or arithmetic that the host does not do alike."""
    WRONG_GUESS = 3
    ODD_ADDRESSES = 4
    """A row of accesses wraps around the local store, or a store comes near a guessed constant."""
