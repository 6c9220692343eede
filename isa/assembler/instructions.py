"""An instruction's operands as people write them, and its word."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import NamedTuple

from spulab.isa.assembler.expressions import combine, settle
from spulab.isa.assembler.source import split_operands
from spulab.isa.assembler.unit import Unit
from spulab.isa.instruction_set import ALIASES, Definition, InstructionSet, Operand, OperandKind
from spulab.isa.linking.objects import Fixup, Value
from spulab.isa.program import LOCAL_STORE_SIZE, SourceLine
from spulab.support.errors import SpuError, did_you_mean, shorten

_CHANNELS = {
    **{"SPU_RdEventStat": 0, "SPU_WrEventMask": 1, "SPU_WrEventAck": 2, "SPU_RdSigNotify1": 3},
    **{"SPU_RdSigNotify2": 4, "SPU_WrDec": 7, "SPU_RdDec": 8, "MFC_WrMSSyncReq": 9, "SPU_RdEventMask": 11},
    **{"MFC_RdTagMask": 12, "SPU_RdMachStat": 13, "SPU_WrSRR0": 14, "SPU_RdSRR0": 15, "MFC_LSA": 16},
    **{"MFC_EAH": 17, "MFC_EAL": 18, "MFC_Size": 19, "MFC_TagID": 20, "MFC_Cmd": 21, "MFC_WrTagMask": 22},
    **{"MFC_WrTagUpdate": 23, "MFC_RdTagStat": 24, "MFC_RdListStallStat": 25, "MFC_WrListStallAck": 26},
    **{"MFC_RdAtomicStat": 27, "SPU_WrOutMbox": 28, "SPU_RdInMbox": 29, "SPU_WrOutIntrMbox": 30},
}


def _spellings(prefix: str, names: dict[str, int]) -> dict[str, int]:
    numbered = {f"{start}{number}": number for number in range(128) for start in ("", prefix)}
    return {dollar + name.lower(): n for name, n in (numbered | names).items() for dollar in ("$", "")}


_REGISTERS = _spellings("", {"lr": 0, "rp": 0, "sp": 1, "fp": 127})
_NAMES = {
    OperandKind.REGISTER: _REGISTERS,
    OperandKind.CHANNEL: _spellings("ch", _CHANNELS),
    OperandKind.SPR: _spellings("sp", {}),
}
_PLAIN_SHAPES = {
    OperandKind.REGISTER: r"\$(0|[1-9][0-9]{0,2})",
    **dict.fromkeys(
        (OperandKind.SIGNED, OperandKind.UNSIGNED, OperandKind.DISPLACEMENT),
        r"(0|-?[1-9][0-9]{0,6}|0x[0-9a-f]{1,6})",
    ),
}
_SYMBOLIC_REGISTER = re.compile(r"\$[^\W\d][\w.]*")
_HALF = re.compile(r"@[hl]\b|%(hi|lo)\(", re.IGNORECASE)


class Parsed(NamedTuple):
    """One text and one value for each of the definition's operands. A symbolic register has no value."""

    definition: Definition
    texts: list[str]
    values: list[Value | None]


@cache
def mnemonics(instructions: InstructionSet) -> Mapping[str, Definition]:
    """What each name of an instruction stands for."""
    aliases = {alias: instructions[mnemonic] for alias, mnemonic in ALIASES.items()}
    # IBM's simulator takes this variant of `mtspr` for a call to its host.
    aliases["syscall"] = replace(aliases["syscall"], operands=instructions["roti"].operands)
    return {**instructions, **aliases}


def parse_instruction(
    unit: Unit, mnemonic: str, definition: Definition, text: str, *, symbolic_registers: bool
) -> Parsed:
    texts = _operand_texts(mnemonic, definition, text)
    values: list[Value | None] = []
    for operand, spelt in zip(definition.operands, texts, strict=True):
        if operand.kind is OperandKind.REGISTER and spelt[:1] == "$" and spelt in _REGISTERS:
            values.append(_REGISTERS[spelt])
        elif operand.kind in _NAMES:
            values.append(_register(unit, operand, spelt, symbolic_registers))
            if (
                operand.kind is OperandKind.REGISTER
                and spelt.isdigit()
                and _names_a_register(definition, texts)
            ):
                unit.say("warning", f"'{shorten(spelt)}' is register ${values[-1]} here, not a number")
        else:
            values.append(_immediate(unit, operand, spelt))
    return Parsed(definition, texts, values)


def emit_instruction(unit: Unit, parsed: Parsed) -> None:
    definition = parsed.definition
    word = definition.opcode
    late_operands, late_values = [], []
    for operand, value in zip(definition.operands, parsed.values, strict=True):
        if isinstance(value, int):
            word |= _encode(definition, operand, value, 0)
        elif value is not None:
            late_operands.append(operand)
            late_values.append(value)
    if late_values:
        patch = partial(_patch, definition, late_operands)
        names = tuple(operand.name for operand in late_operands)
        fixup = Fixup(len(unit.section.data), 4, tuple(late_values), patch, unit.line, names)
        unit.section.fixups.append(fixup)
    emit_word(unit, word)


