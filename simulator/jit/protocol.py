"""What translated code and Python agree on. Sizes and offsets are in 64-bit words.

Each block is `void (ptr arena, ptr node, i64 budget)`. A *node* stands for an address and a state
of the timing model, and has an *edge* for each way out of the block there.
"""

import enum

from spulab.simulator.blocks import MOST_REGISTER_HINTS
from spulab.simulator.timing.traversals import EXITS

NODE_CODE, NODE_KEY, NODE_HINTED, NODE_TARGET, NODE_READY, NODE_SLOTS = range(6)
"""`NODE_HINTED` points to the hinted target of the block's branch: to `NODE_TARGET`, or to a slot of the
machine's. From `NODE_SLOTS` on is a pointer to the slot of each of the block's hints through a register.
`NODE_READY` is the stall before the block's first instruction."""
NODE_EDGES = NODE_SLOTS + MOST_REGISTER_HINTS
NO_TARGET = -1
EDGE_COUNT, EDGE_CYCLES, EDGE_NEXT, EDGE_STATE = range(4)
"""A direct branch follows `EDGE_NEXT`. An indirect one looks for the node whose key is `EDGE_STATE | pc`."""
EDGE_WORDS = 4
AFTER_A_WAIT = 1
"""The edge of a channel instruction that has waited for longer than the pipeline remembers."""
NODE_WORDS = NODE_EDGES + EXITS * EDGE_WORDS

STATE_SHIFT = 18
UNKNOWN_CYCLES = 1 << 60
"""What an edge costs until the timing model has been asked. It spends any budget, so one test covers both."""

SLOT_BITS = 16
HASH_FACTOR = 0x9E3779B97F4A7C15

MAIL_OUTCOME, MAIL_BUDGET, MAIL_PLACE, MAIL_PC, MAIL_UNDO, MAIL_SLOTS, MAIL_DIRECT_DMA = range(7)


class Outcome(enum.IntEnum):
    """After `LEFT` the mail's place is an edge, and otherwise the node of a block that has not run."""

    LEFT = 0
    UNTRANSLATED = 1
    RARE_CASE = 2
    """A flagged quadword, a halt, or arithmetic that the host does not do alike."""
    WRONG_GUESS = 3
    ODD_ADDRESSES = 4
    """A row of accesses wraps around the local store, or a store comes near a guessed constant."""
