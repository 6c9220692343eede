"""Constants, integer addition and multiplication, and the byte operations."""

from spulab.isa.definition import Unit
from spulab.isa.lanes import Lanes, Tally, constant, gather, select, unary, wrap
from spulab.isa.operands import RI10, RI16, RI16_SIGNED, RI18, RR, RRR, RT_RA
from spulab.isa.tracing import Bytes, Halves, Scalar, SignedWords, Words, instruction


def low(word: Lanes) -> Lanes:
    """The right halfword, unsigned."""
    return wrap(word, 16)


def signed_low(word: Lanes) -> Lanes:
    return wrap(word, 16, signed=True)


def high(word: Lanes) -> Lanes:
    """The left halfword, signed if the word is."""
    return word >> 16


def carry(exact: Lanes) -> Lanes:
    """What does not fit a word: -1 for a borrow."""
    return exact >> 32


def byte_sum(word: Lanes) -> Lanes:
    return (word >> 24) + (word >> 16 & 0xFF) + (word >> 8 & 0xFF) + (word & 0xFF)


@instruction(RI16_SIGNED, 0x204, Unit.FX2)
def il(imm: Scalar) -> Words:
    """Load a signed 16-bit immediate into each word."""
    return imm


@instruction(RI16, 0x20C, Unit.FX2)
def ilh(imm: Scalar) -> Halves:
    """Load an immediate into each halfword."""
    return imm


@instruction(RI16, 0x208, Unit.FX2)
def ilhu(imm: Scalar) -> Words:
    """Load an immediate into each word's upper half, and clear the lower."""
    return imm << 16


@instruction(RI18, 0x210, Unit.FX2)
def ila(imm: Scalar) -> Words:
    """Load an unsigned 18-bit immediate into each word."""
    return imm


@instruction(RI16, 0x304, Unit.FX2)
def iohl(rt: Words, imm: Scalar) -> Words:
    """Or an immediate into each word's lower half."""
    return rt | imm


@instruction(RR, 0x0C0, Unit.FX2)
def a(ra: Words, rb: Words) -> Words:
    """Add words."""
    return ra + rb


@instruction(RI10, 0x0E0, Unit.FX2)
def ai(ra: Words, imm: Scalar) -> Words:
    """Add an immediate to each word."""
    return ra + imm


@instruction(RR, 0x0C8, Unit.FX2)
def ah(ra: Halves, rb: Halves) -> Halves:
    """Add halfwords."""
    return ra + rb


@instruction(RI10, 0x0E8, Unit.FX2)
def ahi(ra: Halves, imm: Scalar) -> Halves:
    """Add an immediate to each halfword."""
    return ra + imm


@instruction(RR, 0x040, Unit.FX2)
def sf(ra: Words, rb: Words) -> Words:
    """Subtract the words of ra from those of rb."""
    return rb - ra


@instruction(RI10, 0x060, Unit.FX2)
def sfi(ra: Words, imm: Scalar) -> Words:
    """Subtract each word from an immediate."""
    return imm - ra


@instruction(RR, 0x048, Unit.FX2)
def sfh(ra: Halves, rb: Halves) -> Halves:
    """Subtract the halfwords of ra from those of rb."""
    return rb - ra


@instruction(RI10, 0x068, Unit.FX2)
def sfhi(ra: Halves, imm: Scalar) -> Halves:
    """Subtract each halfword from an immediate."""
    return imm - ra


@instruction(RR, 0x340, Unit.FX2)
def addx(ra: Words, rb: Words, rt: Words) -> Words:
    """Add words, with the carry in rt's lowest bit."""
    return ra + rb + (rt & 1)


@instruction(RR, 0x0C2, Unit.FX2)
def cg(ra: Words, rb: Words) -> Words:
    """The carry of adding words."""
    return carry(ra + rb)


@instruction(RR, 0x342, Unit.FX2)
def cgx(ra: Words, rb: Words, rt: Words) -> Words:
    """The carry of adding words and the carry in rt's lowest bit."""
    return carry(ra + rb + (rt & 1))


@instruction(RR, 0x341, Unit.FX2)
def sfx(ra: Words, rb: Words, rt: Words) -> Words:
    """Subtract ra from rb, and one more unless rt's lowest bit is set."""
    return rb - ra + (rt & 1) - 1


@instruction(RR, 0x042, Unit.FX2)
def bg(ra: Words, rb: Words) -> Words:
    """1 where subtracting ra from rb needs no borrow, and 0 elsewhere."""
    return carry(rb - ra) + 1


