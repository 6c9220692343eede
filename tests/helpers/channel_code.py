"""Short programs that use channels and the MFC."""

import spulab

PUT, PUTF, PUTL, GET, GETB, GETF, GETL = 0x20, 0x22, 0x24, 0x40, 0x41, 0x42, 0x44
BARRIER, GETLLAR, PUTLLC, PUTLLUC, PUTQLLUC = 0xC0, 0xD0, 0xB4, 0xB0, 0xB8

MACROS = r"""
.macro put channel, value
    ilhu $70, ((\value) >> 16) & 0xffff
    iohl $70, (\value) & 0xffff
    wrch $\channel, $70
.endm
.macro dma command, local, effective, size, tag=0
    put MFC_LSA, \local
    .if (\effective) >> 32
    put MFC_EAH, (\effective)>>32
    .endif
    put MFC_EAL, \effective
    put MFC_Size, \size
    put MFC_TagID, \tag
    put MFC_Cmd, \command
.endm
.macro await tags, condition=2, into=71
    put MFC_WrTagMask, \tags
    put MFC_WrTagUpdate, \condition
    rdch $\into, $MFC_RdTagStat
.endm
"""


def program(body):
    """The body is the function `f`. It may use the macros `put`, `dma` and `await`."""
    return spulab.assemble(f"{MACROS}\nf:\n{body}\nbi $0\n")


def machine(body, *, engine="auto", **host):
    return spulab.Spu(program(body), engine=engine, host=spulab.Host(**host))


def preferred(spu, first, last):
    return spu.regs[first : last + 1, 0].tolist()
