"""Branches, hints, halts, stops and channels."""

from spulab.isa.definition import Branch, Flow, Hint, Meaning, Unit
from spulab.isa.instructions.slots import preferred
from spulab.isa.lanes import Lanes, Opaque, Quad, constant, equal, pack, view, wrap
from spulab.isa.operands import (
    ABSOLUTE,
    FALSE_RI10,
    FALSE_RR,
    FALSE_RT,
    FROM_CHANNEL,
    FROM_SPR,
    HINT_ABSOLUTE,
    HINT_REGISTER,
    HINT_RELATIVE,
    NO_OPERANDS,
    OPTIONAL_RA,
    RA_ONLY,
    RELATIVE,
    RR,
    RT_ABSOLUTE,
    RT_RA,
    RT_RELATIVE,
    STOP_CODE,
    TO_CHANNEL,
    TO_SPR,
)
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.isa.tracing import Halves, Scalar, SignedWords, Words, instruction


def code_address(address: Lanes) -> Lanes:
    return address & LOCAL_STORE_SIZE - 4


def jump(target: Lanes, *, when: Lanes | None = None) -> Meaning:
    return Meaning(branch=Branch(code_address(target), when))


def call(target: Lanes, pc: Lanes, *, when: Lanes | None = None) -> Meaning:
    link = pack(preferred(code_address(pc + 4)), 32)
    return Meaning(result=link, branch=Branch(code_address(target), when))


def hint(branch: Lanes, target: Lanes) -> Meaning:
    return Meaning(hint=Hint(code_address(branch), code_address(target)))


def machine_state(name: str) -> Lanes:
    return view(Opaque(name, ()), 32)[0]


@instruction(RELATIVE, 0x190, Unit.BR)
def br(target: Scalar) -> Meaning:
    """Branch to a relative address."""
    return jump(target)


@instruction(ABSOLUTE, 0x180, Unit.BR)
def bra(target: Scalar) -> Meaning:
    """Branch to an absolute address."""
    return jump(target)


@instruction(RT_RELATIVE, 0x198, Unit.BR)
def brsl(target: Scalar, pc: Scalar) -> Meaning:
    """Branch to a relative address, and put the return address in rt."""
    return call(target, pc)


@instruction(RT_ABSOLUTE, 0x188, Unit.BR)
def brasl(target: Scalar, pc: Scalar) -> Meaning:
    """Branch to an absolute address, and put the return address in rt."""
    return call(target, pc)


@instruction(RT_RELATIVE, 0x100, Unit.BR)
def brz(rt: Words, target: Scalar) -> Meaning:
    """Branch if rt's preferred word is zero."""
    return jump(target, when=equal(rt[0], 0))


@instruction(RT_RELATIVE, 0x108, Unit.BR)
def brnz(rt: Words, target: Scalar) -> Meaning:
    """Branch if rt's preferred word is not zero."""
    return jump(target, when=rt[0])


@instruction(RT_RELATIVE, 0x110, Unit.BR)
def brhz(rt: Halves, target: Scalar) -> Meaning:
    """Branch if rt's preferred halfword is zero."""
    return jump(target, when=equal(rt[1], 0))


@instruction(RT_RELATIVE, 0x118, Unit.BR)
def brhnz(rt: Halves, target: Scalar) -> Meaning:
    """Branch if rt's preferred halfword is not zero."""
    return jump(target, when=rt[1])


@instruction(RA_ONLY, 0x1A8, Unit.BR)
def bi(ra: Words) -> Meaning:
    """Branch to ra."""
    return jump(ra[0])


@instruction(RT_RA, 0x1A9, Unit.BR)
def bisl(ra: Words, pc: Scalar) -> Meaning:
    """Branch to ra, and put the return address in rt."""
    return call(ra[0], pc)


@instruction(RT_RA, 0x1AB, Unit.BR)
def bisled(ra: Words, pc: Scalar) -> Meaning:
    """Put the return address in rt, and branch to ra if an event is pending."""
    return call(ra[0], pc, when=machine_state("event_pending"))


@instruction(OPTIONAL_RA, 0x1AA, Unit.BR)
def iret(ra: Quad) -> Meaning:
    """Return from an interrupt, to SRR0. It waits for ra but ignores its value."""
    return jump(machine_state("srr0"))


@instruction(RT_RA, 0x128, Unit.BR)
def biz(rt: Words, ra: Words) -> Meaning:
    """Branch to ra if rt's preferred word is zero."""
    return jump(ra[0], when=equal(rt[0], 0))


@instruction(RT_RA, 0x129, Unit.BR)
def binz(rt: Words, ra: Words) -> Meaning:
    """Branch to ra if rt's preferred word is not zero."""
    return jump(ra[0], when=rt[0])


@instruction(RT_RA, 0x12A, Unit.BR)
def bihz(rt: Halves, ra: Words) -> Meaning:
    """Branch to ra if rt's preferred halfword is zero."""
    return jump(ra[0], when=equal(rt[1], 0))


@instruction(RT_RA, 0x12B, Unit.BR)
def bihnz(rt: Halves, ra: Words) -> Meaning:
    """Branch to ra if rt's preferred halfword is not zero."""
    return jump(ra[0], when=rt[1])


