"""Bitwise operations and integer comparisons."""

from spulab.isa.definition import Unit
from spulab.isa.instructions.slots import preferred
from spulab.isa.lanes import equal, wrap
from spulab.isa.operands import RI10, RR, RRR, RT_RA
from spulab.isa.tracing import (
    Bytes,
    Halves,
    Scalar,
    SignedBytes,
    SignedHalves,
    SignedWords,
    Words,
    instruction,
)


@instruction(RR, 0x0C1, Unit.FX2)
def and_(ra: Words, rb: Words) -> Words:
    """And."""
    return ra & rb


@instruction(RR, 0x2C1, Unit.FX2)
def andc(ra: Words, rb: Words) -> Words:
    """And with the complement of rb."""
    return ra & ~rb


@instruction(RR, 0x0C9, Unit.FX2)
def nand(ra: Words, rb: Words) -> Words:
    """The complement of and."""
    return ~(ra & rb)


@instruction(RR, 0x041, Unit.FX2)
def or_(ra: Words, rb: Words) -> Words:
    """Or."""
    return ra | rb


@instruction(RR, 0x2C9, Unit.FX2)
def orc(ra: Words, rb: Words) -> Words:
    """Or with the complement of rb."""
    return ra | ~rb


@instruction(RR, 0x049, Unit.FX2)
def nor(ra: Words, rb: Words) -> Words:
    """The complement of or."""
    return ~(ra | rb)


@instruction(RR, 0x241, Unit.FX2)
def xor(ra: Words, rb: Words) -> Words:
    """Exclusive or."""
    return ra ^ rb


@instruction(RR, 0x249, Unit.FX2)
def eqv(ra: Words, rb: Words) -> Words:
    """The complement of exclusive or."""
    return ~(ra ^ rb)


@instruction(RRR, 0x400, Unit.FX2)
def selb(ra: Words, rb: Words, rc: Words) -> Words:
    """Take each bit from rb where rc has a one, and from ra elsewhere."""
    return rb & rc | ra & ~rc


@instruction(RT_RA, 0x1F0, Unit.SHUF)
def orx(ra: Words) -> Words:
    """Or the four words into the preferred slot, and clear the rest."""
    return preferred(ra[0] | ra[1] | ra[2] | ra[3])


@instruction(RI10, 0x0A0, Unit.FX2)
def andi(ra: Words, imm: Scalar) -> Words:
    """And each word with an immediate."""
    return ra & imm


@instruction(RI10, 0x0A8, Unit.FX2)
def andhi(ra: Halves, imm: Scalar) -> Halves:
    """And each halfword with an immediate."""
    return ra & imm


@instruction(RI10, 0x0B0, Unit.FX2)
def andbi(ra: Bytes, imm: Scalar) -> Bytes:
    """And each byte with an immediate."""
    return ra & imm


@instruction(RI10, 0x020, Unit.FX2)
def ori(ra: Words, imm: Scalar) -> Words:
    """Or each word with an immediate."""
    return ra | imm


@instruction(RI10, 0x028, Unit.FX2)
def orhi(ra: Halves, imm: Scalar) -> Halves:
    """Or each halfword with an immediate."""
    return ra | imm


@instruction(RI10, 0x030, Unit.FX2)
def orbi(ra: Bytes, imm: Scalar) -> Bytes:
    """Or each byte with an immediate."""
    return ra | imm


@instruction(RI10, 0x220, Unit.FX2)
def xori(ra: Words, imm: Scalar) -> Words:
    """Exclusive or each word with an immediate."""
    return ra ^ imm


@instruction(RI10, 0x228, Unit.FX2)
def xorhi(ra: Halves, imm: Scalar) -> Halves:
    """Exclusive or each halfword with an immediate."""
    return ra ^ imm


@instruction(RI10, 0x230, Unit.FX2)
def xorbi(ra: Bytes, imm: Scalar) -> Bytes:
    """Exclusive or each byte with an immediate."""
    return ra ^ imm