def emit_word(unit: Unit, word: int) -> None:
    section = unit.section
    offset = len(section.data)
    if not section.loaded or section.zero_filled or unit.struct_offset is not None:
        raise SpuError(
            f'section {shorten(section.name)} cannot hold code: give it the flags "ax", or use .text'
        )
    if offset % 4:
        raise SpuError(
            "the data before this instruction leaves it off a word boundary; put .align 2 before it"
        )
    if section.alignment < 4:
        section.alignment = 4
    text, comment, location, _ = unit.line
    section.lines[offset] = SourceLine(location, f"{text}  # {comment}" if comment else text)
    unit.emit(word.to_bytes(4))


def plain_word(mnemonic: str, definition: Definition, text: str) -> int | None:
    """A short cut for the bulk of generated code: the word, if every operand is a valid plain number."""
    pattern, word, encoders = _plain_form(mnemonic, definition)
    match = pattern.fullmatch(text)
    if not match:
        return None
    try:
        return word + sum(map(operator.call, encoders, match.groups()))
    except SpuError:
        return None


@cache
def _plain_form(
    mnemonic: str, definition: Definition
) -> tuple[re.Pattern[str], int, list[Callable[[str], int]]]:
    shapes = [_PLAIN_SHAPES.get(operand.kind, "(?!)") for operand in definition.operands]
    frame = re.escape(definition.join("_" * len(shapes))).replace(",", ", *").replace("_", "{}")
    pattern = re.compile("(?!)" if mnemonic == "lr" else frame.format(*shapes))
    return pattern, definition.opcode, [_encoder(operand) for operand in definition.operands]


@cache
def _encoder(operand: Operand) -> Callable[[str], int]:
    return lru_cache(maxsize=2048)(lambda digits: operand.encode(int(digits, 0)))


def _encode(definition: Definition, operand: Operand, value: int, address: int) -> int:
    if 1 << 31 <= value < 1 << 32:
        value -= 1 << 32  # 0xffffffff is a way to write -1
    try:
        return operand.encode(value, address)
    except SpuError as error:
        raise SpuError(f"{definition.mnemonic}: {error.cause}") from None


def _patch(
    definition: Definition, operands: list[Operand], word: int, address: int, values: Sequence[int]
) -> int:
    for operand, value in zip(operands, values, strict=True):
        if definition.mnemonic == "ila" and -LOCAL_STORE_SIZE <= value < 0:
            value += LOCAL_STORE_SIZE  # compilers take addresses such as `array-64`, which may wrap
        word |= _encode(definition, operand, value, address)
    return word


def _operand_texts(mnemonic: str, definition: Definition, text: str) -> list[str]:
    texts = split_operands(text)
    operands = definition.operands
    if len(operands) == 3 and operands[1].kind is OperandKind.DISPLACEMENT:
        if len(texts) == 2 and (parts := _displacement_and_base(texts[1])):
            return [texts[0], *parts]
    elif mnemonic == "lr":
        if len(texts) == 2:
            return [*texts, "0"]
    elif len(texts) == len(operands):
        return texts
    elif len(texts) == len(operands) - 1 and operands[0].optional:
        return ["$0" if operands[0].kind is OperandKind.REGISTER else "0", *texts]
    form = "rt,ra" if mnemonic == "lr" else definition.join(operand.name for operand in operands)
    raise SpuError(f"expected '{mnemonic} {form}'" if form else f"{mnemonic} takes no operands")


def _displacement_and_base(text: str) -> tuple[str, str] | None:
    if text.endswith(")"):
        depth = 0
        for at in range(len(text) - 1, 0, -1):
            depth += (text[at] == ")") - (text[at] == "(")
            if depth == 0:
                return text[:at].strip(), text[at + 1 : -1].strip()
    return None


def _names_a_register(definition: Definition, texts: list[str]) -> bool:
    pairs = zip(definition.operands, texts, strict=True)
    return any(o.kind is OperandKind.REGISTER and not o.optional and t[:1] == "$" for o, t in pairs)


def _register(unit: Unit, operand: Operand, text: str, may_be_symbolic: bool) -> int | None:
    number = _NAMES[operand.kind].get(text.lower())
    if number is not None:
        return number
    bare = text.removeprefix("$").strip()
    if bare.isascii() and bare.isdigit() and len(bare) < 20:
        return int(bare)  # decimal, even after a zero
    is_register = operand.kind is OperandKind.REGISTER
    if may_be_symbolic and is_register and _SYMBOLIC_REGISTER.fullmatch(text) and not unit.is_defined(bare):
        return None
    value = settle(unit.value(bare))
    if isinstance(value, int):
        return value
    hint = did_you_mean(bare, _CHANNELS) if operand.kind is OperandKind.CHANNEL else ""
    hint = (
        hint
        or f"; write {operand.spell(0)} to {operand.spell(127)}, or a name that .set gave a number earlier"
    )
    raise SpuError(f"'{shorten(text)}' is not a {operand.kind.value}{hint}")


def _immediate(unit: Unit, operand: Operand, text: str) -> Value:
    if text[:1] == "$" and text.lower() in _REGISTERS and not unit.is_defined(text):
        raise SpuError(f"expected a number or an address, but {text} is a register")
    value = unit.value(text)
    if operand.kind is OperandKind.RELATIVE and isinstance(value, int):
        return combine("+", unit.here(), value)  # as in GNU as, a plain number is a distance
    if operand.high == 0x7FFF and _HALF.search(text):
        return combine("-", combine("^", value, 0x8000), 0x8000)  # `il` takes the half's bits as they are
    return value
