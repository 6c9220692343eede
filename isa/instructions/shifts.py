"""Shifts and rotates. A right shift is a "rotate and mask", and takes its count negated."""

from spulab.isa.definition import Unit
from spulab.isa.instructions.slots import BYTE_NUMBERS
from spulab.isa.lanes import Lanes, constant, gather, select, wrap
from spulab.isa.operands import RI7, RI7_LEFT, RI7_RIGHT, RI7_SHORT_RIGHT, RR
from spulab.isa.tracing import Bytes, Halves, Scalar, SignedHalves, SignedWords, Words, instruction


def shift_left(value: Lanes, count: Lanes, bits: int) -> Lanes:
    return select(count < bits, value << (count & bits - 1), 0)


def shift_right(value: Lanes, count: Lanes, bits: int) -> Lanes:
    return select(count < bits, value >> (count & bits - 1), 0)


def shift_right_signed(value: Lanes, count: Lanes, bits: int) -> Lanes:
    return value >> (select(count < bits, count, -1) & bits - 1)


def rotate(value: Lanes, count: Lanes, bits: int) -> Lanes:
    return value << (count & bits - 1) | value >> (-count & bits - 1)


def rotate_bytes(quad: Lanes, count: Lanes) -> Lanes:
    return quad[BYTE_NUMBERS + (count & 15) & 15]


def shift_bytes_left(quad: Lanes, count: Lanes) -> Lanes:
    source = BYTE_NUMBERS + (count & 31)
    return select(source < 16, quad[source & 15], 0)


def shift_bytes_right(quad: Lanes, count: Lanes) -> Lanes:
    source = BYTE_NUMBERS - (count & 31)
    return select(source > -1, quad[source & 15], 0)


def shift_bits_left(quad: Lanes, count: Lanes, entering: Lanes) -> Lanes:
    """Each word takes bits from its right neighbour, and the last from word 0 of `entering`."""
    neighbours = gather([quad, entering], constant([1, 2, 3, 4]))
    return quad << count | neighbours >> 1 >> 31 - count


def shift_bits_right(quad: Lanes, count: Lanes) -> Lanes:
    neighbours = gather([quad, ZEROS], constant([4, 0, 1, 2]))
    return quad >> count | wrap(neighbours << 1, 32) << 31 - count


ZEROS = constant([0] * 4)


@instruction(RR, 0x05B, Unit.FX3)
def shl(ra: Words, rb: Words) -> Words:
    """Shift each word left."""
    return shift_left(ra, rb & 63, 32)


@instruction(RI7_LEFT, 0x07B, Unit.FX3)
def shli(ra: Words, imm: Scalar) -> Words:
    """Shift each word left by an immediate."""
    return shift_left(ra, imm & 63, 32)


@instruction(RR, 0x058, Unit.FX3)
def rot(ra: Words, rb: Words) -> Words:
    """Rotate each word left."""
    return rotate(ra, rb, 32)


@instruction(RI7, 0x078, Unit.FX3)
def roti(ra: Words, imm: Scalar) -> Words:
    """Rotate each word left by an immediate."""
    return rotate(ra, imm, 32)


@instruction(RR, 0x059, Unit.FX3)
def rotm(ra: Words, rb: Words) -> Words:
    """Shift each word right by minus rb, unsigned."""
    return shift_right(ra, -rb & 63, 32)


@instruction(RI7_RIGHT, 0x079, Unit.FX3)
def rotmi(ra: Words, imm: Scalar) -> Words:
    """Shift each word right by minus an immediate, unsigned."""
    return shift_right(ra, -imm & 63, 32)


@instruction(RR, 0x05A, Unit.FX3)
def rotma(ra: SignedWords, rb: Words) -> Words:
    """Shift each word right by minus rb, signed."""
    return shift_right_signed(ra, -rb & 63, 32)


@instruction(RI7_RIGHT, 0x07A, Unit.FX3)
def rotmai(ra: SignedWords, imm: Scalar) -> Words:
    """Shift each word right by minus an immediate, signed."""
    return shift_right_signed(ra, -imm & 63, 32)


@instruction(RR, 0x05F, Unit.FX3)
def shlh(ra: Halves, rb: Halves) -> Halves:
    """Shift each halfword left."""
    return shift_left(ra, rb & 31, 16)


@instruction(RI7_LEFT, 0x07F, Unit.FX3)
def shlhi(ra: Halves, imm: Scalar) -> Halves:
    """Shift each halfword left by an immediate."""
    return shift_left(ra, imm & 31, 16)


@instruction(RR, 0x05C, Unit.FX3)
def roth(ra: Halves, rb: Halves) -> Halves:
    """Rotate each halfword left."""
    return rotate(ra, rb, 16)


@instruction(RI7, 0x07C, Unit.FX3)
def rothi(ra: Halves, imm: Scalar) -> Halves:
    """Rotate each halfword left by an immediate."""
    return rotate(ra, imm, 16)


