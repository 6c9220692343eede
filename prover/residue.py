"""Proves that a function leaves no secret behind, on its final machine code.

Whatever it or a callee may write counts as secret, however it was computed. So the straight code before its
return has to fill all of that with constants: the registers, and the stack down to the deepest frame. That
each function keeps within its frame, and restores `$1` and `$80` to `$127`, is proved with its bounds.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from spulab.isa.abi import FIRST_ARGUMENT, STACK_POINTER, VOLATILE
from spulab.isa.contract import Contract
from spulab.isa.instruction_set import Flow, Instruction
from spulab.isa.lanes import Pack
from spulab.isa.program import LOCAL_STORE_SIZE, Program
from spulab.prover.report import instruction_at
from spulab.prover.secrecy.bits import PUBLIC, SECRET, Bits, Domain, Evaluation, InStack, Quadword

_ANY_STACK = LOCAL_STORE_SIZE // 2
"""The addresses that count are `$1` plus a constant, and are known to be by their base."""


def find_residue(
    program: Program, contract: Contract, contracts: Mapping[int, Contract]
) -> Iterator[tuple[int, str]]:
    """Gives the address of the return, with each thing that may still hold a secret there."""
    code = _code(program, contract)
    written, depth = _footprint(program, contract, contracts, ())
    written |= set(range(FIRST_ARGUMENT, FIRST_ARGUMENT + len(contract.arguments)))
    targets = {each.values.get("target") for each in code if each.definition.flow.is_branch}
    for position, last in enumerate(code):
        if not last.definition.flow.is_branch or not last.definition.indirect:
            continue
        start = position
        while start and code[start].address not in targets and not _ends_the_tail(code[start - 1]):
            start -= 1
        clean, cleared = _cleared_by(code[start:position])
        results = {FIRST_ARGUMENT} if contract.returns else set()
        if left := sorted(written.intersection(VOLATILE) - clean - results):
            yield last.address, f"${left[0]} may hold a secret on return"
        if missed := [offset for offset in range(-16, -depth - 1, -16) if offset not in cleared]:
            yield last.address, f"the stack at {missed[0]}($1) may hold a secret on return"


def _ends_the_tail(instruction: Instruction) -> bool:
    return instruction.definition.flow.is_branch or instruction.write == STACK_POINTER


def _code(program: Program, contract: Contract) -> list[Instruction]:
    found = (instruction_at(program, address) for address in program.functions[contract.function][::4])
    return [instruction for instruction in found if instruction]


def _footprint(
    program: Program, contract: Contract, contracts: Mapping[int, Contract], callers: tuple[str, ...]
) -> tuple[set[int], int]:
    """The registers that a call may write, and the bytes of stack that it may use."""
    code = _code(program, contract)
    written = {instruction.write for instruction in code if instruction.write is not None}
    below = 0
    for target in {each.values.get("target", -1) for each in code if each.definition.flow is Flow.CALL}:
        callee = contracts.get(target)
        if callee is None or callee.function in callers:
            return set(VOLATILE), LOCAL_STORE_SIZE
        registers, depth = _footprint(program, callee, contracts, (*callers, contract.function))
        written, below = written | registers, max(below, depth)
    return written, max(contract.frame_size + below, contract.wiped_stack)


def _cleared_by(tail: list[Instruction]) -> tuple[set[int], set[int]]:
    """The registers, and the offsets from `$1`, that hold no secret after this code."""
    domain = Domain(lambda number, is_immediate: False)
    pointer = Bits(_ANY_STACK, bases=frozenset([InStack(_ANY_STACK)]))
    registers: dict[int, Quadword] = {STACK_POINTER: (pointer, PUBLIC, PUBLIC, PUBLIC)}
    cleared: set[int] = set()
    for instruction in tail:
        operands = [registers.get(number, (SECRET,) * 4) for number in instruction.reads]
        evaluation = Evaluation(domain, dict(zip(instruction.definition.reads, operands, strict=True)))
        meaning = instruction.meaning
        if meaning.store:
            address, is_clean = (
                evaluation.scalar(meaning.store.address),
                not any(w.secret for w in operands[0]),
            )
            if not is_clean:
                cleared.clear()
            elif address.bases and not address.unknown:
                cleared.add(address.value - _ANY_STACK)
        elif instruction.write is not None:
            registers[instruction.write] = (
                evaluation.quadword(meaning.result) if isinstance(meaning.result, Pack) else (SECRET,) * 4
            )
    return {number for number, row in registers.items() if not any(word.secret for word in row)}, cleared
