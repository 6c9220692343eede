import pickle
import random
import re

import pytest

import spulab
from spulab import SpuError
from spulab.isa import Cs, CsAccess, CsGroup, CsMem, CsOp
from spulab.isa.instruction_set import INSTRUCTIONS, OperandKind

UNDEFINED = bytes.fromhex("00800000")


def only(text):
    (insn,) = Cs().disasm(spulab.assemble(text).segments[0].data[:4], 0)
    return insn


def random_words(rng, each):
    for definition in INSTRUCTIONS.values():
        for _ in range(each):
            yield definition, definition.opcode | rng.getrandbits(32) & ~definition.opcode_mask


def test_no_word_is_two_instructions():
    definitions = list(INSTRUCTIONS.values())
    for index, one in enumerate(definitions):
        for other in definitions[:index]:
            assert (one.opcode ^ other.opcode) & one.opcode_mask & other.opcode_mask, (one, other)


def test_what_is_decoded_encodes_again_or_is_out_of_the_assemblers_range():
    for definition, word in random_words(random.Random(1), 10):
        instruction = INSTRUCTIONS.decode(word, 0x2000)
        assert instruction.definition is definition
        plain = (o for o in definition.operands if not o.is_address)
        if all(operand.low <= instruction.values[operand.name] <= operand.high for operand in plain):
            used = definition.opcode_mask | sum(operand.mask for operand in definition.operands)
            assert definition.encode(instruction.values, 0x2000) == word & used
        else:
            with pytest.raises(SpuError, match="out of range"):
                definition.encode(instruction.values, 0x2000)


def test_a_definition_survives_pickling_as_itself():
    assert pickle.loads(pickle.dumps(INSTRUCTIONS["bie"])) is INSTRUCTIONS["bie"]


def test_a_hint_has_its_branch_in_two_fields():
    assert list(Cs().disasm_lite(bytes.fromhex("10111213"), 0x45AC)) == [(0x45AC, 4, "hbra", "0x45f8,0x8890")]
    backwards = INSTRUCTIONS["hbr"].encode({"branch": 0x45AC - 1024, "ra": 5}, 0x45AC)
    assert str(INSTRUCTIONS.decode(backwards, 0x45AC)) == "hbr 0x41ac,$5"


def test_a_hint_that_cannot_reach_says_how_far_it_is():
    with pytest.raises(
        SpuError, match=r"hbrr: .* 256 instructions away, and a hint reaches from -256 to 255"
    ):
        INSTRUCTIONS["hbrr"].encode({"branch": 1024, "target": 0}, 0)


@pytest.mark.parametrize(
    "text",
    ["il $17,-4", "roti $3,$4,-64", "stop 0x102", "stop", "lqd $3,-32($1)", "cflts $3,$4,5", "wrch $ch28,$3"],
)
def test_text_survives_a_round_trip(text):
    assert str(only(text)) == text


@pytest.mark.parametrize(
    ("text", "read", "written"),
    [
        ("stqd $3,0($4)", [3, 4], []),
        ("addx $3,$4,$5", [3, 4, 5], [3]),
        ("iohl $3,1", [3], [3]),
        ("a $3,$4,$4", [4], [3]),
        ("brz $3,.", [3], []),
        ("bisl $0,$5", [5], [0]),
        ("heq $3,$4,$5", [4, 5], []),
        ("nop $127", [], []),
        ("hbrp", [], []),
    ],
)
def test_registers_read_and_written(text, read, written):
    assert only(text).regs_access() == (read, written)


def test_operands():
    value, place = only("stqd $3,-16($4)").operands
    assert (value.type, value.reg, value.access) == (CsOp.REG, 3, CsAccess.READ)
    assert (place.type, place.mem, place.access) == (CsOp.MEM, CsMem(base=4, disp=-16), CsAccess.WRITE)
    target, immediate = only("iohl $7,9").operands
    assert (target.access, immediate.type, immediate.imm) == (CsAccess.READ | CsAccess.WRITE, CsOp.IMM, 9)
    assert [(o.type, o.reg) for o in only("rdch $3,$ch29").operands] == [(CsOp.REG, 3), (CsOp.CHANNEL, 29)]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("bi $0", "jump ret odd"),
        ("bi $5", "jump odd"),
        ("iret", "jump iret odd"),
        ("brsl $0,.", "call branch_relative odd"),
        ("hbrr .,.", "hint odd"),
        ("lqr $3,.", "load odd"),
        ("dfceq $3,$4,$5", "even powerxcell"),
    ],
)
def test_groups(text, names):
    insn = only(text)
    assert [insn.group_name(group) for group in insn.groups] == names.split()
    assert insn.group(CsGroup.JUMP) == ("jump" in names)


