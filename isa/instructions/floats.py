"""Floating point. Each meaning is an opaque operation with the instruction's name."""

from spulab.isa.definition import Meaning, Unit
from spulab.isa.lanes import Opaque, Quad
from spulab.isa.operands import FALSE_RT_RA, RI7, RI8_TO_FLOAT, RI8_TO_INTEGER, RR, RRR, RT_ONLY, RT_RA
from spulab.isa.tracing import Scalar, instruction


@instruction(RR, 0x2C4, Unit.FP6)
def fa(ra: Quad, rb: Quad) -> Quad:
    """Add singles."""
    return Opaque("fa", (ra, rb))


@instruction(RR, 0x2C5, Unit.FP6)
def fs(ra: Quad, rb: Quad) -> Quad:
    """Subtract singles: ra - rb."""
    return Opaque("fs", (ra, rb))


@instruction(RR, 0x2C6, Unit.FP6)
def fm(ra: Quad, rb: Quad) -> Quad:
    """Multiply singles."""
    return Opaque("fm", (ra, rb))


@instruction(RRR, 0x700, Unit.FP6)
def fma(ra: Quad, rb: Quad, rc: Quad) -> Quad:
    """Multiply and add singles: ra * rb + rc."""
    return Opaque("fma", (ra, rb, rc))


@instruction(RRR, 0x780, Unit.FP6)
def fms(ra: Quad, rb: Quad, rc: Quad) -> Quad:
    """Multiply and subtract singles: ra * rb - rc."""
    return Opaque("fms", (ra, rb, rc))


@instruction(RRR, 0x680, Unit.FP6)
def fnms(ra: Quad, rb: Quad, rc: Quad) -> Quad:
    """Multiply and subtract singles, negated: rc - ra * rb."""
    return Opaque("fnms", (ra, rb, rc))


@instruction(RT_RA, 0x1B8, Unit.SHUF)
def frest(ra: Quad) -> Quad:
    """Estimate each single's reciprocal, for fi."""
    return Opaque("frest", (ra,))


@instruction(RT_RA, 0x1B9, Unit.SHUF)
def frsqest(ra: Quad) -> Quad:
    """Estimate the reciprocal square root of each single's magnitude, for fi."""
    return Opaque("frsqest", (ra,))


@instruction(RR, 0x3D4, Unit.FP7)
def fi(ra: Quad, rb: Quad) -> Quad:
    """Interpolate the estimate in rb at ra."""
    return Opaque("fi", (ra, rb))


@instruction(RI8_TO_FLOAT, 0x3B4, Unit.FP7)
def csflt(ra: Quad, imm: Scalar) -> Quad:
    """Convert signed words to singles, and divide by 2 to the immediate."""
    return Opaque("csflt", (ra, imm))


@instruction(RI8_TO_FLOAT, 0x3B6, Unit.FP7)
def cuflt(ra: Quad, imm: Scalar) -> Quad:
    """Convert unsigned words to singles, and divide by 2 to the immediate."""
    return Opaque("cuflt", (ra, imm))


@instruction(RI8_TO_INTEGER, 0x3B0, Unit.FP7)
def cflts(ra: Quad, imm: Scalar) -> Quad:
    """Multiply singles by 2 to the immediate, and convert to signed words, saturating."""
    return Opaque("cflts", (ra, imm))


@instruction(RI8_TO_INTEGER, 0x3B2, Unit.FP7)
def cfltu(ra: Quad, imm: Scalar) -> Quad:
    """Multiply singles by 2 to the immediate, and convert to unsigned words, saturating."""
    return Opaque("cfltu", (ra, imm))


@instruction(RR, 0x3C2, Unit.FX2)
def fceq(ra: Quad, rb: Quad) -> Quad:
    """All ones in each single where ra equals rb."""
    return Opaque("fceq", (ra, rb))


@instruction(RR, 0x3CA, Unit.FX2)
def fcmeq(ra: Quad, rb: Quad) -> Quad:
    """All ones in each single where the magnitudes are equal."""
    return Opaque("fcmeq", (ra, rb))


@instruction(RR, 0x2C2, Unit.FX2)
def fcgt(ra: Quad, rb: Quad) -> Quad:
    """All ones in each single where ra is greater than rb."""
    return Opaque("fcgt", (ra, rb))


