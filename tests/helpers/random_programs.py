"""Seeded random functions with loops, branches, calls and pointers that overlap, and their comparison."""

import random
import re

import numpy as np

import spulab

DATA, DATA_SIZE = 0x30000, 0x8000

# $3 to $5 are pointers, $6 and $7 pass counts and $8 an index. The rest holds data.
_POINTERS = ("$3", "$4", "$5")
_TWO = ("a", "sf", "xor", "and", "or", "mpyu", "cgt", "rot", "rotqby", "absdb", "addx", "mpyhha", "cg")
_FLOATS = ("fa", "fm", "fs")
_IMMEDIATE = {"ai": (1, -7), "roti": (3, 8, 16), "shli": (2, 8), "rotmi": (-8, -5), "andi": (255, 77)}
_IMMEDIATE |= {"rotqbyi": (4, 0), "ori": (0, 0, 5), "shlqbyi": (0, 3)}


class _Writer:
    def __init__(self, seed, symbolic, size):
        self.random = random.Random(seed)
        self.lines, self.helpers, self.labels = [], [], 0
        self.symbolic, self.size = symbolic, size
        count = self.random.choice((3, 6, 12))
        self.data = ["$9", "$10", *(f"$v{n}" for n in range(count))]
        self.doubles = self.random.random() < 0.15

    def emit(self, *lines):
        self.lines += lines

    def label(self):
        self.labels += 1
        return f"{self.random.choice(('.L', 'at'))}{self.labels}"

    def instruction(self):
        choice, roll = self.random.choice, self.random.random()
        t, a, b, c = (choice(self.data) for _ in range(4))
        if roll < 0.3:
            return f"{choice(_TWO)} {t},{a},{b}"
        if roll < 0.36:
            return f"{choice(('dfa', 'dfma') if self.doubles else _FLOATS)} {t},{a},{b}"
        if roll < 0.5:
            mnemonic = choice(list(_IMMEDIATE))
            return f"{mnemonic} {t},{a},{choice(_IMMEDIATE[mnemonic])}"
        if roll < 0.58:
            return f"{choice(('shufb', 'selb', 'mpya'))} {t},{a},{b},{c}"
        if roll < 0.65:
            return f"lr {t},{a}"
        if roll < 0.68:
            return choice((f"il {t},-3", f"iohl {t},77", f"fsmbi {t},0x3333", f"lqr {t},constant"))
        if roll < 0.72:
            return choice(("nop", "lnop", "hbrp", ".align 3"))
        if roll < 0.77:
            pointer = choice((*_POINTERS, "$8"))
            return f"ai {pointer},{pointer},{choice((16, 16, 32, 4, -16))}"
        kind = choice(("lq", "lq", "stq"))
        if roll < 0.95:
            return f"{kind}d {t},{16 * self.random.randrange(-2, 3)}({choice(_POINTERS)})"
        return choice((f"{kind}x {t},{choice(_POINTERS)},$8", f"{kind}a {t},{DATA + DATA_SIZE // 2}"))

    def straight(self):
        self.emit(*(self.instruction() for _ in range(self.random.randrange(1, self.size))))

    def test(self, target):
        value = self.random.choice(self.data)
        self.emit(f"andi $test,{value},{self.random.choice((1, 3, 15))}")
        self.emit(f"{self.random.choice(('brz', 'brz', 'brnz', 'brhz'))} $test,{target}")

    def choice(self, depth):
        other, end = self.label(), self.label()
        self.test(other)
        self.body(depth + 1)
        self.emit(f"br {end}", f"{other}:")
        self.straight()
        self.emit(f"{end}:")

    def computed_jump(self):
        first, second, branch = self.label(), self.label(), self.label()
        self.emit(f"ila $test,{first}", f"ila $aim,{second}", f"cgti $mask,{self.random.choice(self.data)},0")
        self.emit("selb $aim,$aim,$test,$mask", f"hbr {branch},$aim", f"{branch}: bi $aim", f"{first}:")
        self.straight()
        self.emit(f"{second}:")

    def call(self):
        name, outer = self.label(), self.lines
        self.lines = self.helpers
        self.emit(f"{name}:")
        self.straight()
        self.emit("bi $76")
        self.lines = outer
        self.emit(f"brsl $76,{name}")

    def loop(self, depth):
        shape = self.random.choice(("bottom", "bottom", "bottom", "top", "side", "break", "computed"))
        head, middle, branch, end = (self.label() for _ in range(4))
        counter, step = f"$n{depth}", f"ai $n{depth},$n{depth},-1"
        self.emit(self.random.choice((f"lr {counter},$6", f"lr {counter},$7", f"il {counter},3")))
        if shape == "bottom" and self.random.random() < 0.5:
            self.emit(f"hbrr {branch},{head}")
        self.emit(*[f"br {middle}"] * (shape == "side"), f"{head}:")
        if shape == "computed":
            self.emit(f"ila $test,{head}", f"ila $aim,{end}", f"ceqi $mask,{counter},1")
            self.emit("selb $aim,$test,$aim,$mask", f"hbr {branch},$aim")
        self.emit(*[f"brz {counter},{end}"] * (shape == "top"))
        nested = depth == 0 and shape not in ("computed", "bottom") and self.random.random() < 0.4
        self.body(depth + 1) if nested else self.straight()
        if shape == "break":
            self.test(end)
        self.emit(f"{middle}:", step)
        self.straight()
        self.emit(f"{branch}: br {head}" if shape == "top" else f"{branch}: brnz {counter},{head}", f"{end}:")

    def body(self, depth):
        for _ in range(self.random.randrange(1, 4 - depth)):
            roll = self.random.random()
            if roll < 0.5 and depth < 2:
                self.loop(depth)
            elif roll < 0.62 and depth < 2:
                self.choice(depth)
            elif roll < 0.66:
                self.computed_jump()
            elif roll < 0.72 and not self.symbolic:
                self.call()
            else:
                self.straight()


