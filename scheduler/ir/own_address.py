"""How position-independent code learns where it was loaded: `ila $a,.+8; brsl $b,4`, and then `sf $b,$a,$b`.

The two stay side by side. Only their difference is used, so it does not matter where they lie.
"""

from __future__ import annotations

from dataclasses import replace

from spulab.isa.instruction_set import INSTRUCTIONS, Flow

AFTER_THE_PAIR = ".+8"
LINKING_JUMP = replace(INSTRUCTIONS["brsl"], flow=Flow.JUMP)
"""The `brsl`, which never comes back."""
