"""`shufb`, the controls that make it insert a scalar, and masks to and from bits."""

from spulab.isa.definition import Unit
from spulab.isa.instructions.slots import BYTE_NUMBERS, preferred
from spulab.isa.lanes import Lanes, constant, equal, gather, select, total, wrap
from spulab.isa.operands import RI7_DISPLACED, RI16, RR, RRR, RT_RA
from spulab.isa.tracing import Bytes, Halves, Scalar, Words, instruction


def bit_places(count: int) -> Lanes:
    return constant(reversed(range(count)))


def mask_from_bits(bits: Lanes, count: int) -> Lanes:
    return -(wrap(bits, 16) >> bit_places(count) & 1)


def lowest_bits(lanes: Lanes) -> Lanes:
    return preferred(total((lanes & 1) << bit_places(lanes.count)))


def insertion_control(address: Lanes, size: int) -> Lanes:
    """Makes `shufb` put ra's preferred `size` bytes into rb, at the address's place in a quadword."""
    inserted = (BYTE_NUMBERS & size - 1) + max(4 - size, 0)
    return select(equal(BYTE_NUMBERS & -size, address & 16 - size), inserted, BYTE_NUMBERS + 16)


@instruction(RRR, 0x580, Unit.SHUF)
def shufb(ra: Bytes, rb: Bytes, rc: Bytes) -> Bytes:
    """Pick each byte from ra and rb, or as 0x00, 0xFF or 0x80, as rc's byte says."""
    special = select(rc < 0xC0, 0x00, select(rc < 0xE0, 0xFF, 0x80))
    return select(rc < 0x80, gather([ra, rb], rc & 31), special)


@instruction(RT_RA, 0x1B4, Unit.SHUF)
def fsm(ra: Words) -> Words:
    """Expand the preferred slot's 4 lowest bits to a mask of words."""
    return mask_from_bits(ra[0], 4)


@instruction(RT_RA, 0x1B5, Unit.SHUF)
def fsmh(ra: Words) -> Halves:
    """Expand the preferred slot's 8 lowest bits to a mask of halfwords."""
    return mask_from_bits(ra[0], 8)


@instruction(RT_RA, 0x1B6, Unit.SHUF)
def fsmb(ra: Words) -> Bytes:
    """Expand the preferred slot's 16 lowest bits to a mask of bytes."""
    return mask_from_bits(ra[0], 16)


@instruction(RI16, 0x194, Unit.SHUF)
def fsmbi(imm: Scalar) -> Bytes:
    """Expand an immediate's 16 bits to a mask of bytes."""
    return mask_from_bits(imm, 16)


@instruction(RT_RA, 0x1B0, Unit.SHUF)
def gb(ra: Words) -> Words:
    """Gather each word's lowest bit into the preferred slot."""
    return lowest_bits(ra)


@instruction(RT_RA, 0x1B1, Unit.SHUF)
def gbh(ra: Halves) -> Words:
    """Gather each halfword's lowest bit into the preferred slot."""
    return lowest_bits(ra)


@instruction(RT_RA, 0x1B2, Unit.SHUF)
def gbb(ra: Bytes) -> Words:
    """Gather each byte's lowest bit into the preferred slot."""
    return lowest_bits(ra)


@instruction(RI7_DISPLACED, 0x1F4, Unit.SHUF)
def cbd(ra: Words, imm: Scalar) -> Bytes:
    """The shufb control that inserts a byte at ra plus a displacement."""
    return insertion_control(ra[0] + imm, 1)


@instruction(RR, 0x1D4, Unit.SHUF)
def cbx(ra: Words, rb: Words) -> Bytes:
    """The shufb control that inserts a byte at ra plus rb."""
    return insertion_control(ra[0] + rb[0], 1)


@instruction(RI7_DISPLACED, 0x1F5, Unit.SHUF)
def chd(ra: Words, imm: Scalar) -> Bytes:
    """The shufb control that inserts a halfword at ra plus a displacement."""
    return insertion_control(ra[0] + imm, 2)


@instruction(RR, 0x1D5, Unit.SHUF)
def chx(ra: Words, rb: Words) -> Bytes:
    """The shufb control that inserts a halfword at ra plus rb."""
    return insertion_control(ra[0] + rb[0], 2)


@instruction(RI7_DISPLACED, 0x1F6, Unit.SHUF)
def cwd(ra: Words, imm: Scalar) -> Bytes:
    """The shufb control that inserts a word at ra plus a displacement."""
    return insertion_control(ra[0] + imm, 4)


@instruction(RR, 0x1D6, Unit.SHUF)
def cwx(ra: Words, rb: Words) -> Bytes:
    """The shufb control that inserts a word at ra plus rb."""
    return insertion_control(ra[0] + rb[0], 4)


@instruction(RI7_DISPLACED, 0x1F7, Unit.SHUF)
def cdd(ra: Words, imm: Scalar) -> Bytes:
    """The shufb control that inserts a doubleword at ra plus a displacement."""
    return insertion_control(ra[0] + imm, 8)


@instruction(RR, 0x1D7, Unit.SHUF)
def cdx(ra: Words, rb: Words) -> Bytes:
    """The shufb control that inserts a doubleword at ra plus rb."""
    return insertion_control(ra[0] + rb[0], 8)
