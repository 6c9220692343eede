"""`spulab explain`: one instruction's operands, meaning, pipe and latency."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spulab.commands.options.machine import CpuOption
from spulab.support.errors import SpuError, did_you_mean, shorten

if TYPE_CHECKING:
    from spulab.isa.instruction_set import Definition, Operand
    from spulab.isa.processor import Processor

JSON_VERSION = 1


def explain(
    mnemonic: Annotated[
        str | None, typer.Argument(metavar="[MNEMONIC]", help="Without one, list all instructions.")
    ] = None,
    cpu: CpuOption = "cbe",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show an instruction's operands, meaning, pipe and latency."""
    from spulab.isa.processor import processor

    model = processor(cpu)
    names = sorted(model.instructions) if mnemonic is None else [_real_name(mnemonic, model)]
    records = [_record(model.instructions[name], model) for name in names]
    if as_json:
        print(json.dumps({"version": JSON_VERSION, "cpu": model.name, "instructions": records}, indent=2))
    elif mnemonic is None:
        for r in records:
            print(f"{r['syntax']:<24} {r['pipe']:<5} {r['latency'] or '-':>2}  {r['summary']}")
    else:
        if mnemonic.lower() != names[0]:
            print(f"{mnemonic} is the assembler's name for a form of {names[0]}.\n")
        print(_text(records[0]))


def _real_name(mnemonic: str, cpu: Processor) -> str:
    from spulab.isa.assembler.instructions import mnemonics

    name, known = mnemonic.lower(), mnemonics(cpu.instructions)
    if name not in known:
        raise SpuError(f"unknown instruction '{shorten(mnemonic)}'{did_you_mean(name, known)}")
    return known[name].mnemonic


def _record(definition: Definition, cpu: Processor) -> dict[str, Any]:
    from spulab.isa.description import bit_pattern, meaning_as_python

    names = [f"[{operand.name}]" if operand.optional else operand.name for operand in definition.operands]
    return {
        "mnemonic": definition.mnemonic,
        "syntax": f"{definition.mnemonic} {definition.join(names)}".rstrip(),
        "summary": definition.summary,
        "operands": {operand.name: _operand(definition, operand) for operand in definition.operands},
        "meaning": meaning_as_python(definition),
        "pipe": ("even", "odd")[cpu.pipe_of(definition)],
        "unit": definition.unit.name,
        "latency": cpu.latency_of(definition) if definition.writes else None,
        "encoding": bit_pattern(definition),
        "powerxcell_only": definition.powerxcell_only,
        "added": not definition.built_in,
    }


def _operand(definition: Definition, operand: Operand) -> str:
    from spulab.isa.instruction_set import OperandKind

    if operand.kind is OperandKind.REGISTER:
        uses = ["read"] if operand.name in definition.reads else []
        if definition.writes and operand.name == "rt":
            uses.append("written")
        return f"register, {' and '.join(uses) or 'ignored'}"
    if operand.kind is OperandKind.RELATIVE:
        return f"{operand.kind.value}, {operand.low // 4} to {operand.high // 4} instructions away"
    if operand.is_address:
        return "absolute address"
    low, high = operand.decoded_range
    steps = f" in steps of {operand.scale}" if operand.scale > 1 else ""
    return f"{operand.kind.value}, {max(low, operand.low)} to {min(high, operand.high)}{steps}"


def _text(record: dict[str, Any]) -> str:
    latency = record["latency"]
    lines = [record["syntax"], record["summary"], ""]
    lines += [f"{name:<10}{text}" for name, text in record["operands"].items()]
    lines += [
        f"pipe      {record['pipe']} ({int(record['pipe'] == 'odd')}), unit {record['unit']}",
        f"latency   {f'{latency} cycles' if latency else 'none: it writes no register'}",
        f"encoding  {record['encoding']}",
    ]
    if record["powerxcell_only"]:
        lines.append("only on   the PowerXCell 8i")
    if record["added"]:
        lines.append("only on   this processor: no real SPU has it")
    if record["meaning"]:
        lines += [
            "",
            "Its definition, on exact integers lane by lane; the result is cut to its lanes' size:",
            "",
        ]
        lines += [f"    {line}".rstrip() for line in record["meaning"].splitlines()]
    return "\n".join(lines)