def random_function(seed, *, symbolic=False, size=14):
    """The source of `f`, and the same with machine registers for the symbolic ones."""
    writer = _Writer(seed, symbolic, size)
    writer.emit(".global f", "f:", *(f"rotqbyi {name},$9,{n + 1}" for n, name in enumerate(writer.data[2:])))
    writer.body(0)
    writer.emit(*(f"xor $9,$9,{name}" for name in writer.data[2:] if writer.random.random() < 0.5), "bi $0")
    text = "\n".join(
        [*writer.lines, *writer.helpers, ".section .rodata", ".align 4", "constant: .long 1,2,3,4\n"]
    )
    plain = text
    names = sorted([*writer.data[2:], "$test", "$aim", "$mask", "$n0", "$n1"], key=len, reverse=True)
    for name, number in zip(names, writer.random.sample(range(11, 75), len(names)), strict=True):
        plain = plain.replace(name, f"${number}")
    return (text if symbolic else plain), plain


def observe(text, *arguments, seed=0, function="f", cpu="cbe", results=72):
    """The run, and all that a caller by the ABI could see of it, with every store that was made."""
    spu = spulab.Spu(spulab.assemble(text), engine="reference", cpu=cpu)
    numbers = np.random.default_rng(seed)
    spu.regs[2:] = numbers.integers(0, 1 << 32, (126, 4), np.uint32)
    spu.mem_write(DATA, numbers.bytes(DATA_SIZE))
    stores = []
    spu.hook_add(spulab.Hook.MEM_WRITE, lambda _, access, address, *rest: stores.append(address))
    run = spu.call(function, *arguments)
    assert run.reason == "return"
    below_the_stack = range(int(spu.regs[1, 0]) - 2000, int(spu.regs[1, 0]))
    stores = [address for address in stores if address not in below_the_stack]
    seen = {"memory": spu.mem_read(DATA, DATA_SIZE), "stores": sorted(stores), "flags": list(spu.fpscr)}
    seen["stack"] = int(spu.regs[1, 0])
    return run, seen | {f"${n}": spu.regs[n].tolist() for n in (*range(3, 3 + results), *range(80, 128))}


def assert_same(before, after, *arguments, **options):
    """Gives both runs."""
    (old, expected), (new, found) = (
        observe(before, *arguments, **options),
        observe(after, *arguments, **options),
    )
    code_addresses = re.findall(r"ila (\$\d+),[^\d]", before) + re.findall(r"hbr [^,]+,(\$\d+)", before)
    different = [name for name in expected if found[name] != expected[name] and name not in code_addresses]
    assert not different, different
    return old, new


def random_arguments(seed, *, overlapping):
    numbers = random.Random(seed)
    middle = DATA + DATA_SIZE // 2
    near = [middle + 4 * numbers.randrange(-12, 12) for _ in _POINTERS]
    pointers = near if overlapping else [DATA + 0x1400, DATA + 0x2A00, DATA + 0x6400]
    return (*pointers, numbers.randrange(1, 5), numbers.randrange(1, 14 if overlapping else 7), 0)
