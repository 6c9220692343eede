"""Seeded assembly in the idioms of people: counters in symbols, macros, computed branches, data among code
and odd link registers. `f(data, n)` sums into `$3` and stores to the buffer."""

import random

_STEPS = ("mpyi $20,$20,3", "roti $20,$20,5", "a $21,$21,$20", "xor $20,$20,$21", "rotqbyi $21,$21,4")


class _Author:
    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0
        self.functions, self.data = [], []

    def name(self, stem):
        self.count += 1
        return f"{self.random.choice(('.L', ''))}{stem}{self.count}"

    def work(self):
        return "; ".join(self.random.choices(_STEPS, k=self.random.randint(1, 5)))

    def set_symbol(self, value):
        return self.random.choice((".set I,{}", "I = {}", ".equ I,{}")).format(value)

    def counter(self):
        use = self.random.choice(
            (
                "lqr $22,rows+I",
                "lqa $22,rows+I",
                "lqd $22,I($3)",
                "il $22,I*3+1",
                "ila $22,rows+I; lqd $22,0($22)",
                "rotqbyi $22,$20,I/16",
                "lr $(24+I/16),$20; mpyu $22,$(24+I/16),$21",
            )
        )
        body = f"{use}; mpyi $22,$22,7; a $20,$20,$22\n{self.set_symbol('I+16')}"
        if self.random.random() < 0.5:
            return f"{self.set_symbol(0)}\n.rept 3\n{body}\n.endr"
        macro = self.name("step").lstrip(".")
        return f".macro {macro}\n{body}\n.endm\n{self.set_symbol(0)}\n{macro}\n{self.work()}\n{macro}"

    def jump_table(self):
        table, *cases = (self.name("case") for _ in range(5))
        self.data.append(f"{table}: .long {', '.join(cases)}")
        head = f"andi $22,$20,12; lqr $23,{table}; rotqby $23,$23,$22; bi $23"
        return "\n".join([head, *(f"{case}: {self.work()}" for case in cases)])

    def offset_from_a_label(self):
        label, cell = self.name("into"), self.name("cell")
        self.data.append(f"{cell}: .long {label},0,0,0")
        address = self.random.choice(
            (f"ila $23,{label}", f"lqr $23,{cell}", f"ila $23,{label}; stqd $23,-16($1); lqd $23,-16($1)")
        )
        additions = "; ".join(f"ai $20,$20,{3**n}" for n in range(4))
        return f"{address}; andi $22,$20,12; a $23,$23,$22; bi $23\n{label}: {additions}"

    def data_among_code(self):
        constant, after = self.name("constant"), self.name("after")
        words = ",".join(str(self.random.getrandbits(31)) for _ in range(4))
        return f"lqr $22,{constant}; br {after}\n.align 4\n{constant}: .long {words}\n{after}: a $20,$20,$22"

    def skip(self):
        return self.random.choice(
            ("andi $22,$20,1; brz $22,.+8; ai $20,$20,77", "andi $22,$21,1; brnz $22,1f; ai $20,$20,9; 1:")
        )

    def call(self):
        helper, link = self.name("helper"), self.random.choice((2, 40, 75, 79))
        skips = self.random.random() < 0.25
        self.functions.append(f"{helper}: {self.work()}; {f'ai ${link},${link},4; ' * skips}bi ${link}")
        return f"brsl ${link},{helper}; ai $20,$20,1"

    def loop(self):
        head = self.name("loop")
        return (
            f"lr $30,$4; lr $31,$3\n{head}: lqd $22,0($31); a $20,$20,$22; {self.work()}\n"
            f"stqd $20,256($31); ai $31,$31,16; ai $30,$30,-1; brnz $30,{head}"
        )


def handwritten(seed):
    author = _Author(seed)
    plain = [author.counter, author.counter, author.loop, author.call, author.work, author.skip]
    odd = [author.jump_table, author.offset_from_a_label, author.data_among_code]
    idioms = author.random.choices(plain, k=4) + author.random.sample(odd, seed % 3)
    author.random.shuffle(idioms)
    body = [f"{idiom()}\n{author.work()}" for idiom in idioms]
    start = [".text", ".global f", "f: lqd $20,0($3); lqd $21,16($3)"]
    end = ["a $3,$20,$21; il $22,0; il $23,0; bi $0", *author.functions]
    data = [".data", ".align 4", f"rows: .long {','.join(map(str, range(100, 116)))}", *author.data]
    return "\n".join([*start, *body, *end, *data, ""])