@instruction(RR, 0x2CA, Unit.FX2)
def fcmgt(ra: Quad, rb: Quad) -> Quad:
    """All ones in each single where ra has the greater magnitude."""
    return Opaque("fcmgt", (ra, rb))


@instruction(RR, 0x2CC, Unit.FPD)
def dfa(ra: Quad, rb: Quad) -> Quad:
    """Add doubles."""
    return Opaque("dfa", (ra, rb))


@instruction(RR, 0x2CD, Unit.FPD)
def dfs(ra: Quad, rb: Quad) -> Quad:
    """Subtract doubles: ra - rb."""
    return Opaque("dfs", (ra, rb))


@instruction(RR, 0x2CE, Unit.FPD)
def dfm(ra: Quad, rb: Quad) -> Quad:
    """Multiply doubles."""
    return Opaque("dfm", (ra, rb))


@instruction(RR, 0x35C, Unit.FPD)
def dfma(ra: Quad, rb: Quad, rt: Quad) -> Quad:
    """Multiply and add doubles: ra * rb + rt."""
    return Opaque("dfma", (ra, rb, rt))


@instruction(RR, 0x35D, Unit.FPD)
def dfms(ra: Quad, rb: Quad, rt: Quad) -> Quad:
    """Multiply and subtract doubles: ra * rb - rt."""
    return Opaque("dfms", (ra, rb, rt))


@instruction(RR, 0x35E, Unit.FPD)
def dfnms(ra: Quad, rb: Quad, rt: Quad) -> Quad:
    """Multiply and subtract doubles, negated: -(ra * rb - rt)."""
    return Opaque("dfnms", (ra, rb, rt))


@instruction(RR, 0x35F, Unit.FPD)
def dfnma(ra: Quad, rb: Quad, rt: Quad) -> Quad:
    """Multiply and add doubles, negated: -(ra * rb + rt)."""
    return Opaque("dfnma", (ra, rb, rt))


@instruction(RT_RA, 0x3B8, Unit.FPD)
def fesd(ra: Quad) -> Quad:
    """Extend the singles in words 0 and 2 to doubles."""
    return Opaque("fesd", (ra,))


@instruction(RT_RA, 0x3B9, Unit.FPD)
def frds(ra: Quad) -> Quad:
    """Round doubles to singles, in words 0 and 2."""
    return Opaque("frds", (ra,))


@instruction(RR, 0x3C3, Unit.FPD, powerxcell_only=True)
def dfceq(ra: Quad, rb: Quad) -> Quad:
    """All ones in each double where ra equals rb."""
    return Opaque("dfceq", (ra, rb))


@instruction(RR, 0x3CB, Unit.FPD, powerxcell_only=True)
def dfcmeq(ra: Quad, rb: Quad) -> Quad:
    """All ones in each double where the magnitudes are equal."""
    return Opaque("dfcmeq", (ra, rb))


@instruction(RR, 0x2C3, Unit.FPD, powerxcell_only=True)
def dfcgt(ra: Quad, rb: Quad) -> Quad:
    """All ones in each double where ra is greater than rb."""
    return Opaque("dfcgt", (ra, rb))


@instruction(RR, 0x2CB, Unit.FPD, powerxcell_only=True)
def dfcmgt(ra: Quad, rb: Quad) -> Quad:
    """All ones in each double where ra has the greater magnitude."""
    return Opaque("dfcmgt", (ra, rb))


@instruction(RI7, 0x3BF, Unit.FPD, powerxcell_only=True)
def dftsv(ra: Quad, imm: Scalar) -> Quad:
    """All ones in each double that is of a special class which the immediate picks."""
    return Opaque("dftsv", (ra, imm))


@instruction(RT_ONLY, 0x398, Unit.FPD)
def fscrrd() -> Quad:
    """Read the floating-point status and control register."""
    return Opaque("fscrrd", ())


@instruction(FALSE_RT_RA, 0x3BA, Unit.FP7)
def fscrwr(ra: Quad) -> Meaning:
    """Write the floating-point status and control register."""
    return Meaning(action=Opaque("fscrwr", (ra,)))