def test_decoding_ends_at_data_unless_it_is_skipped():
    good = only("lnop").bytes
    assert [insn.mnemonic for insn in Cs().disasm(good + UNDEFINED + good, 0)] == ["lnop"]
    decoder = Cs()
    decoder.skipdata = True
    listed = list(decoder.disasm(good + UNDEFINED + good + b"\x01\x02", 0x100))
    assert [(insn.address, insn.size, str(insn)) for insn in listed] == [
        (0x100, 4, "lnop"),
        (0x104, 4, ".long 0x00800000"),
        (0x108, 4, "lnop"),
        (0x10C, 2, ".byte 0x01,0x02"),
    ]
    assert [decoder.insn_name(insn.id) for insn in listed] == ["lnop", None, "lnop", None]
    assert (listed[1].operands, listed[1].groups, listed[1].regs_access()) == ([], [], ([], []))
    assert len(list(decoder.disasm(bytearray(good * 5), 0, count=2))) == 2


def test_text_is_refused_as_code():
    with pytest.raises(SpuError, match="must be bytes, not str"):
        Cs().disasm("lnop", 0)


def as_objdump_has_it(word, address):
    """Our decoding, with each difference that docs/decoder.md lists."""
    instruction = INSTRUCTIONS.decode(word, address)
    if instruction is None:
        return f".long {word:#x}"
    definition, texts = instruction.definition, []
    for operand in definition.operands:
        value = instruction.values[operand.name]
        if operand.kind is OperandKind.UNSIGNED and operand.width == 7 and value >= 64:
            value -= 128
        texts.append(operand.spell(value))
        if operand.name == "target" and not word & operand.mask:
            texts[-1] = "0"
        if operand.name == "branch":
            distance = (value - address + 0x20000) % 0x40000 - 0x20000
            texts[-1] = hex(address + distance)
    operands = "" if definition.mnemonic == "stop" else definition.join(texts)
    return f"{definition.mnemonic} {operands}".strip()


@pytest.mark.toolchain
def test_random_words_decode_as_objdump_has_them(toolchain, tmp_path):
    rng = random.Random(2)
    words = [rng.getrandbits(32) for _ in range(30_000)] + [word for _, word in random_words(rng, 40)]
    words += [first << 21 for first in range(2048)]
    (tmp_path / "code").write_bytes(b"".join(word.to_bytes(4) for word in words))
    arguments = ("-D", "-z", "-b", "binary", "-m", "spu", "--adjust-vma=0x1000", "code")
    lines = re.findall(
        r"^ *[0-9a-f]+:\t[^\t]+\t([^#\n]*)", toolchain.run("objdump", *arguments, folder=tmp_path), re.M
    )
    assert len(lines) == len(words)
    for index, (word, line) in enumerate(zip(words, lines, strict=True)):
        theirs, ours = " ".join(line.split()), as_objdump_has_it(word, 0x1000 + 4 * index)
        name = theirs.split()[0]
        if name not in INSTRUCTIONS and name != ".long":
            # objdump appends a letter for each feature bit, also where that bit is reserved.
            assert name[:2] == INSTRUCTIONS.decode(word).definition.mnemonic[:2]
        elif name == "hbrp":
            assert ours == "hbrp"
        else:
            assert ours == theirs


@pytest.mark.parametrize("branch", ["bi $3", "bisl $4,$3", "iret", "biz $4,$3", "binz $4,$3", "bihz $4,$3"])
def test_a_branch_that_both_enables_and_disables_interrupts_disables_them(branch):
    """As on a PS3, by CellGov's probe spu_ie_branch_forms."""
    word = int.from_bytes(spulab.assemble(branch).segments[0].data[:4]) | 0b11 << 18
    assert INSTRUCTIONS.decode(word).definition.mnemonic == branch.split()[0] + "d"
