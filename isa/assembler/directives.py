"""The directives for sections, symbols and messages."""

from __future__ import annotations

import re
from functools import partial

from spulab.isa.assembler.data import Directive, count_of, operands
from spulab.isa.assembler.source import STRING, split_operands, unquote
from spulab.isa.assembler.unit import Unit
from spulab.isa.linking.objects import Binding, Symbol, SymbolType
from spulab.isa.program import LOCAL_STORE_SIZE, too_large
from spulab.support.errors import SpuError, shorten

_NAME = re.compile(rf"(?![0-9])[\w.$]+|{STRING}")
_SYMBOL_TYPES = {
    **dict.fromkeys(("function", "stt_func"), SymbolType.FUNCTION),
    **dict.fromkeys(("object", "stt_object", "common", "gnu_unique_object"), SymbolType.OBJECT),
    **dict.fromkeys(("notype", "stt_notype"), SymbolType.NONE),
}
# These serve debuggers, listings, overlays and shared libraries, and change no byte that is loaded.
_IGNORED = """
    .file .loc .loc_mark_labels .ident .version .line .linefile .func .endfunc .stabs .stabn .stabd
    .list .nolist .title .sbttl .psize .eject .extern .hidden .internal .protected .symver .brinfo
    .gnu_attribute .vtable_entry .vtable_inherit .cfi_sections .cfi_startproc .cfi_endproc .cfi_def_cfa
    .cfi_def_cfa_register .cfi_def_cfa_offset .cfi_adjust_cfa_offset .cfi_offset .cfi_rel_offset .cfi_register
    .cfi_restore .cfi_undefined .cfi_same_value .cfi_remember_state .cfi_restore_state .cfi_return_column
    .cfi_signal_frame .cfi_escape .cfi_personality .cfi_lsda .cfi_val_offset
"""


def _name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise SpuError(f"expected a symbol's name, not '{shorten(text)}'")
    return unquote(text)


def _usual_section(name: str, unit: Unit, text: str) -> None:
    unit.switch_to(unit.find_section(name, subsection=unit.constant(text or "0")))


def _subsection(unit: Unit, text: str) -> None:
    name, group = unit.section.name, unit.section.group
    unit.switch_to(unit.find_section(name, subsection=unit.constant(text or "0"), group=group))


def _section(unit: Unit, text: str) -> None:
    name, *options = split_operands(text) or [""]
    if not name:
        raise SpuError("the section's name is missing")
    subsection = unit.constant(options.pop(0)) if options and options[0][:1].isdigit() else 0
    flags = unquote(options[0]) if options else ""
    if options and not (options[0].startswith('"') and set(flags) <= set("awxeMSGTRo?")):
        raise SpuError(f'expected the section\'s flags, such as "ax" or "aw", not {shorten(options[0])}')
    kind = options[1].strip('@%"') if len(options) > 1 else ""
    group = unit.section.group if "?" in flags else ""
    signature = options[3 if "M" in flags else 2 :]
    if "G" in flags and signature[1:2] == ["comdat"]:
        group = unquote(signature[0])
    unit.switch_to(unit.find_section(unquote(name), flags, kind, subsection, group))


def _push_section(unit: Unit, text: str) -> None:
    unit.section_stack.append((unit.section, unit.previous))
    _section(unit, text)


def _pop_section(unit: Unit, _: str) -> None:
    if not unit.section_stack:
        raise SpuError(".popsection has no .pushsection before it")
    unit.section, unit.previous = unit.section_stack.pop()
    unit.struct_offset = None


def _struct(unit: Unit, text: str) -> None:
    unit.struct_offset = unit.constant(text or "0")


def _bind(binding: Binding, unit: Unit, text: str) -> None:
    for name in map(_name, split_operands(text.removesuffix(",")) or [""]):
        symbol = unit.symbol(name)
        if (symbol.binding, binding) != (Binding.WEAK, Binding.GLOBAL):
            symbol.binding = binding
        if binding is Binding.LOCAL:
            unit.declared_local.add(name)


def _weak_reference(unit: Unit, text: str) -> None:
    alias, target = operands(text, 2, 2)
    if _name(target) not in unit.symbols:
        unit.symbol(_name(target)).binding = Binding.WEAK
    unit.assign(_name(alias), target)


def _set(unit: Unit, text: str) -> None:
    name, value = operands(text, 2, 2)
    unit.assign(_name(name), value)


