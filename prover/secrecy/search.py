"""Follows every path through a function that public data may take.

A branch whose condition is known goes its one way, so loops with fixed counts are unrolled and their indices
stay exact. At any other, both ways are taken, from the join of all states that have reached it by the same
chain of calls; the search ends when no such state grows.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from spulab.isa.abi import FIRST_ARGUMENT, LINK, MOST_ARGUMENTS, PRESERVED, STACK_POINTER
from spulab.isa.instruction_set import Flow, Instruction, Meaning
from spulab.isa.lanes import Lanes, Load, Opaque, Pack
from spulab.isa.program import LOCAL_STORE_SIZE, Program
from spulab.prover.report import Failure, Proof, failure, instruction_at
from spulab.prover.secrecy.bits import PUBLIC, SECRET, Bits, Evaluation, Quadword
from spulab.prover.secrecy.memory import STACK_TOP, Memory, State, buffer_of, entry_state
from spulab.support.errors import SpuError, did_you_mean, shorten

_ASSUMPTIONS = (
    "an access at an offset that is not known stays within the stack frame that its address came from, "
    "or else off the function's stack; it reaches no saved register, "
    "and changes no instruction and no .rodata",
    f"at the call $1 is {STACK_TOP:#x}, or nothing depends on where the stack is",
    "at the call, no secret is in the stack, nor where a public argument points (but a secret variable)",
)
_NO_ALIAS = "what each argument points at overlaps nothing that is reached in another way (--no-alias)"
_NO_ALIAS_WOULD_HELP = "; if pointers lead to separate memory, say --no-alias"
_SAVED = frozenset([LINK, *PRESERVED])
_RETURN_ADDRESS = LOCAL_STORE_SIZE - 4
_MFC_COMMAND = 21
_DEEPEST_CALLS = 64
_MOST_ITERATIONS = 1100
_UNROLLED_INSTRUCTIONS = 400_000
"""Past either of these, a branch is treated as if its condition were not known."""
_MOST_INSTRUCTIONS = 4_000_000

_Site = tuple[int, ...]
"""A branch, and the calls that led to it."""


def prove_constant_time(
    program: Program,
    function: str,
    secret: Iterable[int],
    secret_buffers: Iterable[int | str],
    *,
    no_alias: bool = False,
) -> Proof:
    """Arguments are counted from 1. A name among `secret_buffers` is a global variable."""
    buffers = list(secret_buffers)
    secrets = _Secrets(
        [_register(position) for position in secret],
        [_register(position) for position in buffers if not isinstance(position, str)],
        [name for name in buffers if isinstance(name, str)],
    )
    for name in (function, *secrets.variables):
        if name not in program.symbols or name in program.constants:
            raise SpuError(f"the program has no label '{shorten(name)}'{did_you_mean(name, program.symbols)}")
    if not any(secrets):
        raise SpuError("nothing is secret, so there is nothing to prove: name a secret argument or buffer")

    def searched(*, no_alias: bool) -> _Search:
        return _Search(program, function, secrets, no_alias=no_alias).run()

    search = searched(no_alias=no_alias)
    failures = dict(sorted(search.failures.items()))
    if failures and not no_alias:
        remaining = searched(no_alias=True).failures
        for address in failures.keys() - remaining.keys():
            failures[address] = replace(
                failures[address], cause=failures[address].cause + _NO_ALIAS_WOULD_HELP
            )
    # With --no-alias a secret may be out of reach just because of that promise.
    if not (
        failures or search.has_read_a_secret() or (no_alias and searched(no_alias=False).has_read_a_secret())
    ):
        raise SpuError(
            f"{function} never reads what was named secret, so a proof would say nothing",
            notes=("note: argument 1 is in $3; --secret is for a value, and --secret-buffer for a pointer",),
        )
    assumptions = (*_ASSUMPTIONS, _NO_ALIAS) if no_alias else _ASSUMPTIONS
    return Proof(("constant time",), (function,), tuple(failures.values()), assumptions)


class _Secrets(NamedTuple):
    values: list[int]
    pointers: list[int]
    """Both by their registers."""
    variables: list[str]


def _register(position: int) -> int:
    if not isinstance(position, int) or not 1 <= position <= MOST_ARGUMENTS:
        raise SpuError(f"an argument's position is from 1 to {MOST_ARGUMENTS}, not {shorten(repr(position))}")
    return FIRST_ARGUMENT + position - 1


class _Search:
    def __init__(self, program: Program, function: str, secrets: _Secrets, *, no_alias: bool) -> None:
        self._program, self._function, self._secrets = program, function, secrets
        self.memory = Memory(program, map(buffer_of, secrets.pointers), no_alias=no_alias)
        self._has_read_a_value = False
        self._fixed_accesses: dict[int, int] = {}
        """For each known address that does not come from `$1`, an instruction that uses it."""
        self.failures: dict[int, Failure] = {}
        self._fetch = functools.cache(self._decode)
        self._result = functools.lru_cache(maxsize=1 << 16)(self._evaluate)
        self._scalar = functools.lru_cache(maxsize=1 << 16)(self._evaluate_scalar)
        self._joined: dict[_Site, State] = {}
        self._visits: Counter[_Site] = Counter()
        self._pending: list[tuple[int, State]] = []
        self._executed = 0

    def run(self) -> _Search:
        start, state = (
            self._program.symbols[self._function],
            entry_state(self._secrets.values, _RETURN_ADDRESS),
        )
        for name in self._secrets.variables:
            self.memory.conceal(state, name)
        self._pending.append((start, state))
        while self._pending and self._executed < _MOST_INSTRUCTIONS:
            start, state = self._pending.pop()
            self._follow(start, state)
        if self._pending:
            self._fail(start, f"the search gave up here, after {_MOST_INSTRUCTIONS:,} instructions")
        for address, pc in self._fixed_accesses.items():
            if address in self.memory.stack:
                self._fail(pc, "cannot follow a fixed address that may lie in the stack")
        return self

    def has_read_a_secret(self) -> bool:
        return self._has_read_a_value or bool(self.memory.secrets_read)

    def _decode(self, pc: int) -> tuple[Instruction, Meaning] | None:
        instruction = instruction_at(self._program, pc)
        return (instruction, instruction.meaning) if instruction else None

    def _follow(self, pc: int, state: State) -> None:
        """Runs up to the next branch, and queues where it may go."""
        while True:
            self._executed += 1
            fetched = self._fetch(pc)
            if fetched is None or pc & -16 in state.cells:
                self._fail(pc, "cannot follow the program here: this is no instruction, or it was written")
                return
            instruction, meaning = fetched
            if not self._has_read_a_value:
                self._has_read_a_value = any(
                    state.registers[number][0].secret for number in instruction.reads
                )
            if meaning.branch:
                self._branch(instruction, state)
                return
            if instruction.definition.flow is Flow.STOP:
                if instruction.values.get("imm", 0) >> 8 not in (0, 0x20, 0x3F):
                    self._fail(pc, "cannot follow what the host does at this stop")
                return
            self._execute(instruction, meaning, state)
            pc += 4

    def _execute(self, instruction: Instruction, meaning: Meaning, state: State) -> None:
        definition = instruction.definition
        operands = tuple([state.registers[number] for number in instruction.reads])
        if isinstance(meaning.result, Pack):
            twice = {"ra", "rb"} <= set(definition.reads) and instruction.values["ra"] == instruction.values[
                "rb"
            ]
            self._write(state, instruction, self._result(meaning.result, definition.reads, operands, twice))
        elif isinstance(meaning.result, Load):
            address = self._address(instruction, meaning.result.address, state)
            self._write(state, instruction, self.memory.load(state, address))
        elif meaning.store:
            address = self._address(instruction, meaning.store.address, state)
            source = instruction.values["rt"]
            saves = source == 1 or (source in _SAVED and not state.frames[-1].written >> source & 1)
            self.memory.store(state, address, state.registers[source], saves_register=saves)
        elif meaning.hint:
            self._public(instruction, meaning.hint.target, state, "the hint")
        elif meaning.halt is not None:
            self._public(instruction, meaning.halt, state, "whether it halts")
        elif definition.mnemonic == "wrch":
            if instruction.values["channel"] == _MFC_COMMAND:
                self._fail(instruction.address, "cannot follow what a DMA command does to memory")
            elif operands[0][0].secret:
                self._fail(instruction.address, "it writes a secret to a channel")
        elif isinstance(meaning.result, Opaque):
            # The status register gathers flags from all floating point, and steers its rounding.
            secret = definition.mnemonic == "fscrrd" or any(word.secret for row in operands for word in row)
            self._write(state, instruction, (SECRET if secret else PUBLIC,) * 4)
        elif definition.mnemonic == "fscrwr" and any(word.secret for word in operands[0]):
            self._fail(instruction.address, "cannot follow a secret into the floating-point status register")

    def _branch(self, instruction: Instruction, state: State) -> None:
        pc, branch = instruction.address, instruction.meaning.branch
        assert branch is not None
        if instruction.definition.opaque or instruction.definition.interrupts:
            self._fail(pc, "cannot follow interrupts and events")
            return
        site = (pc, *(frame.returns_to for frame in state.frames))
        self._visits[site] += 1
        condition = self._condition(instruction, state)
        tired = self._visits[site] > _MOST_ITERATIONS or self._executed > _UNROLLED_INSTRUCTIONS
        if (condition.unknown and not condition.value) or tired:
            earlier = self._joined.get(site)
            state = self.memory.join(earlier, state) if earlier else state
            if state == earlier:
                return
            self._joined[site] = state.copy()
            condition = self._condition(instruction, state)
        if not condition.value:
            self._pending.append((pc + 4, state.copy() if condition.unknown else state))
        if condition.value or condition.unknown:
            target = self._public(instruction, branch.target, state, "the branch's target")
            if target.unknown:
                self._fail(pc, "cannot follow a branch whose target is not known")
            else:
                self._transfer(instruction, target.value, state)

    def _transfer(self, instruction: Instruction, target: int, state: State) -> None:
        link = instruction.meaning.result
        if isinstance(link, Pack):
            self._write(state, instruction, self._result(link, (), (), False))
        # Position-independent code links to the next instruction only to learn its own address.
        if link and target != instruction.address + 4:
            pointer = state.registers[1][0]
            if pointer.unknown or len(state.frames) > _DEEPEST_CALLS:
                self._fail(instruction.address, "cannot follow a stack whose depth is not known")
                return
            self.memory.enter_frame(state, instruction.address + 4)
        elif target == state.frames[-1].returns_to and instruction.definition.indirect:
            self.memory.leave_frame(state)
        if state.frames:
            self._pending.append((target, state))

    def _condition(self, instruction: Instruction, state: State) -> Bits:
        branch = instruction.meaning.branch
        if branch is None or branch.condition is None:
            return Bits(1)
        return self._public(instruction, branch.condition, state, "the branch")

    def _address(self, instruction: Instruction, node: Lanes, state: State) -> Bits:
        address = self._public(instruction, node, state, "the address")
        if not address.unknown and not address.bases:
            self._fixed_accesses.setdefault(address.value, instruction.address)
        return address

    def _public(self, instruction: Instruction, node: Lanes, state: State, what: str) -> Bits:
        operands = tuple([state.registers[number] for number in instruction.reads])
        value = self._scalar(node, instruction.definition.reads, operands)
        if value.secret:
            self._fail(instruction.address, f"{what} depends on a secret")
        return value

    def _write(self, state: State, instruction: Instruction, value: Quadword) -> None:
        number, frame = instruction.values["rt"], state.frames[-1]
        state.registers[number] = value
        if number == STACK_POINTER:
            self.memory.note_stack_pointer(value[0])
        if number in _SAVED and not frame.written >> number & 1:
            state.frames = (*state.frames[:-1], frame._replace(written=frame.written | 1 << number))

    def _evaluate(
        self, node: Pack, names: tuple[str, ...], operands: tuple[Quadword, ...], twice: bool
    ) -> Quadword:
        return Evaluation(self.memory.domain, dict(zip(names, operands, strict=True)), twice=twice).quadword(
            node
        )

    def _evaluate_scalar(self, node: Lanes, names: tuple[str, ...], operands: tuple[Quadword, ...]) -> Bits:
        return Evaluation(self.memory.domain, dict(zip(names, operands, strict=True))).scalar(node)

    def _fail(self, address: int, cause: str) -> None:
        if address not in self.failures:
            self.failures[address] = failure(self._program, "constant time", self._function, address, cause)