@instruction(RR, 0x3C0, Unit.FX2)
def ceq(ra: Words, rb: Words) -> Words:
    """All ones in each word where ra equals rb."""
    return equal(ra, rb)


@instruction(RI10, 0x3E0, Unit.FX2)
def ceqi(ra: Words, imm: Scalar) -> Words:
    """All ones in each word that equals an immediate."""
    return equal(ra, wrap(imm, 32))


@instruction(RR, 0x240, Unit.FX2)
def cgt(ra: SignedWords, rb: SignedWords) -> Words:
    """All ones in each word where ra is greater than rb, signed."""
    return ra > rb


@instruction(RI10, 0x260, Unit.FX2)
def cgti(ra: SignedWords, imm: Scalar) -> Words:
    """All ones in each word that is greater than an immediate, signed."""
    return ra > imm


@instruction(RR, 0x2C0, Unit.FX2)
def clgt(ra: Words, rb: Words) -> Words:
    """All ones in each word where ra is greater than rb, unsigned."""
    return ra > rb


@instruction(RI10, 0x2E0, Unit.FX2)
def clgti(ra: Words, imm: Scalar) -> Words:
    """All ones in each word that is greater than an immediate, unsigned."""
    return ra > wrap(imm, 32)


@instruction(RR, 0x3C8, Unit.FX2)
def ceqh(ra: Halves, rb: Halves) -> Halves:
    """All ones in each halfword where ra equals rb."""
    return equal(ra, rb)


@instruction(RI10, 0x3E8, Unit.FX2)
def ceqhi(ra: Halves, imm: Scalar) -> Halves:
    """All ones in each halfword that equals an immediate."""
    return equal(ra, wrap(imm, 16))


@instruction(RR, 0x248, Unit.FX2)
def cgth(ra: SignedHalves, rb: SignedHalves) -> Halves:
    """All ones in each halfword where ra is greater than rb, signed."""
    return ra > rb


@instruction(RI10, 0x268, Unit.FX2)
def cgthi(ra: SignedHalves, imm: Scalar) -> Halves:
    """All ones in each halfword that is greater than an immediate, signed."""
    return ra > imm


@instruction(RR, 0x2C8, Unit.FX2)
def clgth(ra: Halves, rb: Halves) -> Halves:
    """All ones in each halfword where ra is greater than rb, unsigned."""
    return ra > rb


@instruction(RI10, 0x2E8, Unit.FX2)
def clgthi(ra: Halves, imm: Scalar) -> Halves:
    """All ones in each halfword that is greater than an immediate, unsigned."""
    return ra > wrap(imm, 16)


@instruction(RR, 0x3D0, Unit.FX2)
def ceqb(ra: Bytes, rb: Bytes) -> Bytes:
    """All ones in each byte where ra equals rb."""
    return equal(ra, rb)


@instruction(RI10, 0x3F0, Unit.FX2)
def ceqbi(ra: Bytes, imm: Scalar) -> Bytes:
    """All ones in each byte that equals an immediate."""
    return equal(ra, wrap(imm, 8))


@instruction(RR, 0x250, Unit.FX2)
def cgtb(ra: SignedBytes, rb: SignedBytes) -> Bytes:
    """All ones in each byte where ra is greater than rb, signed."""
    return ra > rb


@instruction(RI10, 0x270, Unit.FX2)
def cgtbi(ra: SignedBytes, imm: Scalar) -> Bytes:
    """All ones in each byte that is greater than an immediate, signed."""
    return ra > wrap(imm, 8, signed=True)


@instruction(RR, 0x2D0, Unit.FX2)
def clgtb(ra: Bytes, rb: Bytes) -> Bytes:
    """All ones in each byte where ra is greater than rb, unsigned."""
    return ra > rb


@instruction(RI10, 0x2F0, Unit.FX2)
def clgtbi(ra: Bytes, imm: Scalar) -> Bytes:
    """All ones in each byte that is greater than an immediate, unsigned."""
    return ra > wrap(imm, 8)