@instruction(RR, 0x343, Unit.FX2)
def bgx(ra: Words, rb: Words, rt: Words) -> Words:
    """1 where sfx needs no borrow, and 0 elsewhere."""
    return carry(rb - ra + (rt & 1) - 1) + 1


@instruction(RR, 0x3C4, Unit.FP7)
def mpy(ra: Words, rb: Words) -> Words:
    """Multiply the words' lower halves, signed."""
    return signed_low(ra) * signed_low(rb)


@instruction(RR, 0x3CC, Unit.FP7)
def mpyu(ra: Words, rb: Words) -> Words:
    """Multiply the words' lower halves, unsigned."""
    return low(ra) * low(rb)


@instruction(RI10, 0x3A0, Unit.FP7)
def mpyi(ra: Words, imm: Scalar) -> Words:
    """Multiply each word's lower half by an immediate, signed."""
    return signed_low(ra) * imm


@instruction(RI10, 0x3A8, Unit.FP7)
def mpyui(ra: Words, imm: Scalar) -> Words:
    """Multiply each word's lower half by an immediate extended to 16 bits, unsigned."""
    return low(ra) * low(imm)


@instruction(RRR, 0x600, Unit.FP7)
def mpya(ra: Words, rb: Words, rc: Words) -> Words:
    """Multiply the words' lower halves, signed, and add rc."""
    return signed_low(ra) * signed_low(rb) + rc


@instruction(RR, 0x3C5, Unit.FP7)
def mpyh(ra: Words, rb: Words) -> Words:
    """Multiply ra's upper halves by rb's lower halves, and shift left by 16 bits."""
    return (high(ra) * low(rb)) << 16


@instruction(RR, 0x3C7, Unit.FP7)
def mpys(ra: Words, rb: Words) -> Words:
    """Multiply the words' lower halves, signed, and shift right by 16 bits."""
    return (signed_low(ra) * signed_low(rb)) >> 16


@instruction(RR, 0x3C6, Unit.FP7)
def mpyhh(ra: SignedWords, rb: SignedWords) -> Words:
    """Multiply the words' upper halves, signed."""
    return high(ra) * high(rb)


@instruction(RR, 0x3CE, Unit.FP7)
def mpyhhu(ra: Words, rb: Words) -> Words:
    """Multiply the words' upper halves, unsigned."""
    return high(ra) * high(rb)


@instruction(RR, 0x346, Unit.FP7)
def mpyhha(ra: SignedWords, rb: SignedWords, rt: Words) -> Words:
    """Multiply the words' upper halves, signed, and add to rt."""
    return high(ra) * high(rb) + rt


@instruction(RR, 0x34E, Unit.FP7)
def mpyhhau(ra: Words, rb: Words, rt: Words) -> Words:
    """Multiply the words' upper halves, unsigned, and add to rt."""
    return high(ra) * high(rb) + rt


@instruction(RT_RA, 0x2A5, Unit.FX2)
def clz(ra: Words) -> Words:
    """Count each word's leading zeros."""
    return 32 - unary(Tally.BIT_LENGTH, ra)


@instruction(RT_RA, 0x2B6, Unit.FX2)
def xsbh(ra: Halves) -> Halves:
    """Extend the sign of each halfword's lower byte."""
    return wrap(ra, 8, signed=True)


@instruction(RT_RA, 0x2AE, Unit.FX2)
def xshw(ra: Words) -> Words:
    """Extend the sign of each word's lower half."""
    return signed_low(ra)


@instruction(RT_RA, 0x2A6, Unit.FX2)
def xswd(ra: SignedWords) -> Words:
    """Extend the sign of each doubleword's lower word."""
    return gather([ra >> 31, ra], constant([1, 5, 3, 7]))


@instruction(RT_RA, 0x2B4, Unit.FXB)
def cntb(ra: Bytes) -> Bytes:
    """Count the ones in each byte."""
    return unary(Tally.BIT_COUNT, ra)


@instruction(RR, 0x0D3, Unit.FXB)
def avgb(ra: Bytes, rb: Bytes) -> Bytes:
    """Average bytes, rounding up."""
    return (ra + rb + 1) >> 1


@instruction(RR, 0x053, Unit.FXB)
def absdb(ra: Bytes, rb: Bytes) -> Bytes:
    """The absolute differences of bytes."""
    return select(rb > ra, rb - ra, ra - rb)


@instruction(RR, 0x253, Unit.FXB)
def sumb(ra: Words, rb: Words) -> Words:
    """Sum each word's bytes: rb's into the upper half, ra's into the lower."""
    return (byte_sum(rb) << 16) + byte_sum(ra)
