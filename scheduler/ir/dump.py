"""The IR as text, for `--dump`. It is for reading, and its form may change."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from spulab.scheduler.ir.function import BasicBlock, Loop
from spulab.scheduler.ir.listing import spell
from spulab.scheduler.ir.operations import Block, Op

if TYPE_CHECKING:
    from spulab.scheduler.compilation import Compilation


def as_given(compilation: Compilation) -> str:
    def body(block: BasicBlock) -> Iterable[str]:
        if block.simplified is not None:
            return _code([*block.simplified, *filter(None, [block.branch])])
        return _values(block.values) if block.values else _code(block.code)

    return _function(compilation, body)


def loop_forms(compilation: Compilation) -> str:
    lines = [f"function {compilation.function.name}"]
    for loop, (form, *_) in compilation.forms.items():
        lines += (f"    {line}" for line in _code(form.ahead))
        lines.append(f"{loop.head.label}:")
        lines += (f"    {spell(step if isinstance(step, Op) else step.branch)}" for step in form.steps)
    return "\n".join(lines)


def over_values(compilation: Compilation) -> str:
    def body(block: BasicBlock) -> Iterable[str]:
        values = block.balanced or block.values
        return _values(values) if values else _code(block.code)

    return _function(compilation, body)


def scheduled(compilation: Compilation) -> str:
    def body(block: BasicBlock) -> Iterator[str]:
        for loop, plan in compilation.plans.items():
            if loop.head is block and plan.pipelined:
                for fragment in (*plan.pipelined.inline, *plan.pipelined.out_of_line):
                    yield f"; {fragment.note}" if fragment.note else ";"
                    yield from _code(fragment.code)
                return
        if block.schedule:
            yield f"; {block.schedule.cycles} cycles, bound {block.schedule.bound}"
        yield from _code(block.schedule.ops if block.schedule else block.code)

    return _function(compilation, body)


def laid_out(compilation: Compilation) -> str:
    layout = compilation.layout
    if layout is None:
        return f"function {compilation.function.name}: left alone"
    lines = [f"function {compilation.function.name}"]
    for fragment, address in zip(layout.fragments, layout.addresses, strict=False):
        lines += [f"{name}:" for name in fragment.names]
        lines += [f"  {address + 4 * n:5x}  {spell(op)}" for n, op in enumerate(fragment.code)]
    return "\n".join(lines)


def _function(compilation: Compilation, body: Callable[[BasicBlock], Iterable[str]]) -> str:
    function = compilation.function
    lines = [f"function {function.name}" + (f": pinned: {function.pinned}" if function.pinned else "")]
    children = {child for loop in function.loops for child in loop.children}
    for loop in function.loops:
        if loop not in children:
            lines += _loop_tree(loop, 1)
    for block in function.blocks:
        onward = ", ".join(other.label for other in (block.target, block.following) if other)
        lines.append(f"{block.label}:" + (f"  -> {onward}" if onward else ""))
        lines += (f"    {line}" for line in body(block))
    return "\n".join(lines)


def _loop_tree(loop: Loop, depth: int) -> Iterator[str]:
    yield f"{'  ' * depth}loop {loop.head.label} to {loop.blocks[-1].label}"
    for child in loop.children:
        yield from _loop_tree(child, depth + 1)


def _code(ops: Iterable[Op]) -> Iterator[str]:
    return map(spell, ops)


def _values(block: Block) -> Iterator[str]:
    def registers(places: Mapping[int, int]) -> str:
        return ", ".join(f"${register} = v{value}" for register, value in sorted(places.items()))

    yield f"in   {registers(block.entry)}"
    for op in (*block.rematerialisable.values(), *block.ops):
        yield _over_values(op) if op.result is None else f"v{op.result} = {_over_values(op)}"
    yield f"out  {registers(block.exit)}"
    if block.branch:
        yield _over_values(block.branch)


def _over_values(op: Op) -> str:
    operands = [*(f"v{source}" for source in op.sources), *map(str, op.immediates)]
    return f"{op.definition.mnemonic} {', '.join(operands)}".rstrip()
