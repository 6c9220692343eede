"""Seeded random programs that end, and all that two engines must agree on."""

import hashlib
import itertools

import spulab
from spulab.isa.instruction_set import INSTRUCTIONS, Flow, Memory, OperandKind, Unit

COMPUTING = [
    definition
    for definition in INSTRUCTIONS.values()
    if definition.flow is Flow.NONE
    and definition.memory is Memory.NONE
    and (definition.unit is not Unit.SPR or not definition.opaque)
]
_EDGES = (0, 1, 2, 0x7F, 0x80, 0xFF, 0x7FFF, 0x8000, 0xFFFF, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)
_EXPONENTS = (0, 1, 2, 63, 64, 100, 126, 127, 127, 128, 150, 157, 158, 159, 190, 191, 253, 254, 255)


def random_word(rng):
    match rng.randrange(6):
        case 0:
            return rng.choice(_EDGES)
        case 1:
            return rng.randrange(-70, 70) % 2**32
        case 2 | 3:
            fraction = rng.choice((0, 1, 0x7FFFFF, 0x400000, rng.getrandbits(23), rng.getrandbits(23)))
            return rng.getrandbits(1) << 31 | rng.choice(_EXPONENTS) << 23 | fraction
    return rng.getrandbits(32)


def random_instruction(rng, definition, registers, **fixed):
    """As a `.long`, with any bits in its immediate."""
    word = definition.opcode
    for operand in definition.operands:
        if operand.kind is OperandKind.REGISTER:
            word |= operand.encode(fixed.get(operand.name) or rng.choice(registers))
        else:
            word |= rng.getrandbits(32) & operand.mask
    return f".long {word:#x}"


