"""How a translated block ends: it counts its way out, pays its cycles, and jumps to the next or returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator import machine
from spulab.simulator.blocks import Block
from spulab.simulator.jit import protocol
from spulab.simulator.jit.protocol import Outcome
from spulab.simulator.jit.text import Text, Value, literal
from spulab.simulator.timing.traversals import AS_HINTED, TAKEN

ARENA = "%arena"
_NODE = "%node"
_BUDGET = Value("%budget", 1, 64)

_LONGEST_PIECE = 400

METADATA = '!0 = !{!"branch_weights", i32 1, i32 100000}\n!1 = !{}'


class Branch(NamedTuple):
    target: Value
    taken: Value | None
    """None if it always is."""


def header(name: str) -> str:
    return f"define void @{name}(ptr {ARENA}, ptr {_NODE}, {_BUDGET}) nounwind {{"


def untranslated(name: str) -> Text:
    """The code of every node whose block has none."""
    text = Text(frozenset())
    text.lines.append(header(name))
    give_up(text, "start", Outcome.UNTRANSLATED, 0)
    text.lines.append("}")
    return text


def unless(text: Text, rarely: Value, label: str) -> None:
    """Goes on, unless a rare condition sends the code to `label`."""
    onward = text.new_label()
    text.lines.append(f"br {rarely}, label %{label}, label %{onward}, !prof !0")
    text.label(onward)


def cut_up(text: Text) -> None:
    """Breaks long straight code with branches that are never taken. LLVM is slow on long basic blocks."""
    for at in reversed(range(_LONGEST_PIECE, len(text.lines), _LONGEST_PIECE)):
        if not text.lines[at].startswith(("%", "store")):
            continue
        # No budget is below -1.
        text.lines[at:at] = [
            f"%cut{at} = icmp eq {_BUDGET}, {-at}",
            f"br i1 %cut{at}, label %never{at}, label %piece{at}, !prof !0",
            f"never{at}:",
            "ret void",
            f"piece{at}:",
        ]


def give_up(text: Text, label: str, outcome: Outcome, logged_stores: int) -> None:
    text.label(label, dominated=False)
    _mail(text, protocol.MAIL_UNDO, literal([logged_stores], 64))
    _return(text, outcome, _NODE, _BUDGET)


def leave(text: Text, block: Block, branch: Branch | None, hinted: Sequence[Value]) -> None:
    """`hinted` are the targets of the block's hints through a register."""
    for word, target in enumerate(hinted, protocol.NODE_SLOTS):
        text.store(pointer_at(text, _NODE, word), text.resize(target, 64))
    following = literal([block.end % LOCAL_STORE_SIZE], 32)
    if branch is None:
        _follow(text, literal([0], 64), following, indirect=False)
        return
    if branch.taken is not None:
        text.lines.append(f"br {branch.taken}, label %taken, label %falls")
        text.label("falls", dominated=False)
        _follow(text, _way_out(text, following, 0), following, indirect=False)
        text.label("taken", dominated=False)
    _follow(text, _way_out(text, branch.target, TAKEN), branch.target, indirect=block.last.indirect)


def leave_after_wait(text: Text, block: Block, waited: Value, longest_memory: Value) -> None:
    """For a channel instruction that has waited either not at all, or for at least `longest_memory`."""
    has_waited = text.compare("ne", waited, 0)
    way = text.select(has_waited, literal([8 * protocol.EDGE_WORDS * protocol.AFTER_A_WAIT], 64), 0)
    beyond = text.select(has_waited, text.binary("sub", waited, longest_memory), 0)
    following = literal([block.end % LOCAL_STORE_SIZE], 32)
    _follow(text, way, following, indirect=False, budget=text.binary("sub", _BUDGET, beyond))


def ready_less_budget(text: Text) -> Value:
    """The cycles until the block's first instruction is ready, less the budget."""
    return text.binary("sub", _word(text, _NODE, protocol.NODE_READY), _BUDGET)