@instruction(HINT_REGISTER, 0x1AC, Unit.HINT, feature=False)
def hbr(branch: Scalar, ra: Words) -> Meaning:
    """Hint that a branch goes to ra."""
    return hint(branch, ra[0])


@instruction(HINT_ABSOLUTE, 0x080, Unit.HINT)
def hbra(branch: Scalar, target: Scalar) -> Meaning:
    """Hint that a branch goes to an absolute address."""
    return hint(branch, target)


@instruction(HINT_RELATIVE, 0x090, Unit.HINT)
def hbrr(branch: Scalar, target: Scalar) -> Meaning:
    """Hint that a branch goes to a relative address."""
    return hint(branch, target)


@instruction(NO_OPERANDS, 0x1AC, Unit.HINT, feature=True)
def hbrp() -> Meaning:
    """Leave the local store free for a cycle, to fetch the instructions that follow."""
    return Meaning()


@instruction(FALSE_RR, 0x3D8, Unit.FX2)
def heq(ra: Words, rb: Words) -> Meaning:
    """Halt if ra equals rb."""
    return Meaning(halt=equal(ra[0], rb[0]))


@instruction(FALSE_RI10, 0x3F8, Unit.FX2)
def heqi(ra: SignedWords, imm: Scalar) -> Meaning:
    """Halt if ra equals an immediate."""
    return Meaning(halt=equal(ra[0], imm))


@instruction(FALSE_RR, 0x258, Unit.FX2)
def hgt(ra: SignedWords, rb: SignedWords) -> Meaning:
    """Halt if ra is greater than rb, signed."""
    return Meaning(halt=ra[0] > rb[0])


@instruction(FALSE_RI10, 0x278, Unit.FX2)
def hgti(ra: SignedWords, imm: Scalar) -> Meaning:
    """Halt if ra is greater than an immediate, signed."""
    return Meaning(halt=ra[0] > imm)


@instruction(FALSE_RR, 0x2D8, Unit.FX2)
def hlgt(ra: Words, rb: Words) -> Meaning:
    """Halt if ra is greater than rb, unsigned."""
    return Meaning(halt=ra[0] > rb[0])


@instruction(FALSE_RI10, 0x2F8, Unit.FX2)
def hlgti(ra: Words, imm: Scalar) -> Meaning:
    """Halt if ra is greater than an immediate, unsigned."""
    return Meaning(halt=ra[0] > wrap(imm, 32))


@instruction(FALSE_RT, 0x201, Unit.NOP)
def nop() -> Meaning:
    """Do nothing in the even pipe."""
    return Meaning()


@instruction(NO_OPERANDS, 0x001, Unit.LNOP)
def lnop() -> Meaning:
    """Do nothing in the odd pipe."""
    return Meaning()


@instruction(STOP_CODE, 0x000, Unit.BR, flow=Flow.STOP)
def stop(imm: Scalar) -> Meaning:
    """Stop, and signal a code to the host."""
    return Meaning(action=Opaque("stop", (imm,)))


@instruction(RR, 0x140, Unit.BR, flow=Flow.STOP)
def stopd(rt: Quad, ra: Quad, rb: Quad) -> Meaning:
    """Wait for three registers, and stop with the code 0x3FFF."""
    return Meaning(action=Opaque("stop", (constant(0x3FFF),)))


@instruction(NO_OPERANDS, 0x002, Unit.BR, flow=Flow.SYNC, feature=False)
def sync() -> Meaning:
    """Finish all stores, and fetch the next instruction anew."""
    return Meaning()


@instruction(NO_OPERANDS, 0x002, Unit.BR, flow=Flow.SYNC, feature=True)
def syncc() -> Meaning:
    """Finish all stores and channel writes, and fetch the next instruction anew."""
    return Meaning()


@instruction(NO_OPERANDS, 0x003, Unit.BR)
def dsync() -> Meaning:
    """Finish all loads, stores and channel accesses."""
    return Meaning()


@instruction(FROM_CHANNEL, 0x00D, Unit.SPR)
def rdch(channel: Scalar) -> Quad:
    """Read a channel, waiting until it has data."""
    return Opaque("rdch", (channel,))


@instruction(FROM_CHANNEL, 0x00F, Unit.SPR)
def rchcnt(channel: Scalar) -> Quad:
    """How often a channel can be used without waiting."""
    return Opaque("rchcnt", (channel,))


@instruction(TO_CHANNEL, 0x10D, Unit.SPR)
def wrch(channel: Scalar, rt: Quad) -> Meaning:
    """Write rt to a channel, waiting until it has room."""
    return Meaning(action=Opaque("wrch", (channel, rt)))


@instruction(FROM_SPR, 0x00C, Unit.SPR)
def mfspr(spr: Scalar) -> Quad:
    """Read a special-purpose register. The Cell has none, so it gives zero."""
    return pack(constant(0), 32)


@instruction(TO_SPR, 0x10C, Unit.SPR)
def mtspr(spr: Scalar, rt: Quad) -> Meaning:
    """Write a special-purpose register. The Cell has none, so it does nothing."""
    return Meaning()
