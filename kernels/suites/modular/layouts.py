"""How numbers are cut up for multiplying, and the best way found for each kernel."""

from __future__ import annotations

from typing import NamedTuple


class Layout(NamedTuple):
    bits: int
    """Of a limb."""
    blocks: tuple[int, ...] = ()
    """Into how many blocks each level of Karatsuba's method cuts. The schoolbook method has no levels."""
    centred: bool = False
    """Signed limbs cost an instruction each, and let a column hold twice as many products."""


# benchmarks/modular_layouts.py repeats the comparison that these won.
FOLDING = {
    192: Layout(14, (2,)),
    224: Layout(14, (2,)),
    255: Layout(13, (4,)),
    256: Layout(13, (4,)),
    384: Layout(14, (4,), centred=True),
    521: Layout(13, (5,)),
}
MONTGOMERY = {
    64: Layout(14),
    96: Layout(14),
    128: Layout(13, (2,)),
    160: Layout(14, (2,), centred=True),
    192: Layout(14, (2,), centred=True),
    224: Layout(13, (3,)),
    256: Layout(13, (4,)),
    288: Layout(13, (3,)),
    320: Layout(13, (5,)),
    352: Layout(13, (4,)),
    384: Layout(13, (2, 3)),
    416: Layout(13, (2, 2), centred=True),
    448: Layout(13, (3, 2), centred=True),
    480: Layout(13, (2, 3), centred=True),
    512: Layout(13, (2, 4), centred=True),
    544: Layout(13, (2, 3), centred=True),
    576: Layout(13, (3, 3), centred=True),
    608: Layout(13, (3, 2), centred=True),
    640: Layout(13, (2, 5), centred=True),
    672: Layout(13, (2, 3), centred=True),
    704: Layout(13, (3, 3), centred=True),
    736: Layout(13, (3, 3), centred=True),
    768: Layout(13, (3, 4), centred=True),
    800: Layout(13, (3, 3), centred=True),
    832: Layout(12, (2, 5)),
    864: Layout(12, (3, 3)),
    896: Layout(12, (3, 5)),
    928: Layout(12, (3, 3)),
    960: Layout(12, (4, 4)),
    992: Layout(12, (3, 4)),
    1024: Layout(12, (3, 4)),
}
