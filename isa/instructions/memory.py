"""Loads and stores. An address loses its low four bits, and wraps around the local store."""

from spulab.isa.definition import Meaning, Store, Unit
from spulab.isa.lanes import Lanes, Load, Quad
from spulab.isa.operands import RI10_DISPLACED, RR, RT_ABSOLUTE, RT_RELATIVE
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.isa.tracing import Scalar, Words, instruction


def load(address: Lanes) -> Quad:
    return Load(address & LOCAL_STORE_SIZE - 16)


def store(value: Quad, address: Lanes) -> Meaning:
    return Meaning(store=Store(address & LOCAL_STORE_SIZE - 16, value))


@instruction(RI10_DISPLACED, 0x1A0, Unit.LS)
def lqd(ra: Words, imm: Scalar) -> Quad:
    """Load the quadword at ra plus a displacement."""
    return load(ra[0] + imm)


@instruction(RR, 0x1C4, Unit.LS)
def lqx(ra: Words, rb: Words) -> Quad:
    """Load the quadword at ra plus rb."""
    return load(ra[0] + rb[0])


@instruction(RT_ABSOLUTE, 0x184, Unit.LS)
def lqa(target: Scalar) -> Quad:
    """Load the quadword at an absolute address."""
    return load(target)


@instruction(RT_RELATIVE, 0x19C, Unit.LS)
def lqr(target: Scalar) -> Quad:
    """Load the quadword at a relative address."""
    return load(target)


@instruction(RI10_DISPLACED, 0x120, Unit.LS)
def stqd(rt: Quad, ra: Words, imm: Scalar) -> Meaning:
    """Store rt at ra plus a displacement."""
    return store(rt, ra[0] + imm)


@instruction(RR, 0x144, Unit.LS)
def stqx(rt: Quad, ra: Words, rb: Words) -> Meaning:
    """Store rt at ra plus rb."""
    return store(rt, ra[0] + rb[0])


@instruction(RT_ABSOLUTE, 0x104, Unit.LS)
def stqa(rt: Quad, target: Scalar) -> Meaning:
    """Store rt at an absolute address."""
    return store(rt, target)


@instruction(RT_RELATIVE, 0x11C, Unit.LS)
def stqr(rt: Quad, target: Scalar) -> Meaning:
    """Store rt at a relative address."""
    return store(rt, target)