@instruction(RR, 0x05D, Unit.FX3)
def rothm(ra: Halves, rb: Halves) -> Halves:
    """Shift each halfword right by minus rb, unsigned."""
    return shift_right(ra, -rb & 31, 16)


@instruction(RI7_SHORT_RIGHT, 0x07D, Unit.FX3)
def rothmi(ra: Halves, imm: Scalar) -> Halves:
    """Shift each halfword right by minus an immediate, unsigned."""
    return shift_right(ra, -imm & 31, 16)


@instruction(RR, 0x05E, Unit.FX3)
def rotmah(ra: SignedHalves, rb: Halves) -> Halves:
    """Shift each halfword right by minus rb, signed."""
    return shift_right_signed(ra, -rb & 31, 16)


@instruction(RI7_SHORT_RIGHT, 0x07E, Unit.FX3)
def rotmahi(ra: SignedHalves, imm: Scalar) -> Halves:
    """Shift each halfword right by minus an immediate, signed."""
    return shift_right_signed(ra, -imm & 31, 16)


@instruction(RR, 0x1DB, Unit.SHUF)
def shlqbi(ra: Words, rb: Words) -> Words:
    """Shift the quadword left by up to 7 bits."""
    return shift_bits_left(ra, rb[0] & 7, ZEROS)


@instruction(RI7, 0x1FB, Unit.SHUF)
def shlqbii(ra: Words, imm: Scalar) -> Words:
    """Shift the quadword left by an immediate of up to 7 bits."""
    return shift_bits_left(ra, imm & 7, ZEROS)


@instruction(RR, 0x1DF, Unit.SHUF)
def shlqby(ra: Bytes, rb: Words) -> Bytes:
    """Shift the quadword left by bytes."""
    return shift_bytes_left(ra, rb[0])


@instruction(RI7_LEFT, 0x1FF, Unit.SHUF)
def shlqbyi(ra: Bytes, imm: Scalar) -> Bytes:
    """Shift the quadword left by an immediate number of bytes."""
    return shift_bytes_left(ra, imm)


@instruction(RR, 0x1CF, Unit.SHUF)
def shlqbybi(ra: Bytes, rb: Words) -> Bytes:
    """Shift the quadword left by the whole bytes of a count of bits."""
    return shift_bytes_left(ra, rb[0] >> 3)


@instruction(RR, 0x1D8, Unit.SHUF)
def rotqbi(ra: Words, rb: Words) -> Words:
    """Rotate the quadword left by up to 7 bits."""
    return shift_bits_left(ra, rb[0] & 7, ra)


@instruction(RI7, 0x1F8, Unit.SHUF)
def rotqbii(ra: Words, imm: Scalar) -> Words:
    """Rotate the quadword left by an immediate of up to 7 bits."""
    return shift_bits_left(ra, imm & 7, ra)


@instruction(RR, 0x1DC, Unit.SHUF)
def rotqby(ra: Bytes, rb: Words) -> Bytes:
    """Rotate the quadword left by bytes."""
    return rotate_bytes(ra, rb[0])


@instruction(RI7, 0x1FC, Unit.SHUF)
def rotqbyi(ra: Bytes, imm: Scalar) -> Bytes:
    """Rotate the quadword left by an immediate number of bytes."""
    return rotate_bytes(ra, imm)


@instruction(RR, 0x1CC, Unit.SHUF)
def rotqbybi(ra: Bytes, rb: Words) -> Bytes:
    """Rotate the quadword left by the whole bytes of a count of bits."""
    return rotate_bytes(ra, rb[0] >> 3)


@instruction(RR, 0x1D9, Unit.SHUF)
def rotqmbi(ra: Words, rb: Words) -> Words:
    """Shift the quadword right by minus rb, up to 7 bits."""
    return shift_bits_right(ra, -rb[0] & 7)


@instruction(RI7, 0x1F9, Unit.SHUF)
def rotqmbii(ra: Words, imm: Scalar) -> Words:
    """Shift the quadword right by minus an immediate, up to 7 bits."""
    return shift_bits_right(ra, -imm & 7)


@instruction(RR, 0x1DD, Unit.SHUF)
def rotqmby(ra: Bytes, rb: Words) -> Bytes:
    """Shift the quadword right by minus rb bytes."""
    return shift_bytes_right(ra, -rb[0])


@instruction(RI7_SHORT_RIGHT, 0x1FD, Unit.SHUF)
def rotqmbyi(ra: Bytes, imm: Scalar) -> Bytes:
    """Shift the quadword right by minus an immediate number of bytes."""
    return shift_bytes_right(ra, -imm)


@instruction(RR, 0x1CD, Unit.SHUF)
def rotqmbybi(ra: Bytes, rb: Words) -> Bytes:
    """Shift the quadword right by minus the whole bytes of a count of bits."""
    return shift_bytes_right(ra, -(rb[0] >> 3))