def _way_out(text: Text, following: Value, way: int) -> Value:
    """The offset in bytes of the edge for `way`, or for that with `AS_HINTED`."""
    plain, as_hinted = (8 * protocol.EDGE_WORDS * number for number in (way, way | AS_HINTED))
    before, hinted, after = (text.new_label() for _ in range(3))
    target = text.load(pointer_at(text, _NODE, protocol.NODE_HINTED), 1, 64)
    # The host predicts this branch, where a select would make the next block wait for the two loads.
    right = text.compare("eq", text.resize(target, 32), following)
    text.lines += [f"br label %{before}", f"{before}:", f"br {right}, label %{hinted}, label %{after}"]
    text.label(hinted)
    text.lines.append(f"br label %{after}")
    text.label(after, dominated=False)
    return Value(text.fresh(f"phi i64 [{plain}, %{before}], [{as_hinted}, %{hinted}]"), 1, 64)


def _follow(text: Text, way: Value, pc: Value, *, indirect: bool, budget: Value = _BUDGET) -> None:
    edge = text.offset(text.offset(_NODE, 8 * protocol.NODE_EDGES), way)
    count = text.offset(edge, 8 * protocol.EDGE_COUNT)
    text.store(count, text.binary("add", text.load(count, 1, 64), 1))
    budget = text.binary("sub", budget, _word(text, edge, protocol.EDGE_CYCLES))
    out = text.new_label()
    unless(text, text.compare("slt", budget, 0), out)
    if indirect:
        node = _search(
            text, text.binary("or", _word(text, edge, protocol.EDGE_STATE), text.resize(pc, 64)), out
        )
    else:
        node = pointer_at(text, edge, protocol.EDGE_NEXT)
    code = pointer_at(text, node, protocol.NODE_CODE)
    text.lines += [f"musttail call void {code}(ptr {ARENA}, ptr {node}, {budget})", "ret void"]
    text.label(out, dominated=False)
    _mail(text, protocol.MAIL_PC, text.resize(pc, 64))
    _return(text, Outcome.LEFT, edge, budget)


def _search(text: Text, key: Value, missing: str) -> str:
    """Finds a node in the table of `links`, which is never full."""
    slots = pointer_at(text, text.offset(ARENA, machine.MAILBOX), protocol.MAIL_SLOTS)
    first = text.binary("lshr", text.binary("mul", key, protocol.HASH_FACTOR), 64 - protocol.SLOT_BITS)
    text.lines += ["br label %search", "search:", "br label %probe", "probe:"]
    slot = Value(text.fresh(f"phi i64 [{first.name}, %search], [%later, %again]"), 1, 64)
    node = pointer_at(text, text.offset(slots, text.binary("shl", slot, 3)), 0)
    unless(text, Value(text.fresh(f"icmp eq ptr {node}, null"), 1, 1), missing)
    other = text.compare("ne", _word(text, node, protocol.NODE_KEY), key)
    text.lines += [f"br {other}, label %again, label %found, !prof !0", "again:"]
    text.lines.append(f"%later = and {text.binary('add', slot, 1)}, {(1 << protocol.SLOT_BITS) - 1}")
    text.lines.append("br label %probe")
    text.label("found", dominated=False)
    return node


def _word(text: Text, pointer: str, index: int) -> Value:
    return text.load(text.offset(pointer, 8 * index), 1, 64)


def pointer_at(text: Text, pointer: str, index: int) -> str:
    return text.fresh(f"load ptr, ptr {text.offset(pointer, 8 * index)}, align 8")


def _mail(text: Text, index: int, value: Value) -> None:
    text.store(text.offset(ARENA, machine.MAILBOX + 8 * index), value)


def _return(text: Text, outcome: Outcome, place: str, budget: Value) -> None:
    _mail(text, protocol.MAIL_BUDGET, budget)
    _mail(text, protocol.MAIL_PLACE, Value(text.fresh(f"ptrtoint ptr {place} to i64"), 1, 64))
    _mail(text, protocol.MAIL_OUTCOME, literal([outcome], 64))
    text.lines.append("ret void")