class _Writer:
    """Data is in $3 to $18. $40 points to a scratch area, $41 is a temporary, and loops count from $50."""

    def __init__(self, rng, floats, channels):
        self.rng = rng
        self.labels = (f"L{n}" for n in itertools.count())
        self.functions = []
        self.computing = [d for d in COMPUTING if not d.powerxcell_only and (floats or not d.opaque)]
        self.kinds = [self.compute] * 8 + [self.access] * 4 + [self.shuffle, self.odd_one, self.patch]
        self.kinds += [self.channel] * channels

    def register(self):
        return f"${self.rng.randrange(3, 19)}"

    def compute(self):
        return [random_instruction(self.rng, self.rng.choice(self.computing), range(3, 19))]

    def access(self):
        rng, op = self.rng, self.rng.choice(("lq", "stq"))
        value, other = self.register(), self.register()
        row = [
            f"{rng.choice(('lq', 'stq'))}d {self.register()},{16 * rng.randrange(8)}($41)" for _ in range(4)
        ]
        return rng.choice(
            [
                [f"{op}d {value},{16 * rng.randrange(-8, 8)}($40)"],
                [f"{op}a {value},{0x30000 + 16 * rng.randrange(8)}"],
                [f"andi $41,{other},127", f"{op}x {value},$40,$41"],
                [f"andi $41,{other},63", "a $41,$41,$40", *row],
                [f"lqx {value},{other},{self.register()}"],
                [f"lqd {value},{16 * rng.randrange(-512, 512)}({other})" for _ in range(4)],
                [f"stqr {value},patterns+{16 * rng.randrange(4)}"],
                ["ila $41,patterns", f"stqd {value},{16 * rng.randrange(4)}($41)"],
            ]
        )

    def shuffle(self):
        rng = self.rng
        shuffle = f"shufb {self.register()},{self.register()},{self.register()},"
        make = (
            f"lqr $41,patterns+{16 * rng.randrange(4)}",
            f"cwd $41,4({self.register()})",
            "fsmbi $41,0x5a3",
        )
        return rng.choice([[rng.choice(make), shuffle + "$41"], [shuffle + "$42"]])

    def odd_one(self):
        return [self.rng.choice(("sync", "dsync", "hbrp", "nop", "lnop", f"heqi {self.register()},77"))]

    def patch(self):
        """Changes the immediate of an instruction that follows, with or without a `sync` between."""
        label = next(self.labels)
        return [
            f"lqr $41,{label}",
            f"andi $43,{self.register()},{self.rng.choice((0, 1))}",
            "shli $43,$43,14",
            "xor $41,$41,$43",
            "ila $43," + label,
            self.rng.choice((f"stqr $41,{label}", "stqd $41,0($43)")),
            self.rng.choice(("sync", "lnop")),
            ".align 4",
            f"{label}:",
            *(f"ai {self.register()},{self.register()},4" for _ in range(4)),
        ]

    def channel(self):
        value = self.register()
        get = ["wrch $MFC_LSA,$40", "il $41,0", "wrch $MFC_EAL,$41", "wrch $MFC_TagID,$41", "il $41,64"]
        get += ["wrch $MFC_Size,$41", f"il $41,{self.rng.choice((0x20, 0x40))}", "wrch $MFC_Cmd,$41"]
        wait = ["il $41,1", "wrch $MFC_WrTagMask,$41", "il $41,2", "wrch $MFC_WrTagUpdate,$41"]
        return self.rng.choice(
            [
                [f"wrch $SPU_WrDec,{value}"],
                [f"rdch {value},$SPU_RdDec"],
                [f"rchcnt {value},$MFC_Cmd"],
                [*get, *self.access(), *wait, f"rdch {value},$MFC_RdTagStat"],
            ]
        )

    def hinted(self, branch, target):
        """A branch whose hint is right, wrong, late or missing."""
        rng, label = self.rng, next(self.labels)
        hints = [[], [f"hbrr {label},{target}"], [f"hbra {label},{label}+4"]]
        hints.append([f"ila $44,{target}", f"hbr {label},$44"])
        filler = [line for _ in range(rng.choice((0, 6, 7, 8, 12))) for line in self.compute()]
        return [*rng.choice(hints), *filler, f"{label}: {branch}"]

    def statement(self, depth):
        rng, label = self.rng, next(self.labels)
        kind = rng.randrange(12) if depth < 3 else -1
        if kind == 0:
            counter = f"${50 + depth}"
            again = self.hinted(f"brnz {counter},{label}", label)
            body = self.body(depth + 1, 5)
            return [
                f"il {counter},{rng.randrange(1, 7)}",
                f"{label}:",
                *body,
                f"ai {counter},{counter},-1",
                *again,
            ]
        if kind in (1, 2):
            test = rng.choice(("z", "nz", "hz", "hnz"))
            branch = rng.choice((f"br{test} $45,{label}", f"bi{test} $45,$46", f"br {label}", "bi $46"))
            setup = [f"andi $45,{self.register()},1", f"ila $46,{label}"]
            return [*setup, *self.hinted(branch, label), *self.body(depth + 1, 3), f"{label}:"]
        if kind == 3:
            if not self.functions or rng.random() < 0.5:
                self.functions.append([f"{label}:", *self.body(3, 4), "bi $47"])
            name = rng.choice(self.functions)[0][:-1]
            return [f"ila $46,{name}", *self.hinted(rng.choice((f"brsl $47,{name}", "bisl $47,$46")), name)]
        return rng.choice(self.kinds)()

    def body(self, depth, statements):
        return [line for _ in range(statements) for line in self.statement(depth)]


def random_program(rng, *, statements=25, floats=True, channels=True):
    """A program whose function `f` has loops, branches, calls, hints, and code that changes itself."""
    writer = _Writer(rng, floats, channels)
    lines = ["f: ila $40,0x30000", "lqr $42,patterns", *writer.body(0, statements), "bi $0"]
    lines += itertools.chain(*writer.functions)
    controls = [rng.choice((*range(32), 0x80, 0xC0, 0xE0, 0x55)) for _ in range(64)]
    lines += [".data", ".align 4", "patterns: .byte " + ",".join(map(str, controls))]
    return spulab.assemble("\n".join(lines))


def observe(spu, action):
    """What came of `action()`, which gives a run or raises, and the state that it left."""
    try:
        run = action()
        outcome = run.to_dict(), run.profile.to_dict()["blocks"]
    except spulab.SpuError as error:
        outcome = str(error)
    memory = hashlib.sha256(spu.mem_read(0, 0x40000)).hexdigest()
    return outcome, spu.pc, spu.cycles, spu.regs.tolist(), spu.fpscr.tolist(), memory


def interpreted_blocks(spu):
    return spu._driver.interpreted_blocks