def _set_once(lazily: bool, unit: Unit, text: str) -> None:
    name, value = operands(text, 2, 2)
    name = _name(name)
    unit.refuse_redefinition(name)
    if lazily:
        unit.formulas[name] = value
    else:
        unit.assign(name, value)
    unit.fixed_names.add(name)


def _type(unit: Unit, text: str) -> None:
    name, kind = operands(text if "," in text else ",".join(text.split()), 2, 2)
    kind = kind.strip('@%" ').lower()
    if kind not in _SYMBOL_TYPES:
        raise SpuError(f"unknown symbol type '{shorten(kind)}'; expected @function, @object or @notype")
    unit.symbol(_name(name)).type = _SYMBOL_TYPES[kind]


def _size(unit: Unit, text: str) -> None:
    name, size = operands(text, 2, 2)
    unit.symbol(_name(name)).size = unit.value(size)


def _room(unit: Unit, text: str) -> tuple[Symbol, int, int]:
    name, size_text, alignment_text = operands(text, 2, 3)
    size, alignment = count_of(unit, size_text), count_of(unit, alignment_text or "0")
    if max(size, alignment) > LOCAL_STORE_SIZE:
        raise too_large()
    if alignment & (alignment - 1):
        raise SpuError(f"the alignment {alignment} is not a power of two")
    symbol = unit.symbol(_name(name))
    symbol.type = SymbolType.OBJECT
    return symbol, size, alignment


def _reserve(unit: Unit, symbol: Symbol, size: int, alignment: int) -> None:
    outer = unit.section, unit.struct_offset
    unit.section, unit.struct_offset = unit.find_section(".bss", subsection=1), None
    unit.align(alignment)
    unit.define_label(symbol.name).size = size
    unit.emit(b"\0", size)
    unit.section, unit.struct_offset = outer


def _common(unit: Unit, text: str) -> None:
    symbol, size, alignment = _room(unit, text)
    if symbol.name in unit.declared_local:
        _reserve(unit, symbol, size, alignment or 1)
    elif not symbol.common_alignment:
        unit.refuse_redefinition(symbol.name)
        symbol.binding, symbol.size = Binding.GLOBAL, size
        symbol.common_alignment = alignment or min(1 << max(size - 1, 0).bit_length(), 16)


def _local_common(unit: Unit, text: str) -> None:
    symbol, size, alignment = _room(unit, text)
    _reserve(unit, symbol, size, alignment or min(1 << max(size.bit_length() - 1, 0), 8))


def _bss(unit: Unit, text: str) -> None:
    if "," in text:
        _local_common(unit, text)
    else:
        _usual_section(".bss", unit, text)


def _relocation(_: Unit, text: str) -> None:
    """GCC marks the additions of position-independent code, which need no change at address 0."""
    kind = operands(text, 2, 3)[1]
    if kind.removeprefix("R_") not in ("SPU_ADD_PIC", "SPU_NONE", "BFD_RELOC_NONE"):
        raise SpuError(f".reloc of type {shorten(kind)} is not supported; write the expression as an operand")


def _error(_: Unit, text: str) -> None:
    raise SpuError(shorten(unquote(text), 400) or "the source asks for an error here")


def _say(kind: str, unit: Unit, text: str) -> None:
    unit.say(kind, shorten(unquote(text), 400))


DIRECTIVES: dict[str, Directive] = {
    **dict.fromkeys(_IGNORED.split(), lambda _unit, _text: None),
    ".text": partial(_usual_section, ".text"),
    ".data": partial(_usual_section, ".data"),
    ".bss": _bss,
    **dict.fromkeys((".section", ".sect"), _section),
    ".pushsection": _push_section,
    ".popsection": _pop_section,
    ".previous": lambda unit, _: unit.switch_to(unit.previous),
    ".subsection": _subsection,
    **dict.fromkeys((".struct", ".offset"), _struct),
    **dict.fromkeys((".global", ".globl"), partial(_bind, Binding.GLOBAL)),
    ".weak": partial(_bind, Binding.WEAK),
    ".local": partial(_bind, Binding.LOCAL),
    ".weakref": _weak_reference,
    **dict.fromkeys((".set", ".equ", ".def"), _set),
    ".equiv": partial(_set_once, False),
    ".eqv": partial(_set_once, True),
    ".type": _type,
    ".size": _size,
    **dict.fromkeys((".comm", ".common"), _common),
    ".lcomm": _local_common,
    ".reloc": _relocation,
    **dict.fromkeys((".error", ".err", ".abort"), _error),
    ".warning": partial(_say, "warning"),
    ".print": partial(_say, "note"),
}
